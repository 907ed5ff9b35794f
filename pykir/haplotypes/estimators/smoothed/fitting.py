"""The order of work in a smoothed fit: find the diplotypes, estimate the prior, then infer."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pykir.haplotypes.cohort import GROUP, Cohort
from pykir.haplotypes.diplotypes import expected_counts
from pykir.haplotypes.estimators.smoothed import urn
from pykir.haplotypes.estimators.smoothed.base_measure import BaseMeasure, as_one_pattern
from pykir.haplotypes.estimators.smoothed.candidates import Candidates, every_pair, split_by_size
from pykir.haplotypes.estimators.smoothed.finding import found_by_search, widths_for
from pykir.haplotypes.estimators.smoothed.inference import Inference
from pykir.haplotypes.estimators.smoothed.known_haplotypes import Known
from pykir.haplotypes.estimators.smoothed.particles import Own
from pykir.haplotypes.posterior import Posterior
from pykir.numerics.ragged import distinct_rows

_RESCORING = 1_500_000  # haplotypes × loci, in the rounds that can be done without
_SHORT_CONTEXT = 2  # loci
FINEST = 3e-4  # the least probability that a sampled pair stands for


def fitted(cohort: Cohort, base: BaseMeasure, settings: dict[str, Any]) -> Posterior:
    enumerated, rest = split_by_size(cohort)
    order, widths = np.append(enumerated, rest), widths_for(cohort, rest)
    people, tol, fit = cohort.people[order], settings["tol"], None

    def over(found: Candidates) -> Inference:
        return Inference(found, people[: len(found.pairs.sizes)], base)

    if len(enumerated):
        fit = over(every_pair(cohort, enumerated, screens=True))
        fit.start()
        fit.settle(tol, 4)
    # The plainest people first, so that they guide the search for the others.
    while fit is None or len(fit.people) < len(order):
        done = len(fit.people) if fit else 0
        known = (
            fit.refine(1, tol).known() if fit else Known(cohort.calls[:0], np.zeros(0), np.zeros(0))
        )
        batch = slice(done - len(enumerated), max(2 * done, done + 8) - len(enumerated))
        found = found_by_search(cohort, base, known, rest[batch], widths[batch] // 3, 5e-3)
        fit = over(fit.found.joined(found) if fit else found)
    for own, least in [(widths // 2, 2e-3), (widths, FINEST)] if len(rest) else []:
        fit.refine(1 + _rounds(fit, 2), tol)
        fit = over(_searched_again(cohort, fit, rest, own, least))
    return completed(fit, layout_of(cohort, base, order), settings)


def completed(fit: Inference, layout: dict[str, Any], settings: dict[str, Any]) -> Posterior:
    """The prior is estimated in a fixed number of rounds, and then held."""
    tol, most = settings["tol"], settings["max_iterations"]
    fit.refine(1 + _rounds(fit, 3), tol, min(most, 20))
    rng, rounds = np.random.default_rng(settings["seed"]), _rounds(fit, 2)
    # Haplotypes that share a long segment would make each other sure of an ambiguous allele in it.
    # So those that the whole model counts are inferred from short contexts alone.
    for _ in range(rounds):
        fit.rescore(False, fit.base.shortened(_SHORT_CONTEXT))
        fit.settle(tol, min(most, 10))
    if rounds:
        fit.sample(0.2, rng)
        fit.rescore(tunes=False)
    converged, sweeps = fit.settle(tol, most)
    fit.sample(1.0, rng)
    known = fit.known()
    others = known.copies.sum() - 2 + known.concentration
    log_likelihood = fit.people @ log_likelihoods(fit.found, fit.pair_masses(), others)
    found = as_posterior(fit.found, fit.base, layout, log_likelihood, fit.prior_information())
    return replace(found, converged=converged, iterations=sweeps)


def _rounds(fit: Inference, most: int) -> int:
    """Of renewing the prior. Much data settle it sooner, and make it matter less."""
    return min(
        most, _RESCORING // (len(fit.carriers) * len(fit.base.columns) + 30 * len(fit.people))
    )


def _searched_again(
    cohort: Cohort, fit: Inference, patterns: np.ndarray, widths: np.ndarray, least: float
) -> Candidates:
    """The fit's last patterns, each by a model of everybody else."""
    known, first = fit.known(), len(fit.people) - len(patterns)
    own = Own(fit.own.offsets[first:], fit.own.haplotype, fit.expected, fit.left_out(known))
    found = found_by_search(cohort, fit.base, known, patterns, widths, least, own)
    return fit.found.of_patterns(np.arange(first)).joined(found) if first else found


def phased(cohort: Cohort, base: BaseMeasure, known: Known, information: np.ndarray) -> Posterior:
    """Against what is known alone: these people do not inform each other."""
    enumerated, rest = split_by_size(cohort)
    order, parts = (
        np.append(enumerated, rest),
        [every_pair(cohort, enumerated)] if len(enumerated) else [],
    )
    if len(rest):
        parts.append(found_by_search(cohort, base, known, rest, widths_for(cohort, rest), FINEST))
    found = reduce(Candidates.joined, parts)
    table, index = distinct_rows(np.concatenate([found.haplotypes, known.haplotypes]))
    ours, theirs = np.split(index, [len(found.haplotypes)])
    copies, presence, information = (
        np.bincount(theirs, own, len(table)) for own in (known.copies, known.presence, information)
    )
    both = Known(table, copies, presence)
    entries = as_one_pattern(ours, both.weights[ours])
    pseudo_count = known.novelty * base.probabilities(table, both.weights, *entries)
    mass = copies[ours] * both.kept_share(ours, copies[ours]) + pseudo_count
    ends = np.column_stack([found.pairs.first, found.pairs.second]).astype(np.uint32)
    masses = urn.pair_masses(ends, mass, known.discount)
    log_likelihood = cohort.people[order] @ log_likelihoods(
        found, masses, copies.sum() + known.concentration
    )
    layout = layout_of(cohort, base, order) | {"in_em": np.zeros(len(order), dtype=bool)}
    information = information[ours] + pseudo_count * (copies[ours] == 0)
    result = as_posterior(found.with_masses(masses), base, layout, log_likelihood, information)
    return replace(result, frequency=mass / copies.sum())


def log_likelihoods(found: Candidates, masses: np.ndarray, urn_size: float) -> np.ndarray:
    totals = np.add.reduceat(masses, found.pairs.offsets[:-1]) / (1 - found.discarded)
    return np.log(totals / (urn_size * (urn_size + 1)))


def layout_of(cohort: Cohort, base: BaseMeasure, order: np.ndarray) -> dict[str, Any]:
    """The fields of a posterior that has the cohort's patterns in this order."""
    return {
        "pattern": np.argsort(order)[cohort.pattern],
        "group": cohort.calls[order, GROUP],
        "in_em": np.ones(len(order), dtype=bool),
        "order": [cohort.loci[column - 1].name for column in base.columns if column != GROUP],
    }


def as_posterior(
    found: Candidates,
    base: BaseMeasure,
    layout: dict[str, Any],
    log_likelihood: float,
    pseudo_counts: np.ndarray,
) -> Posterior:
    people = np.bincount(layout["pattern"]).astype(float)
    copies = expected_counts(found.pairs, found.probability, people, len(found.haplotypes))
    if base.columns[0] == GROUP:  # a person's group is given, and so no part of the likelihood
        log_likelihood -= 2 * people @ np.log(base.model.given_content[layout["group"]])
    return Posterior(
        haplotypes=found.haplotypes,
        frequency=copies / copies.sum(),
        pseudo_counts=pseudo_counts,
        pairs=found.pairs,
        probability=found.probability,
        discarded=found.discarded,
        log_likelihood=float(log_likelihood),
        converged=True,
        iterations=0,
        constants=base.constants,
        **layout,
    )
