"""The kernel that finds one person's probable diplotypes, given a panel of haplotypes.

Loci are added one at a time, a chromosome at a time, and at most `width` pairs are kept. Those
that would not fit are thinned by priority sampling (Duffield, Lund and Thorup 2007): probable pairs
are all kept at their own weight, and a few improbable ones stand in for the rest. Plain truncation
would inflate the pairs that it keeps, and with them the frequencies of common haplotypes.
"""

from typing import Any, NamedTuple

import numpy as np

from pykir.core.runtime import kernel
from pykir.haplotypes.search.insertion import shares_reading
from pykir.haplotypes.states import Options

OFF_PANEL = 0
_NEGLIGIBLE = 1e-9


class Panel(NamedTuple):
    """A tree of the panel's haplotypes, one level per locus. Node 0 is any other; 1 is the root."""

    children: np.ndarray  # node n has the nodes from children[n] to children[n + 1]
    state: np.ndarray
    probability: np.ndarray  # of a node, given its parent
    novelty: (
        np.ndarray
    )  # the probability, at a node, that the next state comes from a shorter context
    shorter: np.ndarray  # that context; beyond the last come the cohort's frequencies
    fresh: np.ndarray  # per locus and state: the node that follows where no context has it


class _Sample(NamedTuple):
    priority: np.ndarray
    weight: np.ndarray
    item: np.ndarray  # the parent, a block, a state, a node


@kernel
def search(
    panel: Panel,
    options: Options,
    frequency: np.ndarray,
    state_offsets: np.ndarray,
    calls: np.ndarray,
    width: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """Ordered pairs (pair × chromosome × locus), their probabilities, how many each stands for,
    the log-likelihood, and the probability that the pairs left out had.

    `options` and `frequency` hold all loci end to end."""
    blocks, bounds, members, allowed = options
    loci = len(calls)
    states = np.zeros((1, 2, loci), dtype=np.int32)
    nodes = np.ones((1, 2), dtype=np.int64)
    readings = np.full((1, allowed.shape[1]), ~np.uint64(0))
    weight, boost = np.ones(1), np.ones(1)
    is_tied = np.ones(1, dtype=np.bool_)  # two equal chromosomes: one mirror image stands for both
    room = 2 * width + 2
    sample = _Sample(np.empty(room), np.empty(room), np.empty((room, 4), dtype=np.int64))
    child: Any = np.zeros(len(frequency), dtype=np.int64)
    probability: Any = np.zeros(len(child))
    log_likelihood, kept = 0.0, 1.0

    def enter(node: int, on: bool) -> float:
        """Spread a node's probabilities over the states, or clear them. Returns the rest."""
        left = 1.0
        while node != OFF_PANEL:
            for n in range(panel.children[node], panel.children[node + 1]):
                s = panel.state[n]
                probability[s] = probability[s] + left * panel.probability[n] if on else 0.0
                child[s] = (child[s] or n) if on else 0
            left *= panel.novelty[node]
            node = panel.shorter[node]
        return left

    for locus in range(loci):
        cohort = frequency[state_offsets[locus] : state_offsets[locus + 1]]
        fresh = panel.fresh[state_offsets[locus] : state_offsets[locus + 1]]
        own = range(blocks[calls[locus]], blocks[calls[locus] + 1])

        # The first chromosome, weighted by the mass that each block leaves for the second.
        partner = np.zeros((len(weight), len(own)))
        size, bar, total = 0, 0.0, 0.0
        for c in range(len(weight)):
            left = enter(nodes[c, 1], True)
            for b in own:
                if shares_reading(readings, c, allowed, b):
                    for s in members[bounds[2 * b + 1] : bounds[2 * b + 2]]:
                        partner[c, b - own.start] += probability[s] + left * cohort[s]
            enter(nodes[c, 1], False)
            left = enter(nodes[c, 0], True)
            for b in own:
                for s in members[bounds[2 * b] : bounds[2 * b + 1]]:
                    mass = (
                        weight[c] * (probability[s] + left * cohort[s]) * partner[c, b - own.start]
                    )
                    total += mass
                    priority = mass / (1 - rng.random())
                    if priority > bar:
                        size, bar = _offer(
                            sample, size, bar, priority, mass, c, b, s, child[s] or fresh[s]
                        )
            enter(nodes[c, 0], False)
        if total == 0:
            return states[:0], weight[:0], boost[:0], -np.inf, 1.0
        half, half_weight, half_boost, share = _drawn(sample, size, bar, total)
        log_likelihood += np.log(total)
        kept *= share

        size, bar, total = 0, 0.0, 0.0
        for i in range(len(half)):
            c, b = half[i, 0], half[i, 1]
            scale = half_weight[i] / partner[c, b - own.start]
            left = enter(nodes[c, 1], True)
            for s in members[bounds[2 * b + 1] : bounds[2 * b + 2]]:
                mass = scale * (probability[s] + left * cohort[s])
                if is_tied[c] and s != half[i, 2]:  # the commoner state first, as the sample has it
                    is_later = (cohort[s], s) < (cohort[half[i, 2]], half[i, 2])
                    mass *= 2.0 if is_later else 0.0
                total += mass
                priority = mass / (1 - rng.random())
                if priority > bar:
                    size, bar = _offer(
                        sample, size, bar, priority, mass, i, b, s, child[s] or fresh[s]
                    )
            enter(nodes[c, 1], False)
        whole, weight, new_boost, share = _drawn(sample, size, bar, total)
        kept *= share

        new_states = np.empty((len(whole), 2, loci), dtype=np.int32)
        new_nodes = np.empty((len(whole), 2), dtype=np.int64)
        new_readings = np.empty((len(whole), readings.shape[1]), dtype=np.uint64)
        still_tied = np.zeros(len(whole), dtype=np.bool_)
        for j in range(len(whole)):
            i = whole[j, 0]
            c = half[i, 0]
            still_tied[j] = is_tied[c] and half[i, 2] == whole[j, 2]
            new_boost[j] *= half_boost[i] * boost[c] * (1 + (is_tied[c] and not still_tied[j]))
            for k in range(locus):
                new_states[j, 0, k], new_states[j, 1, k] = states[c, 0, k], states[c, 1, k]
            new_states[j, 0, locus], new_states[j, 1, locus] = half[i, 2], whole[j, 2]
            new_nodes[j, 0], new_nodes[j, 1] = half[i, 3], whole[j, 3]
            for word in range(readings.shape[1]):
                new_readings[j, word] = readings[c, word] & allowed[whole[j, 1], word]
        states, nodes, readings, boost = new_states, new_nodes, new_readings, new_boost
        is_tied = still_tied
    return states, weight, boost, log_likelihood, max(0.0, 1 - kept)


@kernel
def _offer(
    sample: _Sample,
    size: int,
    bar: float,
    priority: float,
    weight: float,
    parent: int,
    block: int,
    state: int,
    node: int,
) -> tuple[int, float]:
    sample.priority[size], sample.weight[size] = priority, weight
    sample.item[size, 0], sample.item[size, 1] = parent, block
    sample.item[size, 2], sample.item[size, 3] = state, node
    if size + 1 < len(sample.weight):
        return size + 1, bar
    return _thinned(sample, size + 1, bar)


@kernel
def _thinned(sample: _Sample, size: int, bar: float) -> tuple[int, float]:
    """Raise the bar until at most `width` priorities lie above it, and keep those."""
    width = len(sample.weight) // 2 - 1
    if size > width:
        bar = max(bar, _nth_largest(sample.priority[:size].copy(), width))
    kept = 0
    for i in range(size):
        if sample.priority[i] > bar:
            sample.priority[kept], sample.weight[kept] = sample.priority[i], sample.weight[i]
            for k in range(4):
                sample.item[kept, k] = sample.item[i, k]
            kept += 1
    return kept, bar


@kernel
def _nth_largest(values: np.ndarray, n: int) -> float:
    """Quickselect, in place; `np.partition` takes many seconds to compile."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[n], low, high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = (i if j < n else low), (j if n < i else high)
    return values[n]


@kernel
def _drawn(
    sample: _Sample, size: int, bar: float, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The items kept, their weights summing to 1, by how much each was raised, and the share of
    `total` that is their own."""
    size, bar = _thinned(sample, size, max(bar, _NEGLIGIBLE * total))
    weight = np.maximum(sample.weight[:size], bar)
    own = sample.weight[:size]
    return sample.item[:size].copy(), weight / weight.sum(), weight / own, own.sum() / total
