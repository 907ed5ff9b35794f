"""The kernel that finds one person's probable diplotypes, where they are too many to enumerate.

Loci are added a chromosome at a time. Probable pairs are all kept, and a systematic sample stands
in for the others (Fearnhead and Clifford 2003), so the result needs no random numbers.
"""

from typing import NamedTuple

import numpy as np

from pykir.core.runtime import inlined_kernel, inner_kernel, kernel
from pykir.haplotypes.estimators.smoothed.markov import (
    TINY,
    Counts,
    Model,
    add,
    conditional,
    next_context,
    slot_of,
)
from pykir.haplotypes.search.insertion import shares_reading
from pykir.haplotypes.states import Options

_NEGLIGIBLE = 1e-7
_WIDER = 16


class Prefixes(NamedTuple):
    """A hash table of the copies that begin with the same states."""

    keys: np.ndarray
    copies: np.ndarray


class _Pairs(NamedTuple):
    states: np.ndarray  # pair × chromosome × column
    keys: np.ndarray  # pair × chromosome × (prefix, context, structure)
    mass: np.ndarray  # pair × chromosome × (copies seen, pseudo-count)
    readings: np.ndarray


class Own(NamedTuple):
    """What the patterns have put into the counts, one entry for each haplotype of each."""

    offsets: np.ndarray  # pattern p has the entries from offsets[p] to offsets[p + 1]
    haplotype: np.ndarray
    copies: np.ndarray
    weights: np.ndarray


@inner_kernel
def _add_prefixes(model: Model, prefixes: Prefixes, states: np.ndarray, copies: float) -> None:
    key = np.uint64(0)
    for k in range(len(states) if copies else 0):
        key += model.code[states[k], 0]
        at = slot_of(prefixes.keys, key)
        prefixes.keys[at] = key
        prefixes.copies[at] += copies


@kernel
def count_prefixes(
    model: Model, prefixes: Prefixes, haplotypes: np.ndarray, copies: np.ndarray
) -> None:
    for h in range(len(copies)):
        _add_prefixes(model, prefixes, haplotypes[h], copies[h])


@inlined_kernel
def _extended(
    model: Model,
    counts: Counts,
    prefixes: Prefixes,
    pairs: _Pairs,
    c: int,
    side: int,
    k: int,
    state: int,
    none: np.ndarray,
) -> tuple[float, float]:
    """The copies seen, and the pseudo-count, of one chromosome with this state added."""
    states, keys, seen = pairs.states[c, side], pairs.keys[c, side], 0.0
    states[k] = state
    if pairs.mass[c, side, 0] > 1e-9:
        seen = max(prefixes.copies[slot_of(prefixes.keys, keys[0] + model.code[state, 0])], 0.0)
    return seen, pairs.mass[c, side, 1] * conditional(
        model, counts, states, k, keys[1], keys[2], 0.0, none, 0.0
    )


@kernel
def resample(weights: np.ndarray, most: int, least: float) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` items and their new weights, which sum to about 1. Those under a bar, which
    is `least` or more, are sampled and raised to it."""
    total = weights.sum()
    bar = total / most
    for _ in range(4):
        above, below = 0, 0.0
        for weight in weights:
            above += weight >= bar
            below += weight if weight < bar else 0.0
        bar = max(below / max(most - above, 1), least * total)
    kept, raised, size, passed = np.empty(most + 2, np.int64), np.empty(most + 2), 0, bar / 2
    for i in range(len(weights)):
        passed += weights[i] if weights[i] < bar else 0.0
        if (weights[i] >= bar or passed >= bar) and size < len(kept):
            passed -= bar if weights[i] < bar else 0.0
            kept[size], raised[size], size = i, max(weights[i], bar) / total, size + 1
    return kept[:size], raised[:size]


@kernel
def search(
    model: Model,
    counts: Counts,
    prefixes: Prefixes,
    concentration: float,
    options: Options,
    calls: np.ndarray,
    width: int,
    least: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Pairs (pair × chromosome × column), their probabilities, the part of each that is its own
    and stands for no other, and the log of the sum of all pairs' masses.

    `options` holds all columns end to end. No pair stands for less than `least`."""
    blocks, bounds, members, allowed = options
    columns, words, none = len(calls), allowed.shape[1], np.zeros((0, 0, 0, 0))
    pairs = _Pairs(
        np.zeros((1, 2, columns), np.int32),
        np.zeros((1, 2, 3), np.uint64),
        np.full((1, 2, 2), concentration),
        np.full((1, words), ~np.uint64(0)),
    )
    weight, own, log_total = np.ones(1), np.ones(1), 0.0
    for k in range(columns):
        first, last = blocks[calls[k]], blocks[calls[k] + 1]
        start, room = bounds[2 * first], bounds[2 * last] - bounds[2 * first]
        # For each state of each side: its masses, and its probability given the earlier states.
        step, half = np.zeros((len(weight), room, 3)), np.zeros((len(weight), room))
        block, partner = np.empty(room, np.int64), np.zeros((len(weight), last - first))
        for c in range(len(weight)):
            for b in range(first, last):
                for side in (1, 0):
                    before = pairs.mass[c, side, 0] * (k > 0) + pairs.mass[c, side, 1]
                    for m in range(bounds[2 * b + side] - start, bounds[2 * b + side + 1] - start):
                        seen, unseen = _extended(
                            model, counts, prefixes, pairs, c, side, k, members[start + m], none
                        )
                        share = (
                            (seen + unseen) / before * shares_reading(pairs.readings, c, allowed, b)
                        )
                        step[c, m, 0], step[c, m, 1], step[c, m, 2], block[m] = (
                            seen,
                            max(unseen, TINY),
                            share,
                            b,
                        )
                        partner[c, b - first] += share * side
                        half[c, m] = weight[c] * share * partner[c, b - first] * (1 - side)
        if not half.sum() > 0:
            return pairs.states[:0], weight[:0], own[:0], -np.inf
        log_total += np.log(half.sum())
        halves, half_weight = resample(half.ravel(), width, _NEGLIGIBLE)
        whole = np.zeros((len(halves), room))
        for i in range(len(halves)):
            c, m = divmod(halves[i], room)
            b, is_tied = block[m], pairs.keys[c, 0, 0] == pairs.keys[c, 1, 0]
            for n in range(bounds[2 * b + 1] - start, bounds[2 * b + 2] - start):
                whole[i, n] = half_weight[i] * step[c, n, 2] / partner[c, b - first]
                if is_tied:  # one mirror image stands for both
                    whole[i, n] *= 1 + np.sign(members[start + n] - members[start + m])
        chosen, new_weight = resample(
            whole.ravel(), width, least if k == columns - 1 else _NEGLIGIBLE
        )
        size, old, new_own = len(chosen), pairs, np.empty(len(chosen))
        pairs = _Pairs(
            np.empty((size, 2, columns), np.int32),
            np.empty((size, 2, 3), np.uint64),
            np.empty((size, 2, 2)),
            np.empty((size, words), np.uint64),
        )
        scale = half.sum() * whole.sum()
        for j in range(size):
            i, n = divmod(chosen[j], room)
            c, m = divmod(halves[i], room)
            new_own[j] = own[c] / weight[c] * half[c, m] / half_weight[i] * whole[i, n] / scale
            for side, at in ((0, m), (1, n)):
                states, keys, code = (
                    pairs.states[j, side],
                    old.keys[c, side],
                    model.code[members[start + at]],
                )
                for column in range(k):
                    states[column] = old.states[c, side, column]
                states[k] = members[start + at]
                pairs.keys[j, side, 0], pairs.keys[j, side, 2] = (
                    keys[0] + code[0],
                    keys[2] + code[2],
                )
                pairs.keys[j, side, 1] = next_context(model, states, k, keys[1])
                pairs.mass[j, side, 0], pairs.mass[j, side, 1] = step[c, at, 0], step[c, at, 1]
            for word in range(words):
                pairs.readings[j, word] = old.readings[c, word] & allowed[block[m], word]
        weight, own = new_weight, new_own
    return pairs.states, weight, own, log_total + 2 * np.log(concentration)


@kernel
def search_each(
    model: Model,
    counts: Counts,
    prefixes: Prefixes,
    concentration: float,
    options: Options,
    haplotypes: np.ndarray,
    own: Own,
    patterns: np.ndarray,
    calls: np.ndarray,
    widths: np.ndarray,
    least: float,
    keeps_pairs: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`search` for each set of `calls` (pattern × set × column), while the pattern's `own` part is
    not counted. Returns the log totals; and if it keeps pairs, each pattern's offset, the pairs,
    and their two probabilities.

    A narrow search can lose every pair that fits a GL String's phase. For totals it is widened."""
    sets, columns, room = calls.shape[1], calls.shape[2], 0
    for width in widths:
        room += keeps_pairs * sets * (width + 2)
    totals, offsets = np.empty((len(patterns), sets)), np.zeros(len(patterns) + 1, np.int64)
    pairs, weights, size = np.empty((room, 2, columns), np.int32), np.empty((2, room)), 0
    for i in range(len(patterns)):
        for sign in (-1.0, 1.0):
            for entry in range(own.offsets[patterns[i]], own.offsets[patterns[i] + 1]):
                states = haplotypes[own.haplotype[entry]]
                _add_prefixes(model, prefixes, states, sign * own.copies[entry])
                if own.weights[entry]:
                    add(model, counts, states, sign * own.weights[entry])
            j, width = 0, widths[i]
            while sign < 0 and j < sets:
                rows, weight, exact, totals[i, j] = search(
                    model, counts, prefixes, concentration, options, calls[i, j], width, least
                )
                for c in range(len(rows) * keeps_pairs):
                    for k in range(columns):
                        pairs[size, 0, k], pairs[size, 1, k] = rows[c, 0, k], rows[c, 1, k]
                    weights[0, size], weights[1, size], size = weight[c], exact[c], size + 1
                is_done = keeps_pairs or np.isfinite(totals[i, j]) or width >= _WIDER**2 * widths[i]
                j, width = (j + 1, widths[i]) if is_done else (j, _WIDER * width)
        offsets[i + 1] = size
    return totals, offsets, pairs, weights
