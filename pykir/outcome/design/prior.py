"""What is known of the diplotypes of the people in an outcome model, before the outcome."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pykir.haplotypes.diplotypes import COLLAPSED, expected_counts, thinned
from pykir.haplotypes.outcome_prior import OutcomePrior
from pykir.haplotypes.posterior import Posterior
from pykir.outcome.design.links import Links


@dataclass(frozen=True)
class Prior:
    posterior: Posterior
    people: np.ndarray  # where those with an outcome are in the fit; a donor counts once
    source: OutcomePrior
    links: Links | None = None

    @classmethod
    def of(cls, source: OutcomePrior, people: np.ndarray, links: Links | None = None) -> "Prior":
        """`people` has, for each row of the table, the position of its calls."""
        people = people[links.first_rows] if links else people
        return cls(source.posterior, people, source, links)

    @cached_property
    def pattern(self) -> np.ndarray:
        return self.posterior.pattern[self.people]

    @property
    def is_reestimated(self) -> bool:
        return self.source.is_reestimated

    @property
    def converged(self) -> bool:
        return bool(self.posterior.converged and self.source.converged)

    @property
    def share(self) -> np.ndarray:
        """Per pattern: the probability that the outcome can move, which is not the collapsed."""
        return self.posterior.uncollapsed

    @cached_property
    def is_free(self) -> np.ndarray:
        return self.posterior.in_em & self.is_reestimated

    @cached_property
    def with_outcome(self) -> np.ndarray:
        return np.bincount(self.pattern, minlength=len(self.share)).astype(float)

    @cached_property
    def needed_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Those that an outcome or the frequencies can move, and the pattern of each."""
        e, owner = self.posterior, self.posterior.pairs.owner
        is_needed = (self.is_free | (self.with_outcome > 0))[owner] & e.has_alleles
        pair = np.flatnonzero(is_needed & (self.is_free[owner] | (e.probability > 0)))
        return pair, owner[pair]

    @cached_property
    def counts(self) -> np.ndarray:
        """Expected copies of each haplotype among the people with an outcome."""
        e = self.posterior
        return expected_counts(e.pairs, e.probability, self.with_outcome, len(e.haplotypes))

    @cached_property
    def held_counts(self) -> np.ndarray:
        """From the pairs with the collapsed haplotype, whose probabilities stay as they are."""
        e = self.posterior
        if not self.is_reestimated:
            return np.zeros(len(e.haplotypes))
        held = e.probability * ~e.has_alleles
        counts = expected_counts(e.pairs, held, e.people * self.is_free, len(e.haplotypes))
        counts[COLLAPSED] = 0
        return counts

    @cached_property
    def held(self) -> np.ndarray:
        return np.flatnonzero(self.held_counts)

    @cached_property
    def free_haplotypes(self) -> np.ndarray:
        """Those whose frequencies the outcome model estimates anew."""
        (pair, owner), pairs, is_used = (
            self.needed_pairs,
            self.posterior.pairs,
            self.held_counts > 0,
        )
        pair = pair[self.is_free[owner]]
        is_used[pairs.first[pair]] = is_used[pairs.second[pair]] = True
        return np.flatnonzero(is_used)

    def thinned(self, most: int, rng: np.random.Generator) -> "Prior":
        """With about `most` pairs per fixed pattern: a sample stands in for the improbable."""
        e = self.posterior
        bar = np.where(self.is_free | (e.pairs.sizes <= most), 0, 1 / most)
        if not bar.any():
            return self
        pairs, probability = thinned(e.pairs, e.probability, bar, rng)
        return replace(self, posterior=replace(e, pairs=pairs, probability=probability))
