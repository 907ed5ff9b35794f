"""Expected copies make the few who could share a rare haplotype too sure of each other, so the
copies of such haplotypes are sampled instead."""

from typing import Any

import numpy as np
from scipy import sparse

from pykir.core.progress import track
from pykir.haplotypes.estimators.smoothed import gibbs
from pykir.haplotypes.estimators.smoothed.candidates import Candidates
from pykir.numerics.ragged import draw, normalised, offsets_of, ranges

_WORK, _SWEEPS = 6e7, (100, 6_000)  # pairs × sweeps; the fewest sweeps, and the most
_SURE, _SWEEPS_PER_VISIT = 0.99, 20  # people who are this sure are drawn this much less often


def sampled_masses(
    found: Candidates,
    people: np.ndarray,
    number: np.ndarray,
    pseudo_count: np.ndarray,
    mass: np.ndarray,
    pair_mass: np.ndarray,
    discount: float,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """In place of `pair_mass`. The three before it are pair × chromosome; `number` counts the
    sampled haplotypes from 1, and is 0 for others."""
    is_drawn, owner = number.any(axis=1), found.pairs.owner
    drawn, patterns = np.flatnonzero(is_drawn), np.unique(owner[is_drawn])
    # A pattern's other pairs keep their proportions, and count as one more, its last.
    rest = np.bincount(owner, pair_mass * ~is_drawn)
    order = np.argsort(np.append(owner[drawn], patterns), kind="stable")
    offsets = offsets_of(np.bincount(owner[drawn])[patterns] + 1)

    def with_rest(values: np.ndarray, first: Any, second: Any) -> np.ndarray:
        last = np.empty((len(patterns), 2), dtype=values.dtype)
        last[:, 0], last[:, 1] = first, second
        return np.vstack([values, last])[order]

    number, pseudo_count, mass = number[drawn], pseudo_count[drawn], mass[drawn]
    ends, pattern = (
        with_rest(number, 0, 0),
        np.repeat(np.arange(len(patterns)), people[patterns].astype(int)),
    )
    own_offsets, own = ranges(offsets, pattern)
    person = np.repeat(np.arange(len(pattern)), 2 * np.diff(own_offsets))
    listing = sparse.csr_array((np.ones(len(person)), (ends[own].ravel(), person)))
    urn = gibbs.Urn(
        offsets[pattern],
        offsets[pattern + 1],
        ends,
        with_rest(np.where(number > 0, pseudo_count, mass), rest[patterns], 0.5),
        with_rest((number > 0) * np.sqrt(pseudo_count * mass[:, ::-1]), 0, 0),
        listing.indptr.astype(np.int64),
        listing.indices.astype(np.int64),
        discount,
    )
    start = np.append(
        found.probability[drawn], np.bincount(owner, found.probability * ~is_drawn)[patterns]
    )
    pair = draw(start[order], offsets, pattern, rng.random(len(pattern)))
    sweeps, sums = np.clip(_WORK / (len(own) + 10 * len(pattern)), *_SWEEPS), np.empty(len(order))
    sums[order] = averaged(urn, pair, int(share * sweeps), rng)
    scale = np.ones(len(rest))
    scale[patterns] = sums[len(drawn) :] / rest[patterns].clip(1e-300)
    result = pair_mass * scale[owner]
    result[drawn] = sums[: len(drawn)]
    return result


def averaged(urn: gibbs.Urn, pair: np.ndarray, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Each pair's probability, up to a factor per pattern. The burn-in shows who is unsure."""
    everyone, visits = np.arange(len(pair)), -(-sweeps // _SWEEPS_PER_VISIT)
    anything = np.ones(len(urn.listing_offsets) - 1, dtype=bool)
    offsets, pattern = np.unique(urn.start, return_inverse=True)
    offsets = np.append(offsets, len(urn.ends))
    first = normalised(gibbs.sampled(urn, pair, everyone, anything, visits, rng), offsets)
    is_unsure = np.maximum.reduceat(first, offsets[:-1]) < _SURE
    unsure, theirs = np.flatnonzero(is_unsure[pattern]), ~anything
    theirs[urn.ends[(first > 1 - _SURE) & is_unsure.repeat(np.diff(offsets))]] = True
    sums = np.zeros(len(first))
    for _ in track(range(visits), "Sampling"):
        sums += gibbs.sampled(urn, pair, everyone, anything, 1, rng)
        sums += gibbs.sampled(urn, pair, unsure, theirs, _SWEEPS_PER_VISIT - 1, rng)
    return sums
