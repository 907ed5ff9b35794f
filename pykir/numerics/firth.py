"""Firth's penalty (1993): half the log determinant of the information. It removes the first-order
bias, and keeps estimates finite where data separate (Heinze and Schemper 2001, 2002)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from pykir.numerics.families.base import Family
from pykir.numerics.linear_algebra import solve
from pykir.numerics.matrix import Matrix, dense
from pykir.numerics.ragged import grouped

_LONGEST_STEP = 5.0  # in any person's η


class Jeffreys:
    """The penalty, as a loss, on the `chosen` coefficients of a model with a row per person."""

    def __init__(self, family: Family, x: Matrix, chosen: np.ndarray) -> None:
        rows = dense(x.expanded())[:, chosen]
        if family.has_events and not family.is_survival:  # equal rows merge, whatever their y
            example, number = grouped(*(pd.factorize(column)[0] for column in rows.T))
            rows, weights = rows[example], np.bincount(number, family.weights)
            family = family.rows(example).reweighted(weights)
        self.family, self.chosen, self.x = family, chosen, Matrix.of(rows)
        self._last: tuple[bytes, np.ndarray, np.ndarray | None] = (b"", np.zeros(0), None)

    def __call__(self, beta: np.ndarray) -> float:
        root = self._factored(beta)[1]
        return np.inf if root is None else -float(np.log(root.diagonal()).sum())

    def gradient(self, beta: np.ndarray) -> np.ndarray:
        (eta, root), found = self._factored(beta), np.zeros(len(beta))
        if root is not None:
            inverse = lapack.dpotrs(root, np.eye(len(root)))[0]
            found[self.chosen] = -0.5 * self.x.tdot(self.family.hessian_slope(self.x, eta, inverse))
        return found

    def information(self, beta: np.ndarray) -> np.ndarray:
        root, found = self._factored(beta)[1], np.zeros((len(beta), len(beta)))
        found[np.ix_(self.chosen, self.chosen)] = 0.0 if root is None else root.T @ root
        return found

    def hessian(self, beta: np.ndarray) -> np.ndarray:
        """By central differences of the gradient."""
        found = np.zeros((len(beta), len(beta)))
        sizes = 1e-3 / np.abs(self.x.distinct).max(axis=0).clip(1e-300)
        for j, size in zip(np.flatnonzero(self.chosen), sizes, strict=True):
            step = size * (np.arange(len(beta)) == j)
            found[j] = (self.gradient(beta + step) - self.gradient(beta - step)) / (2 * size)
        return (found + found.T) / 2

    def _factored(self, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """η, and the Cholesky factor of the information unless that is singular."""
        if beta.tobytes() != self._last[0]:
            eta = self.x.dot(beta[self.chosen])
            root, failed = lapack.dpotrf(self.family.hessian(self.x, eta, self.family(eta)))
            self._last = beta.tobytes(), eta, None if failed else root
        return self._last[1:]


@dataclass
class FirthStep:
    """One Newton step on loss + penalty, along the columns of `free` if it is given.

    The penalty's Hessian is too costly for each step, so a secant update learns it wherever a step
    overshoots. A step must earn a quarter of what its slope promises: a mere fall would let it
    swing about the minimum.
    """

    penalty: Jeffreys
    free: np.ndarray | None = None
    _of_loss: np.ndarray | None = None  # renewed after a step that it did not predict
    _of_penalty: np.ndarray | float = 0.0

    def __call__(
        self, family: Family, x: Matrix, coefficients: np.ndarray, dispersion: float = 1.0
    ) -> np.ndarray:
        free = np.eye(len(coefficients)) if self.free is None else self.free
        at = family(eta := x.dot(coefficients))
        if self._of_loss is None:
            self._of_loss = free.T @ family.hessian(x, eta, at) @ free
        before, own = at.value + self.penalty(coefficients), self.penalty.gradient(coefficients)
        gradient = free.T @ (x.tdot(at.slope) + own)
        step = solve((of_loss := self._of_loss) + self._of_penalty, gradient)
        if not np.isfinite(step).all():  # a term's carriers have lost all their weight
            step = solve(of_loss + free.T @ self.penalty.information(coefficients) @ free, gradient)
        change, rounding = x.dot(free @ step), 1e-14 * abs(before)
        size = longest = _LONGEST_STEP / np.abs(change).max(initial=_LONGEST_STEP)
        for _ in range(40):
            beta, promised = coefficients - size * (free @ step), size * gradient @ step
            gain = before - family(eta - size * change).value - self.penalty(beta)
            if size < 1 or abs(gain - promised / 2) > promised / 8 + rounding:
                self._of_loss = None
            if gain >= promised / 4 - rounding:
                if size < longest:
                    change = free.T @ (own - self.penalty.gradient(beta))
                    metric = of_loss + free.T @ self.penalty.information(beta) @ free
                    self._learn(size * step, change, metric)
                return beta
            size /= 2
        return coefficients

    def _learn(self, step: np.ndarray, change: np.ndarray, metric: np.ndarray) -> None:
        """The symmetric update of rank one, if it adds curvature. Lengths are in the `metric`, as
        one term's scale may be a thousandth of another's."""
        missed = change - np.dot(self._of_penalty, step)
        lengths = abs(missed @ solve(metric, missed) * (step @ metric @ step)) ** 0.5
        if missed @ step > 0.01 * lengths:
            self._of_penalty = self._of_penalty + np.outer(missed, missed) / (missed @ step)


def firth_fit(
    family: Family, x: Matrix, chosen: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates for certain rows, and the Hessian of loss + penalty there."""
    step, beta = FirthStep(Jeffreys(family, x, chosen)), start
    for _ in range(200):
        before, beta = beta, step(family, x, beta)
        if np.abs(x.dot(beta - before)).max() < 1e-7:
            break
    eta = x.dot(beta)
    return beta, family.hessian(x, eta, family(eta)) + step.penalty.hessian(beta)
