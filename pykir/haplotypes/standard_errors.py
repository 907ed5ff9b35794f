"""Standard errors of haplotype frequencies, from the observed information (Louis 1982)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from pykir.core.progress import working
from pykir.core.runtime import kernel, single_threaded
from pykir.haplotypes.diplotypes import COLLAPSED, Diplotypes, expected_counts, pattern_copies
from pykir.numerics.linear_algebra import invert
from pykir.numerics.missing_information import MissingInformation
from pykir.numerics.ragged import offsets_of

BOUNDARY = 0.05
"""A haplotype with fewer expected copies is on its way to zero, and counts as known."""
_LARGEST_BLOCK = 400
_FLAT = 1e-5
_Z = 1.959963984540054


def commonest(counts: np.ndarray, most: int, least: float) -> sparse.csr_array:
    """Haplotype × rank → 0 or 1, for up to `most` haplotypes with `least` copies or more."""
    at = 1 + np.argsort(-counts[1:], kind="stable")[:most]  # the first is the collapsed one
    at = at[counts[at] >= least]
    return sparse.csr_array((np.ones(len(at)), (at, np.arange(len(at)))), (len(counts), len(at)))


def ranks(basis: sparse.csr_array) -> np.ndarray:
    """Each haplotype's column in the result of `commonest`, or -1."""
    return (basis @ np.arange(1, basis.shape[1] + 1)).astype(int) - 1


def pair_copies(pairs: Diplotypes, at: np.ndarray, number: np.ndarray) -> sparse.csr_array:
    """Pair × haplotype → copies, for the pairs `at` and the haplotypes whose number is not -1."""
    ends = np.column_stack([number[pairs.first[at]], number[pairs.second[at]]])
    known = ends >= 0
    offsets, shape = offsets_of(known.sum(axis=1)), (len(ends), number.max(initial=-1) + 1)
    return sparse.csr_array((np.ones(offsets[-1]), ends[known], offsets), shape)


def count_covariance(
    pairs: Diplotypes, probability: np.ndarray, people: np.ndarray, number: np.ndarray
) -> sparse.csr_array:
    """The missing information on the numbered haplotypes' log frequencies."""
    missing = MissingInformation(probability, pairs.offsets, people, 1e-7)
    copies = pair_copies(pairs, missing.rows, number)
    return missing.between(copies, copies)


@working("Finding standard errors")
@single_threaded()
def count_variances(
    pairs: Diplotypes, probability: np.ndarray, people: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Expected counts and their variances as Poisson counts; NaN where the data cannot tell.
    `prior` is the estimator's own information on each, in copies."""
    counts = expected_counts(pairs, probability, people, len(prior))
    free = counts >= prior.clip(BOUNDARY, 0.5)
    free[COLLAPSED] = False
    variance = counts.copy()
    if free.any():
        number = np.where(free, np.cumsum(free) - 1, -1)
        lost = count_covariance(pairs, probability, people, number).tocoo()
        scale = (counts + prior)[free] ** -0.5
        lost.data *= scale[lost.row] * scale[lost.col]
        variance[free] *= inflation(lost)
    return counts, np.maximum(variance, _least_variance(pairs, probability, people, counts))


def log_information(
    pairs: Diplotypes,
    probability: np.ndarray,
    people: np.ndarray,
    counts: np.ndarray,
    variance: np.ndarray,
) -> np.ndarray:
    """On each log frequency, such that independent errors give each count its variance. What
    ambiguity adds to that is an error in a haplotype's share among those that it is confused
    with."""
    copies, counts = pattern_copies(pairs, probability, len(counts)), counts.clip(1e-100)
    share = (people @ (copies * copies.minimum(1)) / counts).clip(max=0.9)
    return np.nan_to_num(counts / (1 + (variance / counts - 1).clip(0) / (1 - share)))


def with_intervals(table: pd.DataFrame, chromosomes: Any) -> pd.DataFrame:
    """Adds `ci_low` and `ci_high` to `frequency` and `se`: Wilson's 95% interval, for as many
    chromosomes as would give that error without ambiguity."""
    frequency, se = table["frequency"].to_numpy(), table["se"].to_numpy()
    spread = frequency * (1 - frequency)
    pull = _Z**2 * np.clip(se**2 / spread.clip(1e-300), 1 / chromosomes, 1e12)
    centre = (frequency + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * spread.clip(0) + pull**2 / 4) / (1 + pull)
    return table.assign(
        ci_low=(centre - margin).clip(0, frequency), ci_high=np.maximum(centre + margin, frequency)
    )


def _least_variance(
    pairs: Diplotypes, probability: np.ndarray, people: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """From the sum of squared scores. It stays finite at zero, where a haplotype that many people
    might have is much less surely absent than its count suggests."""
    share = pattern_copies(pairs, probability, len(counts))
    share.data /= counts[share.indices].clip(1e-100)
    information = people @ (share * share)
    return np.divide(1, information, out=np.zeros(len(counts)), where=counts > 1e-100)


def inflation(lost: sparse.coo_array, largest_block: int = _LARGEST_BLOCK) -> np.ndarray:
    """The diagonal of (I − lost)⁻¹.

    Haplotypes that are confounded form blocks, which are inverted exactly. If a block would be too
    large, its weakest links are cut and enter to second order only.
    """
    size = lost.shape[0]
    kept = 1 - lost.diagonal()
    off = lost.row != lost.col
    row, col, value = lost.row[off], lost.col[off], lost.data[off]
    own = np.maximum(np.abs(kept), _FLAT)
    strength = np.abs(value) / np.sqrt(own[row] * own[col])
    cut = 0.0
    while True:
        strong = (strength >= cut) & (row < col)
        links = sparse.coo_array((strength[strong], (row[strong], col[strong])), (size, size))
        blocks, block = connected_components(links, directed=False)
        if np.bincount(block).max() <= largest_block * (5 if cut == 0 or cut > 0.3 else 1):
            break
        cut = max(2 * cut, 0.02)
    inside = block[row] == block[col]
    order = np.argsort(block, kind="stable")
    starts = np.searchsorted(block[order], np.arange(blocks + 1))
    entries = sparse.csr_array((-value[inside], (row[inside], col[inside])), (size, size))
    result, failed = _invert_small_blocks(
        entries.indptr, entries.indices, entries.data, kept, order, starts
    )
    for b in np.flatnonzero(failed):
        members = order[starts[b] : starts[b + 1]]
        result[members] = _inverse_diagonal(entries[members][:, members].toarray(), kept[members])
    finite = np.nan_to_num(result)
    weak = np.bincount(row[~inside], value[~inside] ** 2 * finite[col[~inside]], size)
    return result + weak / own**2


def _inverse_diagonal(block: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """NaN for the haplotypes along which the likelihood is flat."""
    np.fill_diagonal(block, diagonal)
    values, vectors = linalg.eigh(block, check_finite=False, driver="evd")
    flat = values < _FLAT
    result = vectors[:, ~flat] ** 2 @ (1 / values[~flat])
    return np.where((vectors[:, flat] ** 2).sum(axis=1) > 1e-3, np.nan, result)


@kernel
def _invert_small_blocks(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    diagonal: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Also tells which blocks were too large for that, or near singular."""
    result = np.full(len(order), np.nan)
    failed = np.zeros(len(starts) - 1, dtype=np.bool_)
    position = np.empty_like(order)
    for b in range(len(failed)):
        members = order[starts[b] : starts[b + 1]]
        size = len(members)
        failed[b] = size > 200
        if failed[b]:
            continue
        for i in range(size):
            position[members[i]] = i
        matrix = np.zeros((size, size))
        for i in range(size):
            matrix[i, i] = diagonal[members[i]]
            for e in range(offsets[members[i]], offsets[members[i] + 1]):
                matrix[i, position[columns[e]]] = values[e]
        failed[b] = not invert(matrix, 100 * _FLAT)
        for i in range(size):
            result[members[i]] = matrix[i, i]
    return result, failed
