"""The arrays of one search, and the quadratic score that it runs on.

Energy is a deviance. For a linear outcome and for misclassification it is exact. Otherwise it is
the weighted least-squares approximation around a fitted model, which `Problem.around` makes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pykir.core.runtime import inner_kernel
from pykir.logic.data.bits import Tokens, count_both
from pykir.logic.search.tokens import evaluate

LEAST_SQUARES, MISCLASSIFICATION, APPROXIMATED = range(3)  # kinds of energy
NOW, TRIAL, BEST, SPARE, SHORTLIST = range(5)  # slots, each of which holds a model
LISTED = 4


class Quadratic(NamedTuple):
    bits: np.ndarray  # these three are those of `Units`
    active: np.ndarray
    shifts: np.ndarray
    # Column × word × unit: weight × the working outcome, then weight × an orthonormal basis of the
    # covariates, whose first is constant.
    rows: np.ndarray
    tables: np.ndarray  # sums of `rows` over the subsets of each four units, in pairs of columns
    operators: np.ndarray
    squares: float  # the outcome's sum of them
    weight: float  # everyone's
    is_even: bool  # all people have the same weight
    fixed: int  # the size of the basis
    energy: int
    people: int
    min_mass: int


class Chain(NamedTuple):
    tokens: np.ndarray  # slot × tree × token
    length: np.ndarray
    values: np.ndarray  # slot × tree × word
    sums: np.ndarray  # slot × tree × column of `rows`, and last the number of people
    gram: np.ndarray  # slot × tree × tree
    energy: np.ndarray
    factor: np.ndarray  # the Cholesky factor of the last model scored, then its projections
    stack: np.ndarray
    random: np.ndarray


def new_chain(
    quadratic: Quadratic, size: tuple[int, int], start: Sequence[Tokens] = (), state: int = 0
) -> Chain:
    """Its kernels begin by scoring the `start`."""
    (trees, leaves), slots, words = size, SHORTLIST + LISTED, len(quadratic.active)
    chain = Chain(
        tokens=np.zeros((slots, trees, 2 * leaves + 1), dtype=np.int64),
        length=np.zeros((slots, trees), dtype=np.int64),
        values=np.zeros((slots, trees, words), dtype=np.uint64),
        sums=np.zeros((slots, trees, len(quadratic.rows) + 1)),
        gram=np.zeros((slots, trees, trees)),
        energy=np.zeros(slots),
        factor=np.zeros((trees + 1, trees)),
        stack=np.zeros((leaves + 2, words), dtype=np.uint64),
        random=np.array([state], dtype=np.uint64),
    )
    for number, tokens in enumerate(start):
        chain.tokens[NOW, number, : len(tokens)], chain.length[NOW, number] = tokens, len(tokens)
    return chain


def model_in(chain: Chain, slot: int) -> tuple[float, list[Tokens]]:
    """Its energy, and the trees that are not empty."""
    own = zip(chain.tokens[slot].tolist(), chain.length[slot].tolist(), strict=True)
    return float(chain.energy[slot]), [tuple(row[:length]) for row, length in own if length]


@inner_kernel
def leaves_in(chain: Chain, slot: int) -> int:
    total = 0
    for length in chain.length[slot]:
        total += (length + 1) // 2
    return total


@inner_kernel
def copy_tree(chain: Chain, source: int, target: int, tree: int) -> None:
    chain.length[target, tree] = chain.length[source, tree]
    for i in range(chain.length[source, tree]):
        chain.tokens[target, tree, i] = chain.tokens[source, tree, i]
    for w in range(chain.values.shape[2]):
        chain.values[target, tree, w] = chain.values[source, tree, w]
    for c in range(chain.sums.shape[2]):
        chain.sums[target, tree, c] = chain.sums[source, tree, c]
    for other in range(chain.length.shape[1]):
        shared = chain.gram[source, tree, other]
        chain.gram[target, tree, other] = chain.gram[target, other, tree] = shared
    chain.energy[target] = chain.energy[source]


@inner_kernel
def copy_model(chain: Chain, source: int, target: int) -> None:
    for tree in range(chain.length.shape[1]):
        copy_tree(chain, source, target, tree)


@inner_kernel
def _pair_of_sums(table: np.ndarray, one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Over the units in both. A word has 16 subsets of each of its 16 fours in the table."""
    a = b = 0.0
    for w in range(len(one)):
        c = d = 0.0  # a word's own sums, so that additions need not wait for each other
        word = one[w] & other[w]
        for k in range(16):
            subset = word >> np.uint64(4 * k) & np.uint64(15)
            at = np.uint64(512 * w + 32 * k) + np.uint64(2) * subset
            c, d = c + table[at], d + table[at + np.uint64(1)]
        a, b = a + c, b + d
    return a, b


@inner_kernel
def update(quadratic: Quadratic, chain: Chain, slot: int, tree: int) -> None:
    """After a change to a tree's tokens: its values, and their sums."""
    own, new, sums = chain.values[slot, tree], chain.stack[-1], chain.sums[slot, tree]
    tokens, changed = chain.tokens[slot, tree, : chain.length[slot, tree]], np.uint64(0)
    evaluate(quadratic.bits, quadratic.active, tokens, chain.stack, new)
    for w in range(len(own)):
        changed |= own[w] ^ new[w]
        own[w] = new[w]
    if not changed:
        return
    sums[-1] = count_both(own, own, quadratic.shifts)
    for pair in range(len(quadratic.tables)):
        sums[2 * pair], sums[2 * pair + 1] = _pair_of_sums(quadratic.tables[pair], own, own)
    root = np.sqrt(quadratic.weight)
    for other in range(chain.length.shape[1]):
        theirs = chain.values[slot, other]
        if other == tree:
            shared = sums[1] * root
        elif quadratic.is_even:
            shared = count_both(own, theirs, quadratic.shifts) * quadratic.weight / quadratic.people
        else:
            shared = _pair_of_sums(quadratic.tables[0], own, theirs)[1] * root
        chain.gram[slot, tree, other] = chain.gram[slot, other, tree] = shared


@inner_kernel
def explained(quadratic: Quadratic, chain: Chain, slot: int, without: int) -> float:
    """The sum of squares that the trees explain; -1 if one is too rare, or adds nothing."""
    factor, sums, trees = chain.factor, chain.sums[slot], chain.length.shape[1]
    total = 0.0
    for a in range(trees):
        for b in range(trees + 1):
            factor[b, a] = 1.0 if a == b else 0.0
    for a in range(trees):
        if a == without or not chain.length[slot, a]:
            continue
        mass = sums[a, -1]
        if min(mass, quadratic.people - mass) < quadratic.min_mass:
            return -1.0
        projection = sums[a, 0]
        for b in range(a + 1):
            if b == without or not chain.length[slot, b]:
                continue
            left = chain.gram[slot, a, b]
            for c in range(1, quadratic.fixed + 1):
                left -= sums[a, c] * sums[b, c]
            for c in range(b):
                left -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = left / factor[b, b]
                projection -= factor[a, b] * factor[trees, b]
            elif left <= 1e-9 * chain.gram[slot, a, a]:
                return -1.0
            else:
                factor[a, a] = np.sqrt(left)
        factor[trees, a] = projection / factor[a, a]
        total += factor[trees, a] ** 2
    return total


@inner_kernel
def score(quadratic: Quadratic, chain: Chain, slot: int) -> float:
    gain = explained(quadratic, chain, slot, -1)
    energy = quadratic.squares - gain
    if quadratic.energy == LEAST_SQUARES:
        free = quadratic.people - quadratic.fixed
        for length in chain.length[slot]:
            free -= length > 0
        residual = max(energy, 1e-13 * quadratic.squares, 1e-300)
        energy = quadratic.people * np.log(residual / free) if free > 0 else np.inf
    elif quadratic.energy == MISCLASSIFICATION:
        energy = 2 * (quadratic.squares - chain.sums[slot, 0, 0])
    chain.energy[slot] = energy if gain >= 0 else np.inf
    return chain.energy[slot]


@inner_kernel
def begin(quadratic: Quadratic, chain: Chain) -> None:
    """Score the current model, and make it the trial."""
    for tree in range(chain.length.shape[1]):
        update(quadratic, chain, NOW, tree)
    score(quadratic, chain, NOW)
    copy_model(chain, NOW, TRIAL)


@inner_kernel
def uniform(state: np.ndarray) -> float:
    """SplitMix64, in (0, 1). A chain owns its state, so threads cannot change its draws."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inner_kernel
def below(state: np.ndarray, limit: int) -> int:
    return int(uniform(state) * limit)
