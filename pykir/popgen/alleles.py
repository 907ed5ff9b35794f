"""Allele frequencies and their information, from a reconstruction."""

import numpy as np
import pandas as pd
from scipy import sparse

from pykir.core.runtime import single_threaded, track
from pykir.haplotypes.labels import ABSENT
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.haplotypes.standard_errors import with_intervals
from pykir.numerics.ragged import distinct_rows
from pykir.popgen.uncertainty import NO_CLASS, CountUncertainty


@single_threaded()
def allele_frequencies(fit: Reconstruction) -> pd.DataFrame:
    """Allele frequencies, and how much ambiguity has cost each.

    Args:
        fit: From `reconstruct`.

    Returns:
        Per allele, and for NEG: copies per chromosome with their `se` and 95% interval (`ci_low`,
        `ci_high`), the share of `carriers`, `information_r2` (observed over complete-data
        information), and `effective_n`.

    Examples:
        >>> fit = pykir.reconstruct(pykir.read_calls(pykir.simulate(n=100).calls))
        >>> least_known = pykir.allele_frequencies(fit).nsmallest(3, "information_r2")
    """
    uncertainty = CountUncertainty(fit)
    columns = track(range(len(fit.loci)), "Counting alleles")
    tables = [_alleles_at(fit, k, uncertainty) for k in columns]
    return pd.concat(tables, ignore_index=True)


def _alleles_at(fit: Reconstruction, column: int, uncertainty: CountUncertainty) -> pd.DataFrame:
    e, locus, people = fit.posterior, fit.locus_states[column], len(fit.ids)
    names = [*locus.alleles, ABSENT]
    position = {name: i for i, name in enumerate(names)}
    # State × copy → allele. The last row, the collapsed haplotype's, stays empty.
    alleles = np.full((len(locus.states) + 1, max(1, *map(len, locus.states))), NO_CLASS)
    for s, own in enumerate(locus.states):
        alleles[s, : len(own) or 1] = [position[a] for a in own or [ABSENT]]
    at = np.nonzero(alleles != NO_CLASS)
    held = sparse.csr_array((np.ones(len(at[0])), (at[0], alleles[at])), (len(alleles), len(names)))
    state = e.haplotypes[:, column + 1] % len(alleles)
    rows, index = distinct_rows(np.column_stack([state[e.pairs.first], state[e.pairs.second]]))
    weight = np.bincount(index, e.probability * e.people.repeat(e.pairs.sizes))
    one, other = held[rows[:, 0]], held[rows[:, 1]]

    frequency = weight @ (one + other) / (2 * people)
    complete = weight @ (one * one + other * other) - 2 * people * frequency**2
    lost, added = uncertainty.variances(alleles[state], len(names))
    r2 = (1 - lost / np.where(complete > 1e-9, complete, np.nan)).clip(0, 1)
    se = np.where(r2 <= 0.01, np.nan, np.sqrt(complete.clip(0) + added) / (2 * people))
    table = {
        "locus": locus.name,
        "allele": names,
        "frequency": frequency,
        "se": se,
        **_interval(frequency, se, complete / (2 * people), 2 * people),
        "carriers": weight @ (one + other > 0) / people,
        "information_r2": r2,
        "effective_n": r2 * people,
    }
    return pd.DataFrame(table)[frequency > 0].sort_values(
        "frequency", ascending=False, kind="stable"
    )


def _interval(
    mean: np.ndarray, se: np.ndarray, variance: np.ndarray, chromosomes: int
) -> dict[str, np.ndarray]:
    """Copies with this mean and variance on a chromosome are taken to be `most` or none, so that
    Wilson's interval applies. `most` is 1 unless the allele is duplicated."""
    most = np.maximum(mean + variance / mean.clip(1e-300), 1)
    table = with_intervals(pd.DataFrame({"frequency": mean / most, "se": se / most}), chromosomes)
    return {
        "ci_low": np.minimum(table["ci_low"].to_numpy() * most, mean),
        "ci_high": np.maximum(table["ci_high"].to_numpy() * most, mean),
    }
