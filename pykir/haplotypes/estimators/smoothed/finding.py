"""Runs the search for the people who have too many diplotypes to enumerate."""

from collections.abc import Iterator

import numpy as np

from pykir.core.progress import counting
from pykir.core.threads import side_by_side
from pykir.haplotypes.cohort import Cohort
from pykir.haplotypes.diplotypes import NO_STATE
from pykir.haplotypes.estimators.smoothed import markov, particles
from pykir.haplotypes.estimators.smoothed.base_measure import BaseMeasure
from pykir.haplotypes.estimators.smoothed.candidates import Candidates, plausible
from pykir.haplotypes.estimators.smoothed.known_haplotypes import Known
from pykir.haplotypes.estimators.smoothed.particles import Own
from pykir.haplotypes.search.phasing import end_to_end, numbered

_WORK = 50_000_000  # pairs × the states that they are extended by, in all
_WIDTHS = (90, 4_000)  # the fewest and the most pairs of one pattern
_BATCH = 8_000  # pairs


def widths_for(cohort: Cohort, patterns: np.ndarray) -> np.ndarray:
    """The work is shared out in proportion to each pattern's most ambiguous call."""
    options = map(plausible, cohort.options, cohort.frequencies)
    own = zip(options, cohort.calls[patterns].T, strict=True)
    states = np.array([np.diff(each.bounds[2 * each.blocks])[calls] for each, calls in own])
    need = states.max(axis=0)
    share = _WORK * need / max(need @ states.sum(axis=0), 1)
    enough = 8 * need + 10 * _WIDTHS[1] / max(len(patterns), 1)
    return np.clip(np.minimum(share, enough), *_WIDTHS).astype(int)


class Finder:
    """The model in one direction, as the search takes it. Each pattern's `own` part in what is
    known is left out while it is searched."""

    def __init__(
        self,
        cohort: Cohort,
        base: BaseMeasure,
        known: Known,
        direction: int,
        own: Own | None = None,
    ) -> None:
        (self.columns, self.first_state), self.known = base.along(direction), known
        self.states = base.states(known.haplotypes, direction)
        self.model, self.counts = base.counted(self.states, known.weights, direction)
        self.kept = known.kept_share(slice(None), known.copies) * (known.copies > 1e-3)
        keys = markov.hash_keys(int(np.count_nonzero(self.kept)) * len(self.columns))
        self.prefixes = particles.Prefixes(keys, np.zeros(len(keys)))
        particles.count_prefixes(self.model, self.prefixes, self.states, known.copies * self.kept)
        each = [plausible(cohort.options[c], cohort.frequencies[c]) for c in self.columns]
        renumbered = (
            options._replace(members=options.members + np.int32(first))
            for options, first in zip(each, self.first_state, strict=True)
        )
        self.options, self.first_call = end_to_end(list(renumbered))
        offsets, none = np.zeros(len(cohort.people) + 1, np.int64), np.zeros(0)
        own = own or Own(offsets, none.astype(np.int32), none, none)
        self.own = own._replace(copies=own.copies * self.kept[own.haplotype])

    def pairs(
        self, numbers: np.ndarray, calls: np.ndarray, widths: np.ndarray, least: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        """For each row of calls, as `particles.search` gives them. `numbers` are those in `own`."""
        totals, offsets, rows, weights = self._searched(
            numbers, calls[:, None], widths, least, True
        )
        table = np.zeros((offsets[-1], 2, calls.shape[1]), dtype=np.int32)
        table[:, :, self.columns] = rows[: len(table)] - self.first_state
        for at, total in zip(map(slice, offsets, offsets[1:]), totals[:, 0], strict=True):
            yield table[at], weights[0, at], weights[1, at], total

    def log_totals(self, numbers: np.ndarray, calls: np.ndarray, width: int) -> np.ndarray:
        """Of the masses of all pairs that each set of calls (pattern × set × column) allows."""
        totals = self._searched(numbers, calls, np.full(len(calls), width), 0.0, False)[0]
        return np.where(np.isfinite(totals), totals, np.nan)

    def _searched(
        self, numbers: np.ndarray, calls: np.ndarray, widths: np.ndarray, least: float, keeps: bool
    ) -> tuple[np.ndarray, ...]:
        model = self.model, self.counts, self.prefixes, self.known.novelty, self.options
        calls = np.ascontiguousarray(calls[:, :, self.columns] + self.first_call)
        return particles.search_each(
            *model, self.states, self.own, numbers, calls, widths, least, keeps
        )


def batches(pairs: np.ndarray) -> list[np.ndarray]:
    """The positions of searches that keep so many pairs each, in groups that take a moment."""
    return np.split(np.arange(len(pairs)), 1 + np.flatnonzero(np.diff(pairs.cumsum() // _BATCH)))


def found_by_search(
    cohort: Cohort,
    base: BaseMeasure,
    known: Known,
    patterns: np.ndarray,
    widths: np.ndarray,
    least: float,
    own: Own | None = None,
) -> Candidates:
    """Each pattern from the end that leaves its ambiguous calls for last."""
    sizes = cohort.log_pairs[patterns][:, base.columns]
    direction = (sizes @ np.linspace(1, -1, len(base.columns)) > 0).astype(int)
    searched: dict[int, tuple] = {}

    def search(way: int) -> None:
        finder, ours = Finder(cohort, base, known, way, own), np.flatnonzero(direction == way)
        for at in (ours[batch] for batch in batches(widths[ours])):
            each = finder.pairs(at, cohort.calls[patterns[at]], widths[at], least)
            searched.update(zip(at.tolist(), each, strict=True))
            advance(len(at))

    with counting("Phasing", len(patterns)) as advance:
        side_by_side(search, np.unique(direction).tolist())
    found = []
    for i in range(len(patterns)):
        rows, weight, exact, _ = searched.pop(i)
        if not len(rows):
            raise cohort.contradiction(patterns[i])
        # A stand-in that has come out probable must not claim that probability as its own.
        borrowed = (weight - exact).clip(0, max(2 / widths[i], least))
        total = (exact + borrowed).sum()
        found.append((rows, (exact + borrowed) / total, borrowed / total))
    rows_of, *parts = zip(*found, strict=True)
    table, pairs, which = numbered(np.full((1, cohort.calls.shape[1]), NO_STATE, np.int32), rows_of)
    return Candidates(table, pairs, *(np.bincount(which, np.concatenate(part)) for part in parts))
