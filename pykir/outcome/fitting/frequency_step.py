"""The best frequencies at fixed coefficients (an ECME step; Liu and Rubin 1994).

Haplotypes that are seen once drift along a nearly flat likelihood, and would hold up the joint EM
for hundreds of cycles. The EM of the reconstruction follows those few alone, at little cost.
"""

import numpy as np

from pykir.haplotypes import frequency_em
from pykir.haplotypes.diplotypes import COLLAPSED, Diplotypes
from pykir.outcome.design.rows import PersonRows

_PASSES = 100  # over all rows: the work that one such step may do


def best_frequencies(
    rows: PersonRows, frequency: np.ndarray, log_density: np.ndarray, tolerance: float
) -> np.ndarray:
    prior, layout, free = rows.prior, rows.layout, rows.prior.free_haplotypes
    classes = layout.classes
    patterns = classes._replace(offsets=classes.offsets[layout.pattern_classes])
    who, silent = np.flatnonzero(prior.is_free[layout.pattern]), np.flatnonzero(layout.silent)
    listed = np.append(layout.pattern[who], silent)
    passes = _PASSES * (len(log_density) + len(classes.first)) // patterns.sizes[listed].sum()
    if passes < 10:  # each person would need their own copy of too many pairs
        return frequency

    # A person's density becomes part of the factor of each of their pairs.
    pairs, at = patterns.of_patterns(listed)
    end, density = pairs.offsets[len(who)], rows.relative_density(log_density)
    to_row = (layout.person_rows[:-1] - layout.pattern_classes[layout.pattern])[who]
    pairs.factor[:end] *= density[classes.owner[at[:end]] + to_row[pairs.owner[:end]]]
    held = prior.held
    with_collapsed = Diplotypes(np.arange(len(held) + 1), held, 0 * held, np.ones(len(held)))
    people = np.concatenate([layout.weight[who], layout.silent[silent], prior.held_counts[held]])
    number = np.zeros(len(frequency), dtype=int)
    number[free] = 1 + np.arange(len(free))

    collapsed = prior.posterior.frequency[COLLAPSED]
    start = 2 * people.sum() * np.append(collapsed, frequency[free])
    pairs = pairs.joined(with_collapsed).renumbered(number)
    counts = frequency_em.maximise(pairs, people, start, collapsed, tolerance, passes).counts[1:]
    frequency = frequency.copy()
    frequency[free] = counts * (1 - collapsed) / counts.sum()
    return frequency
