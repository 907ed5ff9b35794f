"""The reconstruction that has seen the outcome."""

from dataclasses import replace

import numpy as np

from pykir.haplotypes.diplotypes import COLLAPSED
from pykir.haplotypes.posterior import Posterior
from pykir.numerics.ragged import grouped
from pykir.outcome.fitting.joint_em import JointFit


def informed(fit: JointFit) -> Posterior:
    """Each person with an outcome becomes a pattern."""
    rows, found, frequency = fit.model.rows, fit.expectation, fit.parameters.frequency
    prior, e = rows.prior, rows.prior.posterior
    class_of_pair = rows.layout.classes.owner
    pattern_of_class = rows.pattern_of_class
    totals = np.bincount(pattern_of_class, found.class_prior)[pattern_of_class]
    share = fit.within_class
    updated = e.probability.copy()  # at the new frequencies, without an outcome
    updated[rows.pair] = (
        share * (found.class_prior / totals * prior.share[pattern_of_class])[class_of_pair]
    )

    source = e.pattern.copy()
    source[prior.people] = len(prior.share) + np.arange(len(prior.people))
    example, pattern = grouped(source)
    used = source[example]
    origin = np.append(np.arange(len(prior.share)), prior.pattern)[used]
    pairs, at = e.pairs.of_patterns(origin)
    probability = updated[at]
    position = np.full(len(updated), -1)
    position[rows.pair] = np.arange(len(rows.pair))
    person = (used - len(prior.share))[pairs.owner]
    own = np.flatnonzero((person >= 0) & (position[at] >= 0))
    listed, person = position[at[own]], person[own]
    to_row = rows.layout.person_rows[person] - rows.layout.pattern_classes[prior.pattern[person]]
    weights = rows.levels(found.weights)[-1].weights
    probability[own] = share[listed] * weights[class_of_pair[listed] + to_row]

    frequency = frequency.copy()
    frequency[COLLAPSED] = e.frequency[COLLAPSED]
    return replace(
        e,
        frequency=frequency,
        pairs=pairs,
        probability=probability,
        pattern=pattern,
        group=e.group[origin],
        in_em=e.in_em[origin],
        discarded=e.discarded[origin],
        log_likelihood=fit.log_likelihood,
        converged=fit.converged and e.converged,
        iterations=3 * len(fit.objectives),
    )


def frequency_shift(
    before: Posterior, after: Posterior
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The haplotypes' states, commonest first; and their frequencies over all groups in each."""
    example, row = grouped(*before.haplotypes.T[1:])
    both = np.array([np.bincount(row, own.counts) for own in (before, after)])
    both /= 2 * len(before.pattern)
    order = np.argsort(-both[0], kind="stable")
    order = order[both.any(axis=0)[order]]
    return before.haplotypes[example[order], 1:], both[0, order], both[1, order]
