"""The kernel that scores every choice of one leaf at once, by counting bits.

It rounds the residuals to 7 bits and ignores weights and covariates in the variance, so it only
suggests leaves: the chain scores each suggestion in full.
"""

from typing import NamedTuple

import numpy as np

from pykir.core.runtime import inner_kernel
from pykir.logic.data.bits import count_both, popcount
from pykir.logic.search.chain import (
    LEAST_SQUARES,
    MISCLASSIFICATION,
    TRIAL,
    Chain,
    Quadratic,
    explained,
)
from pykir.logic.search.tokens import evaluate
from pykir.numerics.linear_algebra import invert

PLANES = 7  # of a level, in two's complement
# Added before rounding down. Else people with one residual would all have the same error.
DITHER = (np.arange(64) * 39 % 64 + 0.5) / 64


class Scratch(NamedTuple):
    """It serves one quadratic score: the residuals are kept while the other trees stay."""

    gain: np.ndarray  # per leaf, in deviance
    residual: np.ndarray  # word × unit
    levels: np.ndarray  # a word's residuals, rounded, in bytes
    octets: np.ndarray  # the same memory, in words
    masks: np.ndarray  # everyone, those of each other tree, then the bit planes of the levels
    sides: np.ndarray  # for whom the tree holds anyway, and whom the leaf decides
    counts: np.ndarray  # mask × leaf, with one sum of levels for the planes
    inverse: np.ndarray  # of the cross-counts of a constant and the other trees
    state: np.ndarray  # the sum of squares that the other trees explain, and the size of a level


def new_scratch(quadratic: Quadratic, trees: int) -> Scratch:
    words, levels = len(quadratic.active), np.zeros(64, dtype=np.int8)
    return Scratch(
        np.zeros(2 * len(quadratic.bits) - 2),
        np.zeros((words, 64)),
        levels,
        levels.view(np.uint64),
        np.zeros((1 + trees + PLANES, words), dtype=np.uint64),
        np.zeros((2, words), dtype=np.uint64),
        np.zeros((trees + 2, 2 * len(quadratic.bits) + 2)),
        np.zeros((trees + 1, trees + 1)),
        np.zeros(2),
    )


@inner_kernel
def _residuals(quadratic: Quadratic, chain: Chain, residual: np.ndarray) -> float:
    """Weighted, of the model that `explained` factored last. Returns the largest, of which a
    unit's counts by about the root of its people."""
    factor, trees, rows = chain.factor, chain.length.shape[1], quadratic.rows
    for a in range(trees - 1, -1, -1):
        for b in range(a + 1, trees):
            factor[trees, a] -= factor[b, a] * factor[trees, b]
        factor[trees, a] /= factor[a, a]
    largest, grain = 0.0, 2.0**-40 * max(np.sqrt(quadratic.weight * quadratic.squares), 1e-200)
    for w in range(len(residual)):
        own = residual[w]
        for k in range(len(own)):
            own[k] = rows[0, w, k]
        for a in range(trees):
            size, word = factor[trees, a] * np.sqrt(quadratic.weight), chain.values[TRIAL, a, w]
            for k in range(len(own) if size else 0):
                own[k] -= rows[1, w, k] * (size if word >> np.uint64(k) & np.uint64(1) else 0.0)
        for c in range(quadratic.fixed):
            size, row = 0.0, rows[c + 1, w]
            for a in range(trees):
                size += factor[trees, a] * chain.sums[TRIAL, a, c + 1]
            for k in range(len(own)):
                own[k] += size * row[k]
        top, scale = 0, 1 / grain
        for k in range(len(own)):  # as integers, which the compiler may compare eight at a time
            top = max(top, int(abs(own[k]) * scale))
        largest = max(largest, (top + 1) * grain / (1 << (quadratic.shifts[w] >> 1)))
    return largest


@inner_kernel
def _set_planes(shifts: np.ndarray, scratch: Scratch, step: float) -> None:
    levels, first = scratch.levels, len(scratch.masks) - PLANES
    for w in range(len(shifts)):
        own, scale = scratch.residual[w], 1 / (step * (1 << (shifts[w] >> 1)))
        for k in range(len(own)):
            levels[k] = np.int32(own[k] * scale + 64 + DITHER[k]) - 64
        for plane in range(PLANES):
            word = np.uint64(0)
            for k in range(8):  # the product gathers one bit of each byte in the highest byte
                low = scratch.octets[k] >> np.uint64(plane) & np.uint64(0x0101010101010101)
                word |= low * np.uint64(0x0102040810204080) >> np.uint64(56) << np.uint64(8 * k)
            scratch.masks[first + plane, w] = word


@inner_kernel
def _fit_others(quadratic: Quadratic, chain: Chain, scratch: Scratch, tree: int) -> None:
    masks, trees, changed = scratch.masks, chain.length.shape[1], np.uint64(0)
    for m in range(trees + 1):
        source, kept = chain.values[TRIAL, m - 1] if m else quadratic.active, m != tree + 1
        for w in range(len(source)):
            word = source[w] if kept else np.uint64(0)
            changed |= masks[m, w] ^ word
            masks[m, w] = word
    if not changed:
        return
    scratch.state[0] = explained(quadratic, chain, TRIAL, tree)
    if scratch.state[0] < 0:
        return
    scratch.state[1] = _residuals(quadratic, chain, scratch.residual) / (2 ** (PLANES - 1) - 1)
    _set_planes(quadratic.shifts, scratch, scratch.state[1])
    for a in range(trees + 1):
        for b in range(a + 1):
            shared = count_both(masks[a], masks[b], quadratic.shifts)
            scratch.inverse[a, b] = scratch.inverse[b, a] = shared
    invert(scratch.inverse, 1e-6)


@inner_kernel
def scan_leaves(
    quadratic: Quadratic,
    chain: Chain,
    scratch: Scratch,
    tree: int,
    hole: int,
    first: int,
    last: int,
) -> float:
    """Fill `gain` for these predictors at position `hole` of the trial's tree. Returns the best."""
    _fit_others(quadratic, chain, scratch, tree)
    bits, active, people = quadratic.bits, quadratic.active, quadratic.people
    counts, sides, known, step = scratch.counts, scratch.sides, scratch.state[0], scratch.state[1]
    if known < 0:
        return -np.inf
    tokens = chain.tokens[TRIAL, tree, : chain.length[TRIAL, tree]]
    for side in range(2):
        tokens[hole] = 2 * len(bits) - 2 + side  # false for everyone, then true
        evaluate(bits, active, tokens, chain.stack, sides[side])
    for w in range(len(active)):
        sides[1, w] &= ~sides[0, w]
    _count(sides, active, quadratic.shifts, scratch.masks, counts, 0, tree)
    _count(bits[first:last], sides[1], quadratic.shifts, scratch.masks, counts, 2, tree)

    trees, leaves = chain.length.shape[1], 2 * (last - first)
    for m in range(trees + 2):  # from the count among the decided, to each leaf's tree
        own, anyway, decided = counts[m], counts[m, 0], counts[m, 2]
        for j in range(last - first if m != tree + 1 else 0):
            at = np.uint64(2 * j)
            total = own[at + np.uint64(4)]
            own[at], own[at + np.uint64(1)] = anyway + total, anyway + decided - total
    scale = people / quadratic.weight
    if quadratic.energy == LEAST_SQUARES:
        scale *= people / max(quadratic.squares - known, 1e-300)
    mass, levels, variance = counts[0], counts[trees + 1], scratch.gain[2 * first : 2 * last]
    for leaf in range(leaves):
        variance[leaf] = mass[leaf]
    for a in range(trees + 1):
        for b in range(a + 1):
            weight, one, other = scratch.inverse[a, b] * (1 + (a != b)), counts[a], counts[b]
            for leaf in range(leaves if weight else 0):
                variance[leaf] -= weight * one[leaf] * other[leaf]
    best, is_count = -np.inf, quadratic.energy == MISCLASSIFICATION
    for leaf in range(leaves):
        total = step * levels[leaf]
        value = 2 * total if is_count else scale * total * total / variance[leaf]
        if variance[leaf] < 0.01 or min(mass[leaf], people - mass[leaf]) < quadratic.min_mass:
            value = -np.inf
        variance[leaf], best = value, max(best, value)
    return best


@inner_kernel
def _count(
    bits: np.ndarray,
    among: np.ndarray,
    shifts: np.ndarray,
    masks: np.ndarray,
    counts: np.ndarray,
    first: int,
    tree: int,
) -> None:
    """Row j's people in each mask but the `tree`'s, and last their sum of levels, go to column
    2 × (first + j)."""
    levels = len(counts) - 1
    for j in range(len(bits)):
        mass = total = 0
        for w in range(len(among)):
            word, own = bits[j, w] & among[w], 0
            for plane in range(PLANES):
                part = popcount(word & masks[np.uint64(levels + plane), w]) << plane
                own += part if plane < PLANES - 1 else -part
            mass, total = mass + (popcount(word) << shifts[w]), total + (own << (shifts[w] >> 1))
        counts[0, 2 * (first + j)], counts[levels, 2 * (first + j)] = mass, total
    for m in range(1, levels):
        for j in range(len(bits) if m != tree + 1 else 0):
            mass = 0
            for w in range(len(among)):
                mass += popcount(bits[j, w] & among[w] & masks[np.uint64(m), w]) << shifts[w]
            counts[m, 2 * (first + j)] = mass
