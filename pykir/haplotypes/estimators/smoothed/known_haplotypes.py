"""The haplotypes that a cohort or a panel has shown, and the Pitman-Yor process that fits them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, softmax

LEAST_PRESENCE = 0.02  # for a haplotype to be counted in the Markov model
# The grid of concentrations and discounts. The prior is log-normal in one and flat in the other.
_CONCENTRATION, _DISCOUNT = np.geomspace(0.3, 3e5, 150)[:, None], np.linspace(0.01, 0.9, 60)
_LOG_PRIOR = -0.5 * (np.log(_CONCENTRATION / 10) / 1.5) ** 2


@dataclass(frozen=True)
class Known:
    haplotypes: np.ndarray
    copies: np.ndarray  # expected
    presence: np.ndarray  # the probability that anybody has it

    @cached_property
    def weights(self) -> np.ndarray:
        """In the Markov model's counts."""
        return self.presence * (self.presence >= LEAST_PRESENCE)

    @cached_property
    def _parameters(self) -> tuple[float, float]:
        """Their posterior means, from how many haplotypes have each number of copies."""
        bins = np.rint(100 * np.log(self.copies.clip(1))).astype(int)  # of 1%
        kinds = np.bincount(bins, self.copies.clip(max=1), 1)
        sizes, a, d = np.exp(np.flatnonzero(kinds) / 100), _CONCENTRATION, _DISCOUNT
        distinct, total = max(kinds.sum(), 1), max(self.copies.sum(), 1)
        repeats = kinds[kinds > 0] @ (gammaln(sizes[:, None] - d) - gammaln(1 - d))
        new = (distinct - 1) * np.log(d) + gammaln(a / d + distinct) - gammaln(a / d + 1)
        weight = softmax(repeats + new - gammaln(a + total) + gammaln(a + 1) + _LOG_PRIOR)
        return float(np.exp((weight * np.log(a)).sum())), float((weight * d).sum())

    @property
    def concentration(self) -> float:
        return self._parameters[0]

    @property
    def discount(self) -> float:
        return self._parameters[1]

    @cached_property
    def novelty(self) -> float:
        """The pseudo-copies that the base measure shares out."""
        return self.concentration + self.discount * float(self.copies.clip(max=1).sum())

    def kept_share(self, haplotype: Any, copies: np.ndarray) -> np.ndarray:
        """Of these copies of these haplotypes, what the discount leaves."""
        return 1 - self.discount * (self.presence[haplotype] / copies.clip(1e-300)).clip(max=1)
