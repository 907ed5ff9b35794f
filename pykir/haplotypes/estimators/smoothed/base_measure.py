"""The probability of a haplotype that nobody else has: the mean of two Markov models, one in each
direction along the chromosome, which have counted each known haplotype once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from pykir.core.threads import side_by_side
from pykir.haplotypes.cohort import GROUP
from pykir.haplotypes.estimators.smoothed import markov
from pykir.haplotypes.estimators.smoothed.markov import DEPTH, Counts, Model
from pykir.haplotypes.states import Locus
from pykir.haplotypes.structures import Structures, compared_with
from pykir.numerics.ragged import offsets_of

DEPARTURE = 1e-5  # the probability of each copy by which a known structure is altered
_OVERRULING = 300  # distinct haplotypes, which show a cohort's structures without any help
# The priors of the log strengths and of the logit discounts.
_MEAN, _SD = np.array([[np.log(20), 0.5], [1.5, 0.7]])[:, :, None, None]

_DIRECTIONS = (slice(None), slice(None, None, -1))


@dataclass
class BaseMeasure:
    columns: np.ndarray  # of the table of states, along the chromosome; any group comes first
    first_state: np.ndarray  # of each of those, where states are numbered end to end
    model: Model  # without its constants
    compared: tuple[list[np.ndarray], np.ndarray]  # the loci, with the known structures
    constants: np.ndarray  # direction × (log strength, logit discount) × column × depth

    @classmethod
    def of(
        cls,
        loci: list[Locus],
        order: list[int],
        frequencies: list[np.ndarray],
        copies: float,
        structures: Structures,
    ) -> "BaseMeasure":
        """`frequencies` are of each column's states, among this many `copies`."""
        columns, rng = [GROUP] * (len(frequencies[GROUP]) > 1) + order, np.random.default_rng(0)
        compared = content, departures = compared_with(structures, loci)
        given = [
            frequencies[GROUP],
            *map(_state_probabilities, loci, (copies * own for own in frequencies[1:]), content),
        ]
        content = [np.full(len(frequencies[GROUP]), -1), *content]
        contents = np.concatenate([content[column] for column in columns])
        code = rng.integers(1, 2**64, (len(contents), 4), dtype=np.uint64)
        code[:, 2:] = rng.integers(1, 2**64, (len(departures) + 1, 2), dtype=np.uint64)[contents]
        code[contents < 0, 2:] = 0
        unset = np.zeros((len(columns), DEPTH))
        model = Model(
            code,
            contents,
            np.concatenate([given[column] for column in columns]),
            np.vstack([DEPARTURE**departures, [weight for weight, _ in structures]]),
            unset,
            unset,
            0.0,
            rng.integers(1, 2**64, len(columns), dtype=np.uint64),
            DEPTH,
        )
        first_state = offsets_of(np.array([len(given[column]) for column in columns]))[:-1]
        return cls(np.array(columns), first_state, model, compared, np.array([unset + _MEAN] * 2))

    def shortened(self, loci: int) -> "BaseMeasure":
        """With contexts of no more than these loci."""
        return replace(self, model=self.model._replace(depth=loci + 1))

    def along(self, direction: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns in this direction, and their first states."""
        return self.columns[_DIRECTIONS[direction]], self.first_state[_DIRECTIONS[direction]]

    def states(self, haplotypes: np.ndarray, direction: int) -> np.ndarray:
        columns, first_state = self.along(direction)
        states = haplotypes.take(columns, axis=1)
        np.maximum(states, 0, out=states)
        states += first_state.astype(np.int32)
        return states

    def counted(
        self, states: np.ndarray, weights: np.ndarray, direction: int
    ) -> tuple[Model, Counts]:
        strength, discount = self.constants[direction]
        model = self.model._replace(
            strength=np.exp(strength),
            discount=expit(discount),
            overruled=min(float(weights.sum()) / _OVERRULING, 1.0) ** 2,
        )
        sizes = np.diff(self.first_state, append=len(model.code))[_DIRECTIONS[direction]] * 1.0
        known = np.count_nonzero(weights)
        segments = [np.cumprod(sizes[k::-1][:DEPTH]).clip(max=known) for k in range(len(sizes))]
        counts = markov.empty_counts(2 * np.concatenate(segments).sum() + len(sizes))
        markov.count(model, counts, states, weights)
        return model, counts

    def prior(self, haplotypes: np.ndarray) -> np.ndarray:
        """Their probabilities before any haplotype is counted."""
        states, none = self.states(haplotypes, 0), np.zeros(len(haplotypes))
        entries = as_one_pattern(np.arange(len(none)), none)
        return markov.probabilities(
            *self.counted(states, none, 0), states, *entries, np.zeros((0,) * 4)
        )

    def probabilities(
        self,
        haplotypes: np.ndarray,
        weights: np.ndarray,
        offsets: np.ndarray,
        haplotype: np.ndarray,
        left_out: np.ndarray,
        is_late: np.ndarray,
        itself: np.ndarray,
        tuning: np.ndarray,
    ) -> np.ndarray:
        """As the kernel's. With any `tuning`, the constants then take a short step of Fisher
        scoring."""

        def along(direction: int) -> np.ndarray:
            constants = self.constants[direction]
            states, slopes = self.states(haplotypes, direction), np.zeros((2, *constants.shape))
            model = self.counted(states, weights, direction)
            found = markov.probabilities(
                *model, states, offsets, haplotype, left_out, is_late, itself, tuning, slopes
            )
            if tuning.any():
                step = (slopes[0] - (constants - _MEAN) / _SD**2) / (slopes[1] + _SD**-2)
                constants += (0.3 * step).clip(-1, 1)
            return found

        return np.add(*side_by_side(along, range(2))) / 2


def as_one_pattern(
    haplotype: np.ndarray, itself: np.ndarray
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The entries of `probabilities`, where nobody is left out and nothing is tuned."""
    none = np.zeros(len(haplotype))
    return (
        np.array([0, len(none)]),
        haplotype.astype(np.int32),
        np.zeros((len(none), 2)),
        none > 0,
        itself,
        none,
    )


def _state_probabilities(locus: Locus, copies: np.ndarray, content: np.ndarray) -> np.ndarray:
    """Each allele on its own, given the state's gene content; or where structures say nothing of
    that, after drawing its number of copies."""
    number = {allele: i for i, allele in enumerate(locus.alleles)}
    sizes = np.array([len(state) for state in locus.states])
    alleles = np.array([number[allele] for state in locus.states for allele in state], dtype=int)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    each = np.bincount(alleles, copies[owner], len(number)) + 0.5
    weight = np.exp(np.bincount(owner, np.log(each / each.sum())[alleles], len(sizes)))
    if content[0] >= 0:
        return weight / np.bincount(content, weight)[content]
    weight *= (np.bincount(sizes, copies) + 0.5)[sizes] / np.bincount(sizes, weight)[sizes]
    return weight / weight.sum()
