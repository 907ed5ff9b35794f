"""The probability of each call, given the person's other loci and everybody else."""

from dataclasses import replace

import numpy as np

from pykir.calls.genotypes import EVERY_READING, Genotypes
from pykir.core.progress import counting
from pykir.core.threads import side_by_side
from pykir.haplotypes.cohort import Cohort, prepare
from pykir.haplotypes.estimate import Estimate
from pykir.haplotypes.estimators.smoothed.base_measure import BaseMeasure
from pykir.haplotypes.estimators.smoothed.candidates import Candidates
from pykir.haplotypes.estimators.smoothed.finding import Finder, batches
from pykir.haplotypes.estimators.smoothed.inference import Inference
from pykir.haplotypes.estimators.smoothed.particles import Own
from pykir.haplotypes.states import Options

WIDTH = 8  # only a total is wanted, and a few pairs hold nearly all of it


def cohort_of(fit: Estimate, calls: Genotypes) -> Cohort | None:
    """With its patterns in the fit's order; None unless the fit was estimated from these calls."""
    e = fit.posterior
    is_own = e.constants is not None and e.in_em.all() and not fit.outcome_informed
    if not is_own or fit.loci != calls.loci or not fit.ids.equals(calls.ids):
        return None
    cohort = prepare(
        calls, calls.by_locus, (fit.groups, e.group[e.pattern]), None, fit.locus_states
    )
    ours = np.zeros(len(e.people), dtype=int)
    ours[e.pattern] = cohort.pattern
    is_alike = [x.alleles for x in cohort.loci] == [x.alleles for x in fit.locus_states]
    if not is_alike or (ours[e.pattern] != cohort.pattern).any():
        return None
    cohort = replace(cohort, pattern=e.pattern, people=e.people, calls=cohort.calls[ours])
    # A fit does not keep its calls, so calls that were edited since show only by contradicting it.
    best = np.flatnonzero(e.probability == e.best_probability.repeat(e.pairs.sizes))
    ends = e.haplotypes[e.pairs.first[best]].T, e.haplotypes[e.pairs.second[best]].T
    columns = zip(cohort.options, cohort.calls[e.pairs.owner[best]].T, *ends, strict=True)
    return cohort if all(_allows(*column) for column in columns) else None


def call_probabilities(
    fit: Estimate, cohort: Cohort, base: BaseMeasure, width: int = WIDTH
) -> np.ndarray:
    """Person × locus: the total mass of the diplotypes that the calls allow, over that total with
    the locus untyped."""
    e, none = fit.posterior, np.zeros_like(fit.posterior.probability)
    inference = Inference(Candidates(e.haplotypes, e.pairs, e.probability, none), e.people, base)
    known, (offsets, haplotype, _) = inference.known(), inference.own
    own = Own(offsets, haplotype, inference.expected, inference.left_out(known))
    untyped = np.array([len(options.blocks) - 1 for options in cohort.options])
    options = list(map(_with_untyped_call, cohort.options, map(len, cohort.frequencies)))
    cohort, log_ratio = replace(cohort, options=options), np.zeros(cohort.calls.shape)
    # Each locus from the farther end, so that the others have narrowed it down when it is reached.
    halves = np.array_split(base.columns[-len(cohort.loci) :][::-1], 2)

    def rank(direction: int) -> None:
        finder, columns = Finder(cohort, base, known, direction, own), halves[direction]
        is_masked = np.append(-1, columns)[:, None] == np.arange(len(untyped))
        for at in batches(np.full(len(e.people), width * len(is_masked))):
            calls = np.where(is_masked, untyped, cohort.calls[at, None])
            totals = finder.log_totals(at, calls, width)
            log_ratio[at[:, None], columns] = totals[:, :1] - totals[:, 1:]
            advance(len(at) * len(columns))

    with counting("Ranking calls", len(e.people) * len(cohort.loci)) as advance:
        side_by_side(rank, range(2))
    return np.exp(log_ratio.clip(max=0))[e.pattern, 1:]


def _with_untyped_call(options: Options, states: int) -> Options:
    """One more call, which allows any two states."""
    blocks, bounds, members, readings = options
    every, anything = np.arange(states, dtype=np.int32), np.full(readings.shape[1], EVERY_READING)
    return Options(
        np.append(blocks, blocks[-1] + 1),
        np.append(bounds, bounds[-1] + [states, 2 * states]),
        np.concatenate([members, every, every]),
        np.vstack([readings, anything.astype(np.uint64)]),
    )


def _allows(options: Options, calls: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each of these calls allows its two states."""
    blocks, bounds, members, _ = (own.tolist() for own in options)

    def fits(block: int, one: int, other: int) -> bool:
        start, middle, end = bounds[2 * block : 2 * block + 3]
        return one in members[start:middle] and other in members[middle:end]

    return all(
        any(fits(b, one, other) or fits(b, other, one) for b in range(*blocks[call : call + 2]))
        for call, one, other in set(
            zip(calls.tolist(), first.tolist(), second.tolist(), strict=True)
        )
    )
