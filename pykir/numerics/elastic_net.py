"""The elastic net, with glmnet's conventions (Friedman, Hastie and Tibshirani 2010).

It minimises loss / Σ weights + λ Σ factor (α |b| + (1 − α) b² / 2), where b is a coefficient
times its column's scale. For a Gaussian outcome the ridge term is divided by y's SD.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from pykir.numerics.families.base import Family
from pykir.numerics.losses import Losses
from pykir.numerics.matrix import Matrix
from pykir.numerics.quadratic import Quadratics

NEGLIGIBLE = 1e-9  # a row's weight, below which glmnet is not given it
_ALL_COLUMNS = 150  # up to this many, screening costs more than it saves
_NEAR = 0.95  # how close to entering a column must be, to join with one that does
_STALE = 0.1  # the relative error of the curvature along a step, at which Hessians are renewed
_LEFT = 0.03  # the share of a step's gain that Hessians so fresh are taken to leave for the next
_ENOUGH = 1e-4  # the share of its first step's gain that an M-step may leave
_MOST_STEPS = 200
_BARRED = 1e100  # a lasso, or a λ, that lets nothing in


@dataclass(frozen=True)
class Problem:
    family: Family
    x: Matrix  # without an intercept
    alpha: float = 0.5
    penalty_factor: np.ndarray | None = None
    scale: np.ndarray | None = None  # by default each column's weighted SD
    tolerance: float = 1e-12  # the share of the null loss that one more step may still gain

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.x.moments(self.family.weights)

    @cached_property
    def penalties(self) -> tuple[np.ndarray, np.ndarray]:
        """What λ = 1 charges per |coefficient| and, but for y's SD, per half its square. Any
        intercept comes first."""
        factor = np.ones(self.x.width) if self.penalty_factor is None else self.penalty_factor
        factor = factor * len(factor) / factor.sum()
        scale = self.moments[1] if self.scale is None else self.scale
        free = np.zeros(int(self.family.has_intercept))
        lasso, ridge = factor * self.alpha * scale, factor * (1 - self.alpha) * scale**2
        return np.append(free, lasso), np.append(free, ridge)

    def penalties_of(self, losses: Losses) -> tuple[np.ndarray, np.ndarray]:
        """Regression × column."""
        (lasso, ridge), spread = self.penalties, np.ones(losses.count)
        if self.family.is_linear:
            spread = np.sqrt(2 * losses.explicable).clip(1e-100)
        lasso = np.where(losses.varies, lasso, _BARRED) * np.ones((losses.count, 1))
        return lasso, ridge / spread[:, None]


class Path(NamedTuple):
    lambdas: np.ndarray
    intercepts: np.ndarray
    coefficients: np.ndarray  # column × λ
    converged: bool = True


class Solver(Protocol):
    def solve(self, lambdas: np.ndarray) -> tuple[np.ndarray, bool]:
        """Regression × column × λ, at falling `lambdas`; and whether all have converged."""

    def restart(self, losses: Losses, start: np.ndarray) -> None:
        """On the same people, with their weights spread otherwise over their rows."""


class Backend(Protocol):
    def solver(
        self, problem: Problem, losses: Losses, tolerance: float, start: np.ndarray | None = None
    ) -> Solver:
        """For these losses under the problem's penalty. It may ignore the starting values."""


class Descent:
    """Proximal Newton steps for all regressions together, on Hessians that are reused for as long
    as they serve. Successive calls go on from where the last ended."""

    def __init__(
        self, problem: Problem, losses: Losses, tolerance: float, start: np.ndarray | None = None
    ) -> None:
        self.losses, self.is_linear, self.enough = losses, problem.family.is_linear, 0.0
        self.lasso, self.ridge = problem.penalties_of(losses)
        self.tolerance = tolerance * losses.explicable.clip(1e-12)
        beta = np.zeros(self.lasso.shape)
        beta[:, 0] = losses.null_intercepts
        self._evaluate(beta)
        if start is not None:
            null_value = self.value
            self._evaluate(start + np.zeros(beta.shape))
            if not self.value <= null_value:  # so far out that there may be no curvature to go by
                self._evaluate(beta)
        is_small = beta.shape[1] <= _ALL_COLUMNS or (self.is_linear and losses.count > 1)
        self._work_on(is_small | self._needed)

    def restart(self, losses: Losses, start: np.ndarray) -> None:
        """The Hessians are kept; and as the weights will change again, most of the gain will do."""
        self.losses, self.is_linear, self.enough = losses, False, _ENOUGH
        self._evaluate(start)
        if start[:, ~self.is_working].any():
            self._work_on(self.is_working | self._needed)
        self._recentre()

    def lambdas(self, is_wide: bool) -> np.ndarray:
        """100 values, down from the least λ at which no penalised term enters."""
        for _ in range(4):  # to full precision, lest a term enter by rounding
            self._minimise(_BARRED)
            moved = np.abs(self.beta - self.seen).max()
            self._evaluate(self.beta.copy())
            if moved < 1e-13 or self.is_linear:
                break
            self._work_on(self.is_working)
        self._recentre()
        penalised = self.lasso > 0
        largest = np.max(np.abs(self.gradient[penalised]) / self.lasso[penalised], initial=1e-12)
        return largest * (1 + 1e-10) * (0.01 if is_wide else 1e-4) ** np.linspace(0, 1, 100)

    def solve(self, lambdas: np.ndarray) -> tuple[np.ndarray, bool]:
        path, converged = np.empty((*self.beta.shape, len(lambdas))), True
        for step, value in enumerate(lambdas):
            converged &= self._minimise(value)
            path[:, :, step] = self.beta
        return path, converged

    def _evaluate(self, beta: np.ndarray) -> None:
        self.seen, (self.value, self.gradient) = beta, self.losses(beta)

    def _work_on(self, columns: np.ndarray) -> None:
        """A new quadratic model in these columns, around the point that was last evaluated."""
        self.is_working, self.working = columns, slice(None) if columns.all() else columns
        on, hessians = self.working, self.losses.hessians(np.flatnonzero(columns))
        self.model = Quadratics(hessians, self.lasso[:, on], self.ridge[:, on], self.tolerance / 10)
        self._recentre()

    def _recentre(self) -> None:
        self.model.forget()
        self.beta = self.seen.copy()  # the latest solution, which has not been evaluated
        self.slope = np.array(self.gradient[:, self.working], order="C")  # the model's, at `beta`
        self.drift: np.ndarray | None = None

    def _minimise(self, penalty: float) -> bool:
        """Columns join once the solution without them calls for it. A strong rule would let in
        most of a thousand haplotype terms, as they are nearly copies of each other."""
        if isinstance(self.working, slice) and self.is_linear:  # the model is exact
            return self.model.minimise(self.beta, self.slope, penalty)
        for _ in range(_MOST_STEPS):
            if not self._newton(penalty):
                return False
            if isinstance(self.working, slice):
                return True
            pull = (np.abs(self.gradient) / self.lasso.clip(1e-100)).max(axis=0)
            if (pull[~self.is_working] <= penalty).all():
                return True
            self._work_on(self._needed | (pull > _NEAR * penalty))
        return False

    @property
    def _needed(self) -> np.ndarray:
        return np.any((self.lasso == 0) | (self.seen != 0), axis=0)

    def _newton(self, penalty: float) -> bool:
        """The model errs from one λ to the next much as it did before, so the first step allows
        for that `drift`. One evaluation is then mostly enough to correct it."""
        on, last_gain, drift = self.working, np.inf, self.drift
        self.drift, tolerance = np.zeros(self.slope.shape), self.tolerance
        for _ in range(_MOST_STEPS):
            seen, value, gradient = self.seen, self.value, self.gradient[:, on]
            beta, slope = np.array(self.beta[:, on], order="C"), self.slope
            if drift is not None:
                slope += drift
            if not self.model.minimise(beta, slope, penalty):
                return False
            if drift is not None:
                slope -= drift
            self.beta[:, on], step = beta, beta - seen[:, on]
            gains = np.einsum("kj,kj->k", step, slope - gradient)
            if drift is None and (_LEFT * gains < tolerance).all():
                return True
            tolerance = np.maximum(tolerance, self.enough * gains)
            before = value + self._penalty(seen, penalty) + 1e-13 * (1 + abs(value))
            self._evaluate(self.beta.copy())
            is_stale = False
            for _ in range(40):
                if self.value + self._penalty(self.seen, penalty) <= before:
                    break
                self._evaluate((seen + self.seen) / 2 if drift is None else seen)
                is_stale = True
            else:
                self._evaluate(seen)
                self._recentre()
                return False
            error, gain = self.gradient[:, on] - slope, gains.sum()
            if is_stale or abs(np.vdot(step, error)) > _STALE * gain or gain > _LEFT * last_gain:
                self._work_on(self.is_working)
                self.drift, gain = np.zeros(error.shape), np.inf
            else:
                self.slope += error
                self.drift += error
            last_gain, drift = gain if drift is None else np.inf, None
        return False

    def _penalty(self, beta: np.ndarray, penalty: float) -> float:
        size = np.abs(beta)
        return penalty * float(np.vdot(self.lasso + self.ridge * size / 2, size))


class ElasticNet:
    """The native solver, for one problem; and as a `Backend`."""

    solver = Descent

    def __init__(self, problem: Problem) -> None:
        x, self.family = problem.x, problem.family
        self.is_wide, varies = len(x) < x.width, problem.moments[1] > 0
        if self.family.has_intercept:
            ones = np.ones((x.distinct.shape[0], 1))
            x = Matrix.of(sparse.hstack([ones, sparse.csr_array(x.distinct)], "csr"), x.index)
            varies = np.append(True, varies)
        self.losses = Losses(self.family, x, varies)
        self.descent = Descent(problem, self.losses, problem.tolerance)
        self.null_value, self.shares = self.descent.value, self.losses.parts[0][0]

    def path(self, lambdas: np.ndarray | None = None) -> Path:
        """At falling `lambdas`, or at glmnet's own sequence with its rules for stopping."""
        wanted = self.descent.lambdas(self.is_wide) if lambdas is None else lambdas
        solutions, explained, converged = [], [], True
        for step in range(len(wanted)):
            found, is_solved = self.descent.solve(wanted[step : step + 1])
            solutions.append(beta := found[0, :, 0])
            converged &= is_solved
            left = self.shares(self.losses.x.dot(beta)).value
            explained.append((self.null_value - left) / self.losses.explicable[0])
            if lambdas is None and step >= 4 and self.family.path_has_levelled(explained):
                break
        wanted, table = wanted[: len(solutions)], np.array(solutions).T
        if not self.family.has_intercept:
            return Path(wanted, np.zeros(len(wanted)), table, converged)
        return Path(wanted, table[0], table[1:], converged)
