"""Faster ways to the numbers of `FoldLosses`, with all folds in one pass over the rows.

A family that has none here is cross-validated by its own methods.
"""

from typing import Any

import numpy as np
from scipy.special import entr

from pykir.core.runtime import kernel
from pykir.numerics.families.base import Family
from pykir.numerics.families.binomial import Binomial
from pykir.numerics.families.cox import Breslow, Cox
from pykir.numerics.families.gaussian import Gaussian
from pykir.numerics.lanes import LANES, Sparse, padded
from pykir.numerics.losses import FoldLosses, Split
from pykir.numerics.matrix import dense
from pykir.numerics.ragged import offsets_of
from pykir.numerics.risk_sets import partial_likelihood, risk_set_means, sums_by_step

_LARGEST = 300.0  # exponent
_BLOCK = 2_048  # rows whose lanes stay in the cache from one operation to the next


def fold_losses(split: Split, weights: np.ndarray) -> FoldLosses:
    faster: dict[type[Family], type[FoldLosses]] = {
        Gaussian: _GaussianFolds,
        Binomial: _BinomialFolds,
        Cox: _CoxFolds,
        Breslow: _CoxFolds,
    }
    return faster.get(type(split.family), FoldLosses)(split, weights)


def _exp_in_place(eta: np.ndarray) -> np.ndarray:
    if eta.max() > _LARGEST:
        eta.clip(max=_LARGEST, out=eta)
    return np.exp(eta, out=eta)


class _InLanes(FoldLosses):
    """Arrays are distinct row × fold, unless they are handed out."""

    def __init__(self, split: Split, weights: np.ndarray) -> None:
        super().__init__(split, weights)
        self.design, others = split.design, 1 - np.eye(self.count)
        # Fold × regression: what a row's weight counts for.
        self.share = padded(others / (others @ np.bincount(split.fold, weights)))

    def _trained(self, values: Any) -> np.ndarray:
        """The weighted means of a value per row, split by distinct row."""
        split, size = self.split, len(self.design.starts) * self.count
        sums = np.bincount(
            split.index * self.count + split.fold, self.family.weights * values, size
        )
        return sums.reshape(-1, self.count) @ self.share

    def _means(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.split.fold, self.family.weights * values)
        return sums @ self.share[:, : self.count]

    def _by_regression(self, lanes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(lanes.T[: self.count])

    def _grams(self, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        x = self._x(columns)
        design = self.design if x is self.x else Sparse.of(x.distinct)
        grams = self._by_regression(design.half_grams(weights))
        diagonal = np.arange(len(columns))
        grams[:, diagonal, diagonal] /= 2
        return grams + grams.transpose(0, 2, 1)


class _GaussianFolds(_InLanes):
    """Exactly quadratic, around the mean of everyone."""

    family: Gaussian

    def __init__(self, split: Split, weights: np.ndarray) -> None:
        super().__init__(split, weights)
        self.origin = np.zeros(self.x.width)
        self.origin[0] = self.family.null_intercept
        self.y = self.family.y - self.origin[0]
        self.gram = self._grams(self._trained(1.0), np.arange(self.x.width))
        self.cross = self._by_regression(self.design.tdot(self._trained(self.y)))
        self.square = self._means(self.y**2)
        self.null_intercepts = self.origin[0] + self.cross[:, 0]
        self.explicable = (self.square - self.cross[:, 0] ** 2).clip(0) / 2
        self.held_y = [self.y[rows] for rows in split.held]

    def __call__(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        beta = beta - self.origin
        gradient = (self.gram @ beta[:, :, None])[:, :, 0] - self.cross
        return float(self.square.sum() + np.vdot(beta, gradient - self.cross)) / 2, gradient

    def hessians(self, columns: np.ndarray) -> np.ndarray:
        return self.gram if len(columns) == self.x.width else self.gram[:, columns][:, :, columns]

    def log_densities(self, k: int, path: np.ndarray) -> np.ndarray:
        (design, row), path = self.split.held_designs[k], path - self.origin[:, None]
        variance = self.square[k] + ((self.gram[k] @ path).T - 2 * self.cross[k]) @ path
        variance = np.maximum(variance.diagonal(), self.family.least_variance)
        constant, found = -0.5 * np.log(2 * np.pi * variance), np.empty((len(row), LANES))
        _normal_log_densities(self.held_y[k], row, design.dot(path), variance, constant, found)
        return found


@kernel
def _normal_log_densities(
    y: np.ndarray,
    row: np.ndarray,
    eta: np.ndarray,
    variance: np.ndarray,
    constant: np.ndarray,
    found: np.ndarray,
) -> None:
    half = np.empty(LANES)
    for lane in range(LANES):
        half[lane] = 0.5 / variance[lane]
    for i in range(len(y)):
        own, observed = np.uint64(row[i]), y[i]
        for lane in range(LANES):
            residual = observed - eta[own, lane]
            found[i, lane] = constant[lane] - half[lane] * residual * residual


class _BinomialFolds(_InLanes):
    """A row's loss is log(1 + exp(−η)) + (1 − y) η, so that outcomes enter through sums alone."""

    def __init__(self, split: Split, weights: np.ndarray) -> None:
        super().__init__(split, weights)
        self.total = self._trained(1.0)
        self.events = self._by_regression(self.design.tdot(self._trained(self.family.y)))
        self.others = self._by_regression(self.design.tdot(self.total)) - self.events
        yes, no = self.events[:, 0].clip(1e-300), self.others[:, 0].clip(1e-300)
        self.null_intercepts, self.explicable = np.log(yes / no), entr(yes) + entr(no)
        starts = range(0, len(self.total), _BLOCK)
        blocks = (slice(start, start + _BLOCK) for start in starts)
        self.blocks = [(self.design.rows(rows), self.total[rows]) for rows in blocks]

    def __call__(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        self.against = padded(-beta.T)
        value, expected = np.vdot(beta, self.others), np.zeros(self.against.shape)
        for design, total in self.blocks:
            work = design.dot(self.against)
            if work.max() > _LARGEST:  # where the loss is linear
                value += np.vdot(total, (work - _LARGEST).clip(0))
                work.clip(max=_LARGEST, out=work)
            np.exp(work, out=work)
            work += 1
            expected += design.tdot(total / work)
            value += np.vdot(total, np.log(work, out=work))
        return float(value), self._by_regression(expected) - self.events

    def hessians(self, columns: np.ndarray) -> np.ndarray:
        odds = _exp_in_place(self.design.dot(self.against))
        for start in range(0, len(odds), _BLOCK):
            own = odds[start : start + _BLOCK]
            own *= self.total[start : start + _BLOCK] / (1 + own) ** 2
        return self._grams(odds, columns)

    def density_rows(self, k: int) -> np.ndarray:
        design, row = self.split.held_designs[k]
        return row + len(design.starts) * (self.family.y[self.split.held[k]] == 0)

    def log_densities(self, k: int, path: np.ndarray) -> np.ndarray:
        """Of an event at each distinct row, and then of none."""
        against = self.split.held_designs[k][0].dot(-path).clip(max=_LARGEST)
        event = -np.log(1 + np.exp(against))
        return np.concatenate([event, event + against])


class _CoxFolds(_InLanes):
    """The rows of a fold that leave the risk set together form a unit, with their mean risk. So the
    risk sets see at most a row per person, however many diplotypes there are."""

    family: Cox

    def __init__(self, split: Split, weights: np.ndarray) -> None:
        super().__init__(split, weights)
        family, design = self.family, self.design
        key = family.group * self.count + split.fold
        order = np.argsort(key, kind="stable")
        offsets = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
        self.groups = Sparse.of_ranges(
            offsets_of(np.bincount(family.group, minlength=2 * len(family.events))),
            split.index[order],
            weights[order],
            len(design.starts),
        )
        example, weight = order[offsets[:-1]], np.add.reduceat(weights[order], offsets[:-1])
        within = weights[order] / weight.clip(1e-300).repeat(np.diff(offsets))
        self.units = Sparse.of_ranges(offsets, split.index[order], within, len(design.starts))
        self.unit_weight = weight[:, None] * self.share[split.fold[example]]
        people = np.add.reduceat(split.is_first[order], offsets[:-1], dtype=int)
        self.training = [
            family.rows(example).reweighted(own).counting(people * (split.fold[example] != k))
            for k, own in enumerate(self._by_regression(self.unit_weight))
        ]
        self.dying = self._by_regression(design.tdot(self._trained(family.y)))
        self.null_intercepts, self.flat = np.zeros(self.count), np.zeros(len(example))
        self.explicable = np.array([own(self.flat).value - own.saturated for own in self.training])
        total = self._trained(1.0)
        square = design._replace(values=design.values**2).tdot(total)
        self.varies = self._by_regression(square - design.tdot(total) ** 2 > 1e-13 * square)
        self.deaths = family.deaths_and_risk(family.y)[0][:, None]
        self.held = [family.rows(rows) for rows in split.held]

    def __call__(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        self.risk = _exp_in_place(self.design.dot(padded(beta.T)))
        self.unit_risk = self._by_regression(self.units.dot(self.risk))
        value, hazard = -np.vdot(beta, self.dying), np.zeros(self.unit_weight.shape[::-1])
        for k, (own, risk) in enumerate(zip(self.training, self.unit_risk, strict=True)):
            of_risk_sets, _, expected = partial_likelihood(
                own.sets, own.y, own.weights, self.flat, risk
            )
            value += of_risk_sets
            np.divide(expected, risk.clip(1e-300), out=hazard[k])
        self.expected = self.units.tdot(np.ascontiguousarray(hazard.T))
        self.expected *= self.risk
        return float(value), self._by_regression(self.design.tdot(self.expected)) - self.dying

    def hessians(self, columns: np.ndarray) -> np.ndarray:
        split, family, x = self.split, self.family, self._x(columns)
        grams = self._grams(self.expected, columns)
        for k, own in enumerate(self.training):
            mass = family.weights * self.share[:, k][split.fold] * self.risk[:, k][split.index]
            in_group = dense(x.binned(family.group, mass, 2 * len(family.events)))
            means = risk_set_means(own.sets, own.y, own.weights, self.unit_risk[k], in_group)
            grams[k] -= means.T @ means
        return grams

    def log_densities(self, k: int, path: np.ndarray) -> np.ndarray:
        """With everyone's baseline hazard, since that of the others lacks the fold's events."""
        eta = self.design.dot(path)
        held = eta.take(self.split.index[self.split.held[k]], axis=0)
        at_risk = sums_by_step(self.family.sets, self.groups.dot(_exp_in_place(eta)))
        return self.held[k].log_densities(held, np.log(self.deaths / at_risk.clip(1e-150)))
