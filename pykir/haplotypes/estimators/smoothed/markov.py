"""Kernels of the Markov model of haplotypes that nobody else has.

A state's probability in a context, which is the states of the last few loci, is

    (n − d·min(n, 1) + (s + d·kinds) × its probability in the next shorter context) / (N + s).

Below the empty context come the known structures and the alleles' frequencies. A gene content that
no known structure would continue with is weighted down in every context, until the cohort is large.

A context is found by its key, which is the sum of a random code for each of its states.
"""

from typing import NamedTuple

import numpy as np

from pykir.core.runtime import inlined_kernel, inner_kernel, kernel

DEPTH = 8  # a context has fewer loci than this, which keeps the work linear in the loci
KNOWN = 0.01  # a content that the structures give this probability keeps its whole weight
TINY = 1e-140  # the product of two stays clear of underflow
_MEMO_BITS = 13
_ROUNDING = 1e-9


class Model(NamedTuple):
    """The states of all columns are numbered end to end."""

    code: np.ndarray  # state × (in a context, after it, its content before a locus, and at it)
    content: np.ndarray  # per state, numbered end to end too; -1 where structures say nothing
    given_content: np.ndarray  # per state: its probability before any count
    agreement: np.ndarray  # content × known structure → probability; the last row, their weights
    strength: np.ndarray  # column × depth, as is the next
    discount: np.ndarray
    overruled: float  # the weight that is left to a content which they rule out
    root: np.ndarray  # per column: the key of the empty context
    depth: int  # up to DEPTH


class Counts(NamedTuple):
    """A hash table; and a cache of probabilities, which each change of `version` outdates."""

    keys: np.ndarray
    values: np.ndarray  # slot × (count, the kinds of states that follow)
    memo_keys: np.ndarray
    memo: np.ndarray
    version: np.ndarray
    trace: np.ndarray


def hash_keys(entries: float) -> np.ndarray:
    return np.zeros(1 << int(1.3 * entries + 8).bit_length(), dtype=np.uint64)


def empty_counts(entries: float) -> Counts:
    keys, memo_keys = hash_keys(entries), np.zeros(1 << _MEMO_BITS, dtype=np.uint64)
    memo, version = np.zeros(len(memo_keys)), np.ones(1, dtype=np.uint64)
    return Counts(keys, np.zeros((len(keys), 2)), memo_keys, memo, version, np.zeros((DEPTH, 3)))


@inlined_kernel
def slot_of(keys: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or else the empty slot where it would go."""
    mask = np.uint64(len(keys) - 1)
    at = (key >> np.uint64(20)) & mask
    while keys[at] != key and keys[at] != 0:
        at = (at + np.uint64(1)) & mask
    return at


@inlined_kernel
def add(model: Model, counts: Counts, states: np.ndarray, weight: float) -> None:
    counts.version[0] += np.uint64(0x9E3779B97F4A7C15)
    for k in range(len(states)):
        key, follows = model.root[k], model.code[states[k], 1]
        for depth in range(min(k + 1, model.depth)):
            key += model.code[states[k - depth], 0] if depth else np.uint64(0)
            context = slot_of(counts.keys, key)
            counts.keys[context] = key
            own = slot_of(counts.keys, key + follows)
            counts.keys[own], before = key + follows, counts.values[own, 0]
            counts.values[own, 0] += weight
            counts.values[context, 0] += weight
            counts.values[context, 1] += min(before + weight, 1.0) - min(before, 1.0)


@inner_kernel
def _of_known_structures(model: Model, states: np.ndarray, k: int) -> float:
    """The probability of column k's content, given the earlier ones."""
    before = after = 0.0
    for known in range(model.agreement.shape[1]):
        weight = model.agreement[-1, known]
        for state in states[:k]:
            if model.content[state] >= 0:
                weight *= model.agreement[model.content[state], known]
        before += weight
        after += weight * model.agreement[model.content[states[k]], known]
    return after / before


@inlined_kernel
def conditional(
    model: Model,
    counts: Counts,
    states: np.ndarray,
    k: int,
    context: np.uint64,
    structure: np.uint64,
    itself: float,
    slopes: np.ndarray,
    weight: float,
) -> float:
    """Of the state at column k. `context` sums the codes of the last few states, and `structure`
    those of all earlier contents. This very haplotype's weight, `itself`, is not counted. `slopes`
    gains `weight` × the derivatives of its log in the log strengths and logit discounts, and their
    squares."""
    state, shift = states[k], np.uint64(64 - _MEMO_BITS)
    asked = counts.version[0] + context + structure + model.code[state, 1]
    if counts.memo_keys[asked >> shift] == asked and not (weight or itself):
        return counts.memo[asked >> shift]
    known = 1.0
    if model.content[state] >= 0:
        key = structure + model.code[state, 3]
        if counts.memo_keys[key >> shift] != key:
            counts.memo[key >> shift] = _of_known_structures(model, states, k)
        counts.memo_keys[key >> shift], known = key, counts.memo[key >> shift]
    found, key, levels, trace = known * model.given_content[state], model.root[k], 0, counts.trace
    is_listed = True
    for depth in range(min(k + 1, model.depth)):
        key += model.code[states[k - depth], 0] if depth else np.uint64(0)
        at = slot_of(counts.keys, key)
        total, kinds = counts.values[at, 0] - itself, counts.values[at, 1]
        if total < _ROUNDING:
            break
        counted = 0.0
        if is_listed:  # else it never followed a shorter context, let alone this one
            at = slot_of(counts.keys, key + model.code[state, 1])
            counted, is_listed = counts.values[at, 0], counts.keys[at] != 0
        n = max(counted - itself, 0.0)
        kinds += min(n, 1.0) - min(counted, 1.0)
        strength, discount = model.strength[k, depth], model.discount[k, depth]
        scale, shorter, levels = 1 / (total + strength), found, depth + 1
        trace[depth, 0] = (strength + discount * kinds) * scale
        found = (n - discount * min(n, 1.0)) * scale + trace[depth, 0] * shorter
        if weight:
            trace[depth, 1] = (shorter - found) * scale * strength
            trace[depth, 2] = (kinds * shorter - min(n, 1.0)) * scale * discount * (1 - discount)
    reach = 1 / found
    for depth in range(levels - 1 if weight else -1, -1, -1):
        for which in range(2):
            slopes[0, which, k, depth] += weight * trace[depth, which + 1] * reach
            slopes[1, which, k, depth] += weight * (trace[depth, which + 1] * reach) ** 2
        reach *= trace[depth, 0]
    found *= min(known / KNOWN + model.overruled, 1.0)
    if not itself:
        counts.memo_keys[asked >> shift], counts.memo[asked >> shift] = asked, found
    return found


@inlined_kernel
def next_context(model: Model, states: np.ndarray, k: int, context: np.uint64) -> np.uint64:
    context += model.code[states[k], 0]
    return context - model.code[states[k + 1 - DEPTH], 0] if k + 1 >= DEPTH else context


@inlined_kernel
def _probability(
    model: Model,
    counts: Counts,
    states: np.ndarray,
    itself: float,
    slopes: np.ndarray,
    weight: float,
) -> float:
    whole, context, structure = 1.0, np.uint64(0), np.uint64(0)
    for k in range(len(states)):
        whole *= conditional(model, counts, states, k, context, structure, itself, slopes, weight)
        context = next_context(model, states, k, context)
        structure += model.code[states[k], 2]
    return max(whole, TINY)


@kernel
def count(model: Model, counts: Counts, haplotypes: np.ndarray, weights: np.ndarray) -> None:
    """A negative weight takes a haplotype out again."""
    for h in range(len(weights)):
        if weights[h]:
            add(model, counts, haplotypes[h], weights[h])


@kernel
def probabilities(
    model: Model,
    counts: Counts,
    haplotypes: np.ndarray,
    offsets: np.ndarray,
    haplotype: np.ndarray,
    left_out: np.ndarray,
    is_late: np.ndarray,
    itself: np.ndarray,
    tuning: np.ndarray,
    slopes: np.ndarray,
) -> np.ndarray:
    """Pattern p may have haplotype[offsets[p]:offsets[p + 1]]. Each one's probability, while the
    weights that this pattern has `left_out` are not counted, nor what is left of the haplotype
    `itself`. `tuning` weights their slopes.

    Weights are left out in two stages, and the second is only for the entries that are late."""
    found = np.empty(len(haplotype))
    for p in range(len(offsets) - 1):
        own = range(offsets[p], offsets[p + 1])
        for stage in range(3):
            for i in own:
                change = -left_out[i, stage] if stage < 2 else left_out[i, 0] + left_out[i, 1]
                if change:
                    add(model, counts, haplotypes[haplotype[i]], change)
            for i in own:
                if is_late[i] == stage:
                    states = haplotypes[haplotype[i]]
                    found[i] = _probability(model, counts, states, itself[i], slopes, tuning[i])
    return found
