"""The probability that a copy which a typing tool left unresolved is a new allele.

A new allele arises from a known one whatever else its haplotype holds, so the urn counts it as its
parent. No call tells it from a known allele that the tool merely failed on.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import compress, permutations, product

import numpy as np

from pykir.calls.alleles import coarser_names
from pykir.calls.genotypes import UNKNOWN, Call, Copy, LocusCalls, gene_of
from pykir.calls.grammar import is_unknown
from pykir.haplotypes.diplotypes import expected_counts
from pykir.haplotypes.estimate import Estimate
from pykir.haplotypes.estimators.smoothed.particles import resample
from pykir.haplotypes.posterior import Posterior
from pykir.haplotypes.search.phasing import numbered
from pykir.haplotypes.states import Locus, State
from pykir.numerics.ragged import distinct_rows, offsets_of, ranges
from pykir.region.genes import within

NEW = "*new"
NEW_SHARE = 0.5  # of unresolved copies: the mean of a flat prior, which the calls cannot move
_MOST_PAIRS = 1_000  # per person; a sample stands in for the improbable ones

Variants = Callable[[int, int], np.ndarray]
"""From a person's two states to rows of the states that they may be, and the probability."""


def with_new_alleles(fit: Estimate, by_locus: list[LocusCalls]) -> Estimate:
    """`by_locus` has the calls at the fit's loci, in its order."""
    e, open_loci = fit.posterior, defaultdict[int, list[tuple[int, Variants]]](list)
    somebody = np.empty(len(e.people), dtype=int)
    somebody[e.pattern] = np.arange(len(e.pattern))
    numbers = [{state: i for i, state in enumerate(x.states)} for x in fit.locus_states]
    for k, (locus, calls) in enumerate(zip(fit.locus_states, by_locus, strict=True)):
        for i, call in enumerate(calls.calls):
            if any(genotype.is_unresolved for genotype in call):
                variants = cache(partial(_variants, call, locus, numbers[k]))
                for pattern in np.flatnonzero(calls.index[somebody] == i).tolist():
                    open_loci[pattern].append((k + 1, variants))
    if not open_loci:
        return fit
    posterior = _with_variants(e, open_loci)
    loci = [replace(x, states=list(own)) for x, own in zip(fit.locus_states, numbers, strict=True)]
    return replace(fit, locus_states=loci, posterior=posterior)


def _with_variants(e: Posterior, open_loci: dict[int, list[tuple[int, Variants]]]) -> Posterior:
    ends, patterns = np.column_stack([e.pairs.first, e.pairs.second]), sorted(open_loci)
    rows_of, weights, discarded = [], [], e.discarded.copy()
    for pattern in patterns:
        span = slice(*e.pairs.offsets[pattern : pattern + 2])
        rows, weight, own = e.haplotypes[ends[span]], e.probability[span], e.probability[span]
        for column, variants in open_loci[pattern]:
            rows, weight, own = _varied(rows, weight, own, column, variants)
        discarded[pattern] = max(1 - own.sum() * (1 - discarded[pattern]), 0)
        rows_of.append(rows)
        weights.append(weight)
    table, varied, which = numbered(e.haplotypes, tuple(rows_of))
    place = np.arange(len(e.people))
    place[patterns] = len(place) + np.arange(len(patterns))
    pairs, at = e.pairs.joined(varied).of_patterns(place)
    probability = np.append(e.probability, np.bincount(which, np.concatenate(weights)))[at]
    frequency = expected_counts(pairs, probability, e.people, len(table)) / (2 * len(e.pattern))
    if not e.in_em.any():  # a panel's frequencies stay as they are
        frequency[: len(e.frequency)] = e.frequency
    pairs, used = pairs.keeping(probability >= 0, len(table))
    return replace(
        e,
        haplotypes=table[used],
        frequency=frequency[used],
        pseudo_counts=np.append(e.pseudo_counts, np.ones(len(table) - len(e.frequency)))[used],
        pairs=pairs,
        probability=probability,
        discarded=discarded,
    )


def _varied(
    rows: np.ndarray, weight: np.ndarray, own: np.ndarray, column: int, variants: Variants
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One pattern's pairs (pair × chromosome × column), their probabilities, and the part of each
    that stands for no other pair."""
    states, index = distinct_rows(rows[:, :, column])
    each = [variants(one, other) for one, other in states.tolist()]
    offsets, at = ranges(offsets_of(np.array(list(map(len, each)))), index)
    source, drawn = np.repeat(np.arange(len(rows)), np.diff(offsets)), np.concatenate(each)[at]
    rows = rows[source]
    rows[:, :, column] = drawn[:, :2]
    rows, same = distinct_rows(rows.reshape(len(rows), -1))
    weight, own = (np.bincount(same, part[source] * drawn[:, 2]) for part in (weight, own))
    if len(rows) > _MOST_PAIRS:
        kept, weight = resample(weight, _MOST_PAIRS, 0.0)
        rows, own = rows[kept], own[kept]
    return rows.reshape(len(rows), 2, -1), weight / weight.sum(), own


def _variants(
    call: Call, locus: Locus, numbers: dict[State, int], one: int, other: int
) -> np.ndarray:
    """States that are not among the `numbers` are added."""
    alleles, cut = locus.states[one] + locus.states[other], len(locus.states[one])
    readings, found = (
        set(_unresolved_among(call, alleles)),
        defaultdict[tuple[int, int], float](float),
    )
    for unresolved in sorted(readings):
        for is_new in product((False, True), repeat=len(unresolved)):
            changed = list(alleles)
            for i in compress(unresolved, is_new):
                changed[i] = gene_of(alleles[i]) + NEW
            first, second = (
                numbers.setdefault(tuple(sorted(side)), len(numbers))
                for side in (changed[:cut], changed[cut:])
            )
            share = math.prod(NEW_SHARE if own else 1 - NEW_SHARE for own in is_new)
            found[first, second] += share / len(readings)
    return np.array([(*states, share) for states, share in found.items()] or [(one, other, 1.0)])


def _unresolved_among(call: Call, alleles: State) -> Iterator[tuple[int, ...]]:
    """For each way to read the call as these alleles: which of them the tool did not resolve.
    A gene of which no allele is known has no new one."""
    for genotype in call:
        copies = genotype.every_copy
        for places in permutations(range(len(alleles)), len(copies)):
            matched = list(zip(copies, places, strict=True))
            if (genotype.more or len(copies) == len(alleles)) and all(
                _allows(copy, alleles[i]) for copy, i in matched
            ):
                open_places = (
                    i for copy, i in matched if genotype.is_unresolved and is_unknown(copy)
                )
                yield tuple(sorted(i for i in open_places if not alleles[i].endswith(UNKNOWN)))


@lru_cache(4_096)
def _allows(copy: Copy, allele: str) -> bool:
    genes = [gene_of(name) for name in copy if name.endswith(UNKNOWN)]
    is_named = any(name in copy for name in (allele, *coarser_names(allele)))
    return is_named or any(within(gene_of(allele), gene) for gene in genes)
