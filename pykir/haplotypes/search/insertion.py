"""Kernels that add a locus to candidate diplotypes, and that collapse rare haplotypes."""

import numpy as np

from pykir.core.runtime import inner_kernel, kernel
from pykir.haplotypes.diplotypes import COLLAPSED, Diplotypes
from pykir.haplotypes.states import Options

_NEGLIGIBLE = 1e-6  # a pair with the collapsed haplotype that is less probable is discarded


@kernel
def shares_reading(one: np.ndarray, i: int, other: np.ndarray, j: int) -> bool:
    found = one.shape[1] == 0
    for word in range(one.shape[1]):
        found |= (one[i, word] & other[j, word]) != 0
    return found


@inner_kernel
def _total(frequency: np.ndarray, states: np.ndarray) -> float:
    total = 0.0
    for state in states:
        total += frequency[state]
    return total


@kernel
def extend(
    pairs: Diplotypes,
    probability: np.ndarray,
    readings: np.ndarray,
    parent: np.ndarray,
    call: np.ndarray,
    options: Options,
    frequency: np.ndarray,
    most_pairs: int,
    most_haplotypes: int,
) -> tuple[Diplotypes, np.ndarray, np.ndarray, np.ndarray]:
    """Combine the pairs of each new pattern's parent with what its call allows.

    Returns the pairs, their starting probabilities and readings, and each new haplotype as
    old haplotype × states + state. The collapsed haplotype has no alleles: it is taken to hold
    a state as often as the cohort does.
    """
    blocks, bounds, members, allowed = options
    offsets = np.zeros(len(parent) + 1, dtype=np.int64)
    first, second = np.empty(most_pairs, dtype=np.int32), np.empty(most_pairs, dtype=np.int32)
    factor, start = np.empty(most_pairs), np.empty(most_pairs)
    new_readings = np.empty((most_pairs, readings.shape[1]), dtype=np.uint64)
    bits = int(np.log2(most_haplotypes + 1)) + 2
    slots = np.zeros(1 << bits, dtype=np.int32)
    keys = np.zeros(most_haplotypes + 1, dtype=np.int64)
    found = np.ones(1, dtype=np.int64)

    def number(haplotype: int, state: int) -> int:
        if haplotype == COLLAPSED:
            return COLLAPSED
        key = haplotype * len(frequency) + state
        slot = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))
        while slots[slot] and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            slots[slot], keys[found[0]] = found[0], key
            found[0] += 1
        return slots[slot]

    n = 0
    for p in range(len(parent)):
        begin, end = pairs.offsets[parent[p]], pairs.offsets[parent[p] + 1]
        total = 0.0
        for c in range(begin, end):
            one, other = pairs.first[c], pairs.second[c]
            is_whole = one != COLLAPSED and other != COLLAPSED
            # A little weight everywhere lets the new locus overturn the phase so far.
            weight = probability[c] + (0.01 / (end - begin) if is_whole else 0.0)
            for b in range(blocks[call[p]], blocks[call[p] + 1]):
                if not shares_reading(readings, c, allowed, b):
                    continue
                low, middle, high = bounds[2 * b], bounds[2 * b + 1], bounds[2 * b + 2]
                share, last_one, last_other = 1.0, middle, high
                if one == COLLAPSED:
                    share, last_one = _total(frequency, members[low:middle]), low + 1
                if other == COLLAPSED:
                    share, last_other = share * _total(frequency, members[middle:high]), middle + 1
                for i in range(low, last_one):
                    for j in range(middle, last_other):
                        s, t, ways = members[i], members[j], share
                        if is_whole and one == other:
                            if s > t:
                                continue
                            ways = 1.0 if s == t else 2.0
                        first[n], second[n] = number(one, s), number(other, t)
                        factor[n] = pairs.factor[c] * ways
                        start[n] = weight * ways
                        start[n] *= 1.0 if one == COLLAPSED else frequency[s]
                        start[n] *= 1.0 if other == COLLAPSED else frequency[t]
                        total += start[n]
                        for word in range(readings.shape[1]):
                            new_readings[n, word] = readings[c, word] & allowed[b, word]
                        n += 1
        for c in range(offsets[p], n):
            start[c] /= total
        offsets[p + 1] = n
    extended = Diplotypes(offsets, first[:n], second[:n], factor[:n])
    return extended, start[:n], new_readings[:n], keys[: found[0]]


@kernel
def collapse(
    pairs: Diplotypes, counts: np.ndarray, readings: np.ndarray, number: np.ndarray, unordered: bool
) -> tuple[Diplotypes, np.ndarray, np.ndarray, np.ndarray]:
    """Renumber haplotypes, merging the pairs that become equal without changing likelihoods.

    Returns the pairs, their probabilities and readings, and each pattern's discarded probability.
    Factors are for a collapsed haplotype of count 1.
    """
    offsets = np.zeros_like(pairs.offsets)
    first, second = np.empty_like(pairs.first), np.empty_like(pairs.second)
    factor, probability = np.empty_like(pairs.factor), np.empty_like(pairs.factor)
    new_readings = np.empty_like(readings)
    discarded = np.zeros(len(offsets) - 1)
    last = 0
    for new in number:
        last = max(last, new)
    merged_at = np.full((last + 1, 2), -1)  # by the partner, and the side it is on
    n = 0
    for p in range(len(discarded)):
        total = 0.0
        for c in range(pairs.offsets[p], pairs.offsets[p + 1]):
            total += pairs.factor[c] * counts[pairs.first[c]] * counts[pairs.second[c]]
        for c in range(pairs.offsets[p], pairs.offsets[p + 1]):
            old_one, old_other = pairs.first[c], pairs.second[c]
            one, other, ways = number[old_one], number[old_other], pairs.factor[c]
            share = ways * counts[old_one] * counts[old_other] / total
            if one == COLLAPSED or other == COLLAPSED:
                if share < _NEGLIGIBLE:
                    discarded[p] += share
                    continue
                ways *= counts[old_one] if one == COLLAPSED else 1.0
                ways *= counts[old_other] if other == COLLAPSED else 1.0
                partner, side = one + other, int(one == COLLAPSED and not unordered)
                at = merged_at[partner, side]
                if at >= offsets[p]:
                    factor[at] += ways
                    probability[at] += share
                    for word in range(readings.shape[1]):
                        new_readings[at, word] |= readings[c, word]
                    continue
                merged_at[partner, side] = n
            first[n], second[n], factor[n], probability[n] = one, other, ways, share
            for word in range(readings.shape[1]):
                new_readings[n, word] = readings[c, word]
            n += 1
        for c in range(offsets[p], n):
            probability[c] /= 1 - discarded[p]
        offsets[p + 1] = n
    kept = Diplotypes(offsets, first[:n], second[:n], factor[:n])
    return kept, probability[:n], new_readings[:n], discarded
