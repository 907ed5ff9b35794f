"""The profile EM of van der Burg et al. (2025): loci one at a time, rare haplotypes collapsed."""

from dataclasses import dataclass, replace

import numpy as np

from pykir.core.runtime import track
from pykir.haplotypes import frequency_em
from pykir.haplotypes.cohort import GROUP, Cohort
from pykir.haplotypes.diplotypes import (
    COLLAPSED,
    FLOOR,
    NO_STATE,
    Diplotypes,
    e_step,
    expected_counts,
)
from pykir.haplotypes.posterior import Posterior
from pykir.haplotypes.search import insertion
from pykir.haplotypes.search.phasing import WIDEST, Phased, group_probabilities, phase
from pykir.haplotypes.states import pairs_per_call
from pykir.numerics.ragged import distinct_rows, normalised

# Pairs that a stage may hold: this many in all, or per pattern if that is more.
_PAIRS, _EXACT_PAIRS, _PAIRS_PER_PATTERN = 300_000, 4_000_000, 24
_MOST_DISCARDED = 0.01  # with more of their probability unlisted, people would bias the EM


@dataclass(frozen=True)
class Settings:
    collapse_threshold: float
    tol: float
    max_iterations: int
    locus_iterations: int
    seed: int
    protected: np.ndarray  # haplotype × locus → state
    widest: int = WIDEST  # of the search for people with too many pairs


@dataclass(frozen=True)
class _Stage:
    """The fit on the loci so far. People who agree on them form one class."""

    columns: list[int]
    haplotypes: np.ndarray
    counts: np.ndarray
    pairs: Diplotypes
    probability: np.ndarray
    readings: np.ndarray
    people: np.ndarray  # per class
    discarded: np.ndarray  # per class
    patterns: np.ndarray  # the cohort's patterns that have not been set aside
    class_of: np.ndarray  # for each of those
    converged: bool = True
    iterations: int = 0


@dataclass
class ProfileEM:
    cohort: Cohort
    settings: Settings
    shaker: np.random.Generator | None = None  # draws random starting values, for a restart

    def run(self, order: list[int], greedy: bool) -> Posterior:
        """`order` lists columns; with `greedy`, only its first counts."""
        stage, remaining = self._groups_only(), list(order)
        for step in track(range(len(order)), "Adding loci"):
            choices = remaining if greedy and step else remaining[:1]
            grown = (self._fitted(self._extended(stage, c), len(remaining) == 1) for c in choices)
            before = stage
            stage = (
                max(grown, key=lambda new: self._shift(before, new))
                if len(choices) > 1
                else next(grown)
            )
            remaining.remove(stage.columns[-1])
            if remaining:
                stage = self._collapsed(stage)
        return self._finished(stage)

    def _groups_only(self) -> _Stage:
        group, count = self.cohort.calls[:, GROUP], len(self.cohort.groups)
        people = np.bincount(group, self.cohort.people, count)
        own = np.arange(1, count + 1, dtype=np.int32)
        return _Stage(
            columns=[GROUP],
            haplotypes=np.arange(NO_STATE, count, dtype=np.int32)[:, None],
            counts=np.concatenate([[0.0], 2 * people]),
            pairs=Diplotypes(np.arange(count + 1), own, own, np.ones(count)),
            probability=np.ones(count),
            readings=self.cohort.options[GROUP].readings,
            people=people,
            discarded=np.zeros(count),
            patterns=np.arange(len(group)),
            class_of=group.astype(np.int64),
        )

    def _extended(self, stage: _Stage, column: int) -> _Stage:
        """Add a locus. Classes that would have too many pairs are set aside until the end."""
        options, frequency = self.cohort.options[column], self.cohort.frequencies[column]
        calls = len(options.blocks) - 1
        keys = stage.class_of * calls + self.cohort.calls[stage.patterns, column]
        keys, class_of = np.unique(keys, return_inverse=True)
        parent, call = np.divmod(keys, calls)
        sizes = stage.pairs.sizes[parent] * pairs_per_call(options)[call]
        stays = sizes <= self._bound(sizes)
        pairs, start, readings, keys = insertion.extend(
            stage.pairs,
            stage.probability,
            stage.readings,
            parent[stays],
            call[stays],
            options,
            frequency,
            most := int(sizes[stays].sum()),
            min(2 * most, len(stage.counts) * len(frequency)),
        )
        has_pairs = pairs.sizes > 0  # known phase can rule out every pair that is left
        if not has_pairs.all():
            stays[stays] = has_pairs
            pairs = pairs._replace(offsets=np.unique(pairs.offsets))
        patterns = stage.patterns[stays[class_of]]
        class_of = (np.cumsum(stays) - 1)[class_of[stays[class_of]]]
        people = np.bincount(class_of, self.cohort.people[patterns], stays.sum()).astype(float)
        prefix, state = np.divmod(keys, len(frequency))
        haplotypes = np.column_stack([stage.haplotypes[prefix], state.astype(np.int32)])
        haplotypes[COLLAPSED] = NO_STATE
        counts = expected_counts(pairs, start, people, len(keys))
        # The collapsed frequency is held; the factors already refer to it.
        counts[COLLAPSED] = stage.counts[COLLAPSED] * people.sum() / max(stage.people.sum(), 1)
        discarded = stage.discarded[parent[stays]]
        columns = [*stage.columns, column]
        return _Stage(
            columns,
            haplotypes,
            counts,
            pairs,
            start,
            readings,
            people,
            discarded,
            patterns,
            class_of,
        )

    def _bound(self, sizes: np.ndarray) -> float:
        """The most pairs that one class may have, if those within it are to fit the budget."""
        budget = _PAIRS if self.settings.collapse_threshold else _EXACT_PAIRS
        budget = max(budget, _PAIRS_PER_PATTERN * len(self.cohort.people))
        if sizes.sum() <= budget:
            return np.inf
        ascending = np.sort(sizes)
        return float(ascending[np.argmax(np.cumsum(ascending) > budget)] - 1)

    def _fitted(self, stage: _Stage, is_last: bool) -> _Stage:
        """Only the last stage goes on to the maximum: earlier ones would collapse too much."""
        if not len(stage.people):
            return stage
        start, settings = stage.counts, self.settings
        if self.shaker is not None:
            weights = stage.probability**0.5 * self.shaker.exponential(size=len(stage.probability))
            shaken = normalised(weights, stage.pairs.offsets)
            start = expected_counts(stage.pairs, shaken, stage.people, len(start))
        problem = (
            stage.pairs,
            stage.people,
            start,
            stage.counts[COLLAPSED] / (2 * stage.people.sum()),
        )
        if not is_last:
            return replace(
                stage,
                counts=frequency_em.iterate(*problem, settings.tol, settings.locus_iterations),
            )
        return replace(
            stage,
            **frequency_em.maximise(*problem, settings.tol, settings.max_iterations)._asdict(),
        )

    def _collapsed(self, stage: _Stage, unordered: bool = False) -> _Stage:
        group = stage.haplotypes[:, GROUP]
        chromosomes = 2 * np.bincount(self.cohort.calls[:, GROUP], self.cohort.people)
        keep = stage.counts >= self.settings.collapse_threshold * chromosomes[group]
        protected = self.settings.protected[:, np.array(stage.columns[1:]) - 1]
        if len(protected):
            index = distinct_rows(np.concatenate([protected, stage.haplotypes[:, 1:]]))[1]
            keep |= np.isin(index[len(protected) :], index[: len(protected)])
        keep[COLLAPSED] = True
        number = np.where(keep, np.cumsum(keep) - 1, COLLAPSED).astype(np.int32)
        pairs, probability, readings, lost = insertion.collapse(
            stage.pairs, stage.counts, stage.readings, number, unordered
        )
        counts = stage.counts[keep]
        held = expected_counts(pairs, probability, stage.people, len(counts))[COLLAPSED]
        if held > 0:
            counts[COLLAPSED] = held
            pairs.factor[pairs.first == COLLAPSED] /= held
            pairs.factor[pairs.second == COLLAPSED] /= held
        else:
            counts[COLLAPSED] = 0.0
        return replace(
            stage,
            haplotypes=stage.haplotypes[keep],
            counts=counts,
            pairs=pairs,
            probability=probability,
            readings=readings,
            discarded=1 - (1 - stage.discarded) * (1 - lost),
        )

    def _shift(self, before: _Stage, after: _Stage) -> float:
        """The mean squared change in the first locus's frequencies, among the same people."""
        if not len(after.people):
            return -1.0
        stayed = np.isin(before.patterns, after.patterns)
        people = np.bincount(
            before.class_of[stayed], self.cohort.people[after.patterns], len(before.people)
        )
        earlier = expected_counts(before.pairs, before.probability, people, len(before.counts))
        states = len(self.cohort.frequencies[after.columns[1]])
        old, new = (
            np.bincount(stage.haplotypes[1:, 1], counts[1:], states) / (2 * people.sum())
            for stage, counts in ((before, earlier), (after, after.counts))
        )
        return float(np.mean((new - old) ** 2))

    def _finished(self, stage: _Stage) -> Posterior:
        """Phase the people who were set aside. Those whose pairs are all found join the EM."""
        cohort, order = self.cohort, stage.columns[1:]
        stage = replace(
            stage,
            columns=sorted(stage.columns),
            haplotypes=stage.haplotypes[:, np.argsort(stage.columns)],
            readings=stage.readings[:, :0].copy(),
            patterns=stage.patterns[np.argsort(stage.class_of)],
            class_of=np.arange(len(stage.patterns)),
        )
        stage = self._collapsed(stage, unordered=True)
        if len(stage.patterns) < len(cohort.people):
            stage = self._collapsed(self._rejoined(stage), unordered=True)

        total = max(stage.counts.sum(), FLOOR)
        likelihood = e_step(stage.pairs, stage.counts / total)[1]
        haplotypes, pairs, probability = stage.haplotypes, stage.pairs, stage.probability
        patterns, discarded = stage.patterns, stage.discarded
        log_likelihood = np.log(likelihood) - 2 * np.log(self._group_share(stage, patterns))
        aside = self._set_aside(stage)
        if len(aside):
            phased = self._phase(stage, aside)
            haplotypes, pairs = phased.haplotypes, pairs.joined(phased.pairs)
            probability = np.concatenate([probability, phased.probability])
            own = phased.log_likelihood - 2 * np.log(self._group_share(stage, aside))
            log_likelihood = np.concatenate([log_likelihood, own])
            patterns = np.concatenate([patterns, aside])
            discarded = np.concatenate([discarded, phased.discarded])
        position = np.empty_like(patterns)
        position[patterns] = np.arange(len(patterns))
        return Posterior(
            haplotypes=haplotypes,
            frequency=np.pad(stage.counts / total, (0, len(haplotypes) - len(stage.counts))),
            pseudo_counts=np.zeros(len(haplotypes)),
            pairs=pairs,
            probability=probability,
            pattern=position[cohort.pattern],
            group=cohort.calls[patterns, GROUP],
            in_em=np.arange(len(patterns)) < len(stage.patterns),
            discarded=discarded,
            log_likelihood=float(log_likelihood @ cohort.people[patterns]),
            converged=stage.converged and len(stage.patterns) > 0,
            iterations=stage.iterations,
            order=[cohort.loci[column - 1].name for column in order],
        )

    def _set_aside(self, stage: _Stage) -> np.ndarray:
        is_aside = np.ones(len(self.cohort.people), dtype=bool)
        is_aside[stage.patterns] = False
        return np.flatnonzero(is_aside)

    def _phase(self, stage: _Stage, patterns: np.ndarray) -> Phased:
        frequencies, seed = self.cohort.frequencies, self.settings.seed
        return phase(
            self.cohort,
            patterns,
            stage.haplotypes,
            stage.counts,
            frequencies,
            seed,
            self.settings.widest,
        )

    def _group_share(self, stage: _Stage, patterns: np.ndarray) -> np.ndarray:
        """Of each pattern's group, which is given and so no part of the likelihood."""
        group = self.cohort.calls[:, GROUP]
        people = np.bincount(group[stage.patterns], stage.people, len(self.cohort.groups))
        return group_probabilities(2 * people, self.cohort.frequencies[GROUP])[group[patterns]]

    def _rejoined(self, stage: _Stage) -> _Stage:
        aside = self._set_aside(stage)
        phased = self._phase(stage, aside)
        joining = np.flatnonzero(phased.discarded <= _MOST_DISCARDED)
        joiners, at = phased.pairs.of_patterns(joining)
        pairs = stage.pairs.joined(joiners)
        patterns = np.concatenate([stage.patterns, aside[joining]])
        probability = np.concatenate([stage.probability, phased.probability[at]])
        people = self.cohort.people[patterns]
        counts = expected_counts(pairs, probability, people, len(phased.haplotypes))
        used = counts > 0
        used[: len(stage.counts)] = True
        joined = replace(
            stage,
            haplotypes=phased.haplotypes[used],
            counts=counts[used],
            pairs=pairs.renumbered(np.cumsum(used) - 1),
            probability=probability,
            readings=np.empty((len(probability), 0), dtype=np.uint64),
            people=people,
            discarded=np.concatenate([stage.discarded, phased.discarded[joining]]),
            patterns=patterns,
            class_of=np.arange(len(patterns)),
        )
        return self._fitted(joined, is_last=True)
