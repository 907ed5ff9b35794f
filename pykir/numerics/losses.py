"""The losses of several regressions on the same columns: the folds of a cross-validation, or one.

Coefficients and gradients are regression × column, and include any intercept, which comes first.
Each loss is per unit of weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pykir.numerics.families.base import Family
from pykir.numerics.lanes import Sparse
from pykir.numerics.matrix import Matrix

_ROUNDING = 1e-9


class Losses:
    """For any family, one regression after the other."""

    def __init__(self, family: Family, x: Matrix, varies: np.ndarray | bool = True) -> None:
        """`varies` is false for any column that is known to be constant."""
        self.family, self.x, self.varies, self.count = family, x, varies, 1

    def part(self, k: int) -> tuple[Family, Matrix]:
        return self.family, self.x

    @cached_property
    def parts(self) -> list[tuple[Family, Matrix]]:
        parts = map(self.part, range(self.count))
        return [(own.reweighted(own.weights / own.weights.sum()), x) for own, x in parts]

    @cached_property
    def null_intercepts(self) -> np.ndarray:
        return np.array([family.null_intercept for family, _ in self.parts])

    @cached_property
    def explicable(self) -> np.ndarray:
        """Each null loss, less the saturated one."""
        gaps = []
        for (family, x), intercept in zip(self.parts, self.null_intercepts, strict=True):
            null, least = family(np.full(len(x), intercept)).value, family.saturated
            if null < least - _ROUNDING * max(abs(least), 1):
                raise ValueError(
                    f"The null loss of family {family.name!r}, {null:g}, is below its saturated "
                    f"loss, {least:g}. Its row_loss must include the terms in y alone."
                )
            gaps.append(null - least)
        return np.array(gaps)

    def __call__(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        """The sum of the losses, and their gradients."""
        value, gradient, self._last = 0.0, np.empty(beta.shape), []
        for k, (family, x) in enumerate(self.parts):
            at = family(eta := x.dot(beta[k]))
            value, gradient[k] = value + at.value, x.tdot(at.slope)
            self._last.append((eta, at))
        return value, gradient

    def hessians(self, columns: np.ndarray) -> np.ndarray:
        """In these columns, where the losses were last evaluated."""
        own, each = self._x(columns), zip(self.parts, self._last, strict=True)
        return np.array(
            [
                family.hessian(x if own is self.x else Matrix(own.distinct, x.index), *last)
                for (family, x), last in each
            ]
        )

    def _x(self, columns: np.ndarray) -> Matrix:
        return self.x if len(columns) == self.x.width else self.x.columns(columns)


@dataclass(frozen=True)
class Split:
    """Rows in folds, whatever their weights."""

    family: Family
    x: Matrix
    fold: np.ndarray  # per row, as is the next
    is_first: np.ndarray  # of a person's rows

    @cached_property
    def held(self) -> list[np.ndarray]:
        """Each fold's rows."""
        return [np.flatnonzero(self.fold == k) for k in range(self.fold.max() + 1)]

    @cached_property
    def index(self) -> np.ndarray:
        """Per row: its row of `design`."""
        return np.arange(len(self.x)) if self.x.index is None else self.x.index

    @cached_property
    def design(self) -> Sparse:
        return Sparse.of(self.x.distinct)

    @cached_property
    def held_designs(self) -> list[tuple[Sparse, np.ndarray]]:
        """Each fold's distinct rows of the design, and which of them each of its rows has."""
        found = []
        for rows in self.held:
            is_used = np.zeros(len(self.design.starts), dtype=bool)
            is_used[own := self.index[rows]] = True
            found.append((self.design.rows(is_used), (np.cumsum(is_used) - 1)[own]))
        return found


class FoldLosses(Losses):
    """Regression k leaves out fold k."""

    def __init__(self, split: Split, weights: np.ndarray) -> None:
        super().__init__(split.family.reweighted(weights), split.x)
        self.split, self.count = split, len(split.held)

    def part(self, k: int) -> tuple[Family, Matrix]:
        is_kept = self.split.fold != k
        training = self.family.reweighted(self.family.weights * is_kept)
        return training.counting(self.split.is_first & is_kept).condensed(self.x)

    def density_rows(self, k: int) -> np.ndarray:
        """Per row of fold k: its row of `log_densities`."""
        return np.arange(len(self.split.held[k]))

    def log_densities(self, k: int, path: np.ndarray) -> np.ndarray:
        """Of fold k's rows, for column × `LANES` coefficients."""
        (family, x), rows = self.parts[k], self.split.held[k]
        if not family.has_intercept:  # the others' baseline hazard lacks the fold's events
            family, x = self.family, self.x
        held, predicted = self.family.rows(rows), self.x.rows(rows).dot(path).T
        nuisances = map(family.best_nuisance, x.dot(path).T)
        return np.column_stack(list(map(held.log_density, predicted, nuisances)))
