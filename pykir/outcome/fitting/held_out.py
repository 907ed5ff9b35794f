"""A held-out person's loss: −log Σ prior × density, with priors that have not seen the outcome."""

import numpy as np

from pykir.numerics.families import fold_losses
from pykir.numerics.lanes import Sparse
from pykir.numerics.losses import FoldLosses, Split
from pykir.numerics.ragged import offsets_of
from pykir.outcome.design.model import Model

_SAFE = 500  # the size of a log likelihood whose sum cannot have under- or overflowed


class HeldOut:
    def __init__(self, model: Model, fold: np.ndarray) -> None:
        """`fold` is per row of the table, and the same for all rows of a donor."""
        self.model, rows, causes = model, model.rows, model.data.causes
        is_first = np.diff(rows.person, prepend=-1) > 0
        self.split = Split(
            model.family, model.x, np.tile(fold[rows.person], causes), np.tile(is_first, causes)
        )
        self.fold = np.empty(len(rows.layout.weight), dtype=int)  # per donor
        self.fold[rows.donor] = fold
        self.sizes = np.bincount(self.fold, rows.layout.weight)
        self.level = rows.levels(model.without_outcome.weights)[-1]
        self.prior = self.level.weights / rows.layout.weight.repeat(np.diff(self.level.offsets))
        self.weights = [rows.layout.weight[self.fold == k] for k in range(len(self.sizes))]
        self._mixtures: dict[int, Sparse] = {}

    def training(self, weights: np.ndarray) -> FoldLosses:
        return fold_losses(self.split, self.model.weighted(weights).weights)

    def losses(self, training: FoldLosses, paths: np.ndarray) -> np.ndarray:
        """Fold × λ: the mean loss, from fold × column × λ coefficients."""
        if not self.model.rows.layers:
            with np.errstate(all="ignore"):
                each = [self._log_likelihoods(training, k, path) for k, path in enumerate(paths)]
            if all(np.abs(own).max() < _SAFE for own in each):
                return -np.array(list(map(np.dot, self.weights, each))) / self.sizes[:, None]
        return self._on_log_scale(training, paths)

    def _log_likelihoods(self, training: FoldLosses, k: int, path: np.ndarray) -> np.ndarray:
        """Held-out person × λ."""
        found, causes = training.log_densities(k, path), self.model.data.causes
        if causes > 1:
            found = found[training.density_rows(k)].reshape(causes, -1, path.shape[1]).sum(axis=0)
        if k not in self._mixtures:
            offsets = offsets_of(np.diff(self.level.offsets)[self.fold == k])
            at = np.arange(offsets[-1]) if causes > 1 else training.density_rows(k)
            prior = self.prior[self.split.held[k][: len(at)]]
            self._mixtures[k] = Sparse.of_ranges(offsets, at, prior, len(found))
        return np.log(self._mixtures[k].dot(np.exp(found, out=found)))

    def _on_log_scale(self, training: FoldLosses, paths: np.ndarray) -> np.ndarray:
        """Slower; but it takes any outlier, and the nested unknowns of transplants."""
        model, offsets = self.model, self.level.offsets
        densities = np.empty((paths.shape[2], len(model.x)))
        for k, (rows, path) in enumerate(zip(self.split.held, paths, strict=True)):
            densities[:, rows] = training.log_densities(k, path)[training.density_rows(k)].T
        losses, log_prior = [], np.log(self.prior.clip(1e-300))
        for density in densities:
            joint = log_prior + model.rows.summed(model.over_causes(density))[0]
            largest = np.maximum.reduceat(joint, offsets[:-1])
            relative = np.exp((joint - largest.repeat(np.diff(offsets))).clip(-400))
            each = largest + np.log(np.add.reduceat(relative, offsets[:-1]))
            losses.append(-np.bincount(self.fold, each * model.rows.layout.weight) / self.sizes)
        return np.array(losses).T
