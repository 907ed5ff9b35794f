"""A score test of Hardy-Weinberg equilibrium that takes the calls as ambiguous as they are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from pykir.calls.genotypes import Genotypes, is_untyped
from pykir.core.errors import InputError, silenced, warn
from pykir.core.progress import track
from pykir.haplotypes.diplotypes import COLLAPSED, pattern_copies
from pykir.haplotypes.reconstruct import reconstruct

_MOST_ADJUSTED = 200  # haplotypes; rarer ones hardly move the expected homozygosity


def hardy_weinberg(calls: Genotypes) -> pd.DataFrame:
    """Test the equilibrium that reconstruction assumes, allowing for ambiguous calls.

    The score is each person's probability of two equal chromosomes, given their call, less its
    expectation. What the estimated frequencies can absorb is projected out.

    Args:
        calls: From `read_calls`.

    Returns:
        Per locus: `z`, positive where more people than expected have two equal chromosomes; and
        `p_value`, NaN where the frequencies absorb everything.

    Examples:
        >>> table = pykir.hardy_weinberg(pykir.read_calls(pykir.simulate(n=100).calls))
        >>> suspect = table[table["p_value"] < 0.01]
    """
    if not isinstance(calls, Genotypes):
        raise InputError("hardy_weinberg takes the result of read_calls.")
    rows = []
    for locus in track(calls.by_locus, "Testing loci"):
        typed = ~locus.people_where(is_untyped)
        z = _score(replace(calls, by_locus=[locus]).subset(typed)) if typed.sum() > 2 else np.nan
        rows.append({"locus": locus.name, "people": int(typed.sum()), "z": z})
    table = pd.DataFrame(rows)
    return table.assign(p_value=2 * scipy.special.ndtr(-table["z"].abs()))


def _score(calls: Genotypes) -> float:
    with silenced():
        e = reconstruct(calls, "mle", tol=1e-7).posterior
    warn([] if e.converged else [f"The frequencies of {calls.loci[0]} did NOT converge."])
    frequency = e.counts / e.counts.sum()
    is_equal = (e.pairs.first == e.pairs.second) & (e.pairs.first != COLLAPSED)
    score = e.per_pattern(is_equal) - frequency[1:] @ frequency[1:]
    free = np.argsort(-e.counts, kind="stable")[:_MOST_ADJUSTED]
    free, root = free[e.counts[free] > 0.05], np.sqrt(e.people)
    copies = pattern_copies(e.pairs, e.probability, len(frequency))[:, free].toarray()
    nuisance = (copies - 2 * frequency[free]) * root[:, None]
    fitted, _, rank, _ = np.linalg.lstsq(nuisance, score * root, rcond=1e-5)
    left = score * root - nuisance @ fitted
    if left @ left < 1e-4 * max(e.people @ score**2, 1) or rank >= len(calls) - 1:
        return np.nan
    return float(left @ root / np.sqrt(left @ left * len(calls) / (len(calls) - rank)))
