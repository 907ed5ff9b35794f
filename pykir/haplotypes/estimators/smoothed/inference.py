"""The posterior over a fixed set of candidate diplotypes."""

from typing import Self

import numpy as np
from scipy.special import expit, logsumexp

from pykir.core.progress import track, working
from pykir.haplotypes.diplotypes import expected_counts, presence
from pykir.haplotypes.estimators.smoothed import urn
from pykir.haplotypes.estimators.smoothed.base_measure import BaseMeasure
from pykir.haplotypes.estimators.smoothed.candidates import Candidates
from pykir.haplotypes.estimators.smoothed.known_haplotypes import LEAST_PRESENCE, Known
from pykir.haplotypes.estimators.smoothed.sampling import sampled_masses
from pykir.haplotypes.structures import is_unusual
from pykir.numerics.fixed_point import FixedPoint
from pykir.numerics.ragged import normalised, weighted_sums

_FEW_CARRIERS = 60  # if no more people may have a haplotype, its copies are sampled
_FEW_COPIES = 20

_TUNING_PATTERNS = 3_000
_GRID = 30


class Inference(FixedPoint):
    """Its parameters are the expected copies of each entry: a haplotype that a pattern may have."""

    least_stride = 1.0
    expected: np.ndarray

    def __init__(self, found: Candidates, people: np.ndarray, base: BaseMeasure) -> None:
        self.found, self.people, self.base = found, people, base
        self.own = urn.carried(found.pairs, len(found.haplotypes))
        self.carriers = people.repeat(np.diff(self.own.offsets))
        self.listed_by = np.bincount(self.own.haplotype, self.carriers, len(found.haplotypes))
        self.pseudo_count = self.kept = self.swept = np.zeros(0)
        self.discount, is_odd = 0.0, is_unusual(*base.compared, found.haplotypes[:, 1:])
        self.unusual = np.zeros(0, bool) if is_odd is None else is_odd[self.own.haplotype]
        self._take(found)

    def refine(self, rounds: int, tol: float, sweeps: int = 4) -> Self:
        for _ in track(range(rounds), "Smoothing"):
            self.rescore()
            self.settle(tol, sweeps)
        return self

    def known(self) -> Known:
        present = presence(self.own.haplotype, self.expected, len(self.found.haplotypes))
        return Known(self.found.haplotypes, self.measured(self.expected), present)

    def left_out(self, known: Known) -> np.ndarray:
        """By how much each entry's haplotype would be less surely present without that person."""
        own, haplotype = self.expected.clip(max=1), self.own.haplotype
        is_surest = (own >= known.presence[haplotype]) & (self.carriers == 1)
        is_surest &= (np.bincount(haplotype, is_surest) == 1)[haplotype]
        second = presence(haplotype, own * ~is_surest, len(known.presence))
        return (known.weights[haplotype] - second[haplotype]).clip(0) * is_surest

    def start(self) -> None:
        """From the prior alone, so that no early accident of the counts can entrench itself."""
        probability = self.base.prior(self.found.haplotypes)[self.own.haplotype]
        self._take(self.found.with_masses(urn.pair_masses(self.own.ends, 1e6 * probability, 0.0)))
        self._score(self.known(), probability)

    def rescore(self, tunes: bool = True, base: BaseMeasure | None = None) -> None:
        """Renew the pseudo-counts; and with `tunes`, the Markov model's constants."""
        known, (offsets, haplotype, _) = self.known(), self.own
        stride, left_out = -(-len(self.people) // _TUNING_PATTERNS), self.left_out(known)
        tuning = (
            self.expected * self.carriers * (known.presence / known.copies.clip(1e-300))[haplotype]
        )
        is_tuner = np.arange(len(self.people)) % stride == 0
        tuning *= (tuning >= LEAST_PRESENCE) & is_tuner.repeat(np.diff(offsets)) & tunes
        # A pseudo-count stands for a haplotype's being new, so it must not vouch for itself.
        weight = known.weights[haplotype]
        # Nor may variants of one haplotype, shared by the same few people, vouch for each other.
        is_shared = (self.listed_by > 1)[haplotype]
        is_open = (
            (self.listed_by <= _FEW_CARRIERS)
            | (known.copies < _FEW_COPIES)
            | (known.presence < 0.99)
        )
        further = (weight - left_out) * (is_open[haplotype] & (self.expected >= LEAST_PRESENCE))
        itself = (weight - left_out - further * is_shared).clip(0)
        entries = (
            offsets,
            haplotype,
            np.column_stack([left_out, further]),
            is_shared,
            itself,
            tuning,
        )
        base = base or self.base
        self._score(known, base.probabilities(known.haplotypes, known.weights, *entries))

    def _score(self, known: Known, probability: np.ndarray) -> None:
        haplotype, before = self.own.haplotype, self._masses() if len(self.kept) else None
        self.pseudo_count, self.discount = known.novelty * probability, known.discount
        others = (known.copies[haplotype] - self.expected).clip(0)
        kept = known.kept_share(haplotype, others)
        if self.unusual.any():
            mass = self.pseudo_count if before is None else before
            kept[self.unusual] *= self._existence(mass[self.unusual])
        self.kept = kept

    def _existence(self, mass: np.ndarray) -> np.ndarray:
        """For the entries of unusual structures: the probability that the haplotype exists.

        Expected copies would let one grow wherever it fits a little better, however improbable it
        is beforehand. So its frequency is integrated out, with all others held."""
        at = self.unusual
        haplotype = np.unique(self.own.haplotype[at], return_inverse=True)[1]
        carries, people = self.expected[at].clip(max=1 - 1e-12), self.carriers[at]
        odds = carries / (1 - carries) / mass  # per copy in the population
        copies = np.geomspace(0.1, 2 * self.people.sum(), _GRID)
        gain = np.array([np.bincount(haplotype, people * np.log1p(odds * n)) for n in copies])
        evidence = logsumexp(gain + np.log(-np.expm1(-gain.clip(1e-300))) - copies[:, None], axis=0)
        prior = np.bincount(haplotype, self.pseudo_count[at]) / np.bincount(haplotype)
        return expit(evidence + np.log(prior * np.log(copies[1] / copies[0])))[haplotype]

    def with_panel(
        self, mass: np.ndarray, information: np.ndarray, share: float, tol: float, most: int
    ) -> tuple[np.ndarray, bool]:
        """From probabilities given a panel to those given these people too, who are `share` times
        as many; and whether they converged. The panel's `mass` of a haplotype is the mean of a
        gamma prior, whose shape is its `information`. Rare haplotypes keep their mass."""
        (_, haplotype, ends), before = self.own, self.found
        is_common = self.listed_by > _FEW_CARRIERS
        kept = is_common * mass / (information + share * mass).clip(1e-300)
        self.kept = kept[haplotype]
        self.pseudo_count = np.where(is_common, information * kept, mass)[haplotype].clip(1e-100)
        converged, _ = self.settle(tol, most)
        gain = self.pair_masses() / urn.pair_masses(ends, mass[haplotype].clip(1e-100), 0.0)
        return normalised(before.probability * gain, before.pairs.offsets), converged

    def prior_information(self) -> np.ndarray:
        """Per haplotype, in copies. A Dirichlet's variance is that of one more copy than it has,
        which the haplotypes that a person may have share out."""
        own = self.pseudo_count + self.expected.clip(max=1)
        return self.measured(self.expected * own) / self.measured(self.expected).clip(1e-300)

    @working("Converging")
    def settle(self, tol: float, most: int) -> tuple[bool, int]:
        """With the others' copies at their expectations, until no frequency has `tol` left to move.
        Returns whether that was reached within `most` sweeps, and how many were made."""
        x, converged, done, self.reach = self.expected, False, 0, 2.0
        while done < most and not converged:
            (x, converged), done = self.cycle(x, tol * 2 * self.people.sum()), done + 2
        self.expected = self.before_jump
        self._take(self.found.with_masses(self.pair_masses()))
        return converged, done

    def sample(self, share: float, rng: np.random.Generator) -> bool:
        """Spends this `share` of the work on sampling; False if no haplotype needs it."""
        (_, haplotype, ends), masses = self.own, self.pair_masses()
        is_rare = (self.listed_by > 1) & (self.listed_by <= _FEW_CARRIERS)

        number = (np.cumsum(is_rare) * is_rare).astype(np.uint32)[haplotype][ends]
        if number.any():
            each = number, self.pseudo_count[ends], self._masses()[ends]
            found = sampled_masses(
                self.found, self.people, *each, masses, self.discount, share, rng
            )
            self._take(self.found.with_masses(found))
        return bool(number.any())

    def pair_masses(self) -> np.ndarray:
        return urn.pair_masses(self.own.ends, self._masses(), self.discount)

    def step(self, x: np.ndarray) -> np.ndarray:
        if x is not self.swept:  # else the last sweep has kept the copies in step
            self.copies = self.measured(x)
        model = self.own, self.people, self.pseudo_count, self.kept, self.discount
        self.swept = urn.sweep(
            self.found.pairs.offsets, *model, self.found.borrowed, x, self.copies
        )
        return self.swept

    def measured(self, x: np.ndarray) -> np.ndarray:
        return weighted_sums(self.own.haplotype, x, self.carriers, len(self.found.haplotypes))

    def feasible(self, x: np.ndarray) -> np.ndarray:
        return 2 * normalised(x, self.own.offsets)

    def steps_left(self, stride: float) -> float:
        return min(stride, 30)

    def _masses(self) -> np.ndarray:
        others = self.measured(self.expected)[self.own.haplotype] - self.expected
        return others.clip(0) * self.kept + self.pseudo_count

    def _take(self, found: Candidates) -> None:
        first, second = np.ascontiguousarray(self.own.ends.T, np.int32)
        entries = found.pairs._replace(first=first, second=second)
        self.found, one_each = found, np.ones(len(self.people))
        self.expected = expected_counts(entries, found.probability, one_each, len(self.carriers))
