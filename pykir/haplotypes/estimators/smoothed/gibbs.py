"""Kernels that sample the copies of rare haplotypes."""

from typing import NamedTuple

import numpy as np

from pykir.core.runtime import inlined_kernel, inner_kernel, kernel

_SWEEPS_PER_OFFER = 2


class Urn(NamedTuple):
    """Haplotype 0 is any that is not sampled: its mass stays as it is."""

    start: np.ndarray  # per person: their pairs are start:stop
    stop: np.ndarray
    ends: np.ndarray  # pair × chromosome → haplotype
    mass: np.ndarray  # likewise: the pseudo-count, or for haplotype 0 the whole mass
    proposal: np.ndarray  # likewise: how often to offer it to a person's fellow carriers
    listing_offsets: np.ndarray  # haplotype h may be had by listing[offsets[h]:offsets[h + 1]]
    listing: np.ndarray
    discount: float


@inlined_kernel
def _mass(urn: Urn, copies: np.ndarray, c: int) -> float:
    one, other = urn.ends[c, 0], urn.ends[c, 1]
    is_same = one == other and one > 0
    first = max(copies[one] - urn.discount, 0.0) + urn.mass[c, 0]
    second = max(copies[other] + is_same - urn.discount, 0.0) + urn.mass[c, 1]
    return first * second * (2 - is_same)


@inlined_kernel
def _count(urn: Urn, copies: np.ndarray, c: int, change: float) -> None:
    copies[urn.ends[c, 0]] += change
    copies[urn.ends[c, 1]] += change
    copies[0] = 0.0


@inlined_kernel
def _has(urn: Urn, c: int, haplotype: int) -> bool:
    return urn.ends[c, 0] == haplotype or urn.ends[c, 1] == haplotype


@inner_kernel
def _place(
    urn: Urn,
    copies: np.ndarray,
    people: np.ndarray,
    wanted: int,
    barred: int,
    pairs: np.ndarray,
    uniform: np.ndarray,
) -> float:
    """Counts these people in turn, each in a pair with the `wanted` haplotype: drawn into `pairs`
    by `uniform`, or as they are if that is empty. Returns the log of their masses, and leaves the
    counts as they were."""
    log_mass, placed = 0.0, 0
    for k, person in enumerate(people):
        total = 0.0
        for c in range(urn.start[person], urn.stop[person]):
            if _has(urn, c, wanted) and not _has(urn, c, barred):
                total += _mass(urn, copies, c)
        log_mass += np.log(total)
        if not total:
            break
        left = uniform[k] * total if len(uniform) else -1.0
        for c in range(urn.start[person], urn.stop[person]):
            if left >= 0 and _has(urn, c, wanted) and not _has(urn, c, barred):
                pairs[k], left = c, left - _mass(urn, copies, c)
        _count(urn, copies, pairs[k], 1.0)
        placed += 1
    for c in pairs[:placed]:
        _count(urn, copies, c, -1.0)
    return log_mass


@kernel
def _move_together(
    urn: Urn,
    copies: np.ndarray,
    pair: np.ndarray,
    old: int,
    is_offered: np.ndarray,
    room: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Offers all carriers of a haplotype one that nobody has, by Metropolis and Hastings. One by
    one they could not leave it, even if no call tells the two apart."""
    size = 0
    for person in urn.listing[urn.listing_offsets[old] : urn.listing_offsets[old + 1]]:
        if _has(urn, pair[person], old):
            room[0, size], room[1, size], size = person, pair[person], size + 1
    if size < 2:
        return
    people, before, after = room[0, :size], room[1, :size], room[2, :size]
    offers, total = range(urn.start[people[0]], urn.stop[people[0]]), 0.0
    for c in offers:
        total += urn.proposal[c, 0] + urn.proposal[c, 1]
    left, new, there, back = rng.random() * total, 0, 0.0, 0.0
    for c in offers:
        for side in range(2):
            new = int(urn.ends[c, side]) if left >= 0 else new
            left -= urn.proposal[c, side]
    if not new or copies[new] or not is_offered[new]:
        return
    for c in offers:
        for side in range(2):
            there += urn.proposal[c, side] * (urn.ends[c, side] == new)
            back += urn.proposal[c, side] * (urn.ends[c, side] == old)
    for c in before:
        _count(urn, copies, c, -1.0)
    uniform = rng.random(size)
    ratio = _place(urn, copies, people, new, old, after, uniform) + np.log(back / there)
    if ratio > -np.inf and np.log(rng.random()) < ratio - _place(
        urn, copies, people, old, new, before, uniform[:0]
    ):
        before = after
    for k in range(size):
        pair[people[k]] = before[k]
        _count(urn, copies, before[k], 1.0)


@kernel
def sampled(
    urn: Urn,
    pair: np.ndarray,
    people: np.ndarray,
    is_offered: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws the `pair` of these people in turn, in place, and sums its probabilities
    (Rao-Blackwell). Carriers move together between the haplotypes that are offered."""
    copies, room = np.zeros(len(is_offered)), np.empty((3, len(pair)), np.int64)
    weight, sums = np.empty(len(urn.ends)), np.zeros(len(urn.ends))
    offered, offers = np.empty(len(is_offered), np.int64), 0
    for haplotype in range(len(is_offered)):
        offered[offers], offers = haplotype, offers + is_offered[haplotype]
    for c in pair:
        _count(urn, copies, c, 1.0)
    for _ in range(sweeps):
        for person in people:
            _count(urn, copies, pair[person], -1.0)
            own, total = range(np.uint64(urn.start[person]), np.uint64(urn.stop[person])), 0.0
            for c in own:
                weight[c] = _mass(urn, copies, c)
                total += weight[c]
            left, scale = rng.random() * total, 1 / total
            for c in own:
                sums[c] += weight[c] * scale
                pair[person] = c if left >= 0 else pair[person]
                left -= weight[c]
            _count(urn, copies, pair[person], 1.0)
        # Haplotypes are picked blindly, so that a move and its reverse are tried equally often.
        for _ in range(-(-offers // _SWEEPS_PER_OFFER)):
            old = offered[int(rng.random() * offers)]
            if copies[old] > 1:
                _move_together(urn, copies, pair, old, is_offered, room, rng)
    return sums
