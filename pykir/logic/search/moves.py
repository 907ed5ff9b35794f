"""Kernels that move a chain: annealing, and steepest descent."""

import numpy as np

from pykir.core.runtime import inner_kernel, kernel
from pykir.logic.data.bits import AND, OR
from pykir.logic.search.chain import (
    BEST,
    LISTED,
    NOW,
    SHORTLIST,
    SPARE,
    TRIAL,
    Chain,
    Quadratic,
    begin,
    below,
    copy_model,
    copy_tree,
    leaves_in,
    score,
    uniform,
    update,
)
from pykir.logic.search.leaf_scan import Scratch, scan_leaves
from pykir.logic.search.tokens import insert, position_of, remove

BLOCK = 4_096  # predictors in one scan of the annealer
_SUGGESTIONS = 8  # per scan of the descent, among many predictors
_MISSES = 2  # suggestions that are far from the shortlist, after which the worse ones are not tried
_FAR = 2.0


@inner_kernel
def _add_leaf(
    quadratic: Quadratic, chain: Chain, tree: int, node: int, operator: int, leaf: int, left: bool
) -> int:
    length = chain.length[TRIAL, tree]
    chain.length[TRIAL, tree] = length + 2 if length else 1
    return insert(
        chain.tokens[TRIAL, tree], length, node, quadratic.operators[operator], leaf, left
    )


@inner_kernel
def _grow(quadratic: Quadratic, chain: Chain, tree: int) -> int:
    random, nodes = chain.random, chain.length[TRIAL, tree]
    node, operator = below(random, nodes), below(random, len(quadratic.operators))
    leaf = below(random, 2 * len(quadratic.bits) - 2)
    return _add_leaf(quadratic, chain, tree, node, operator, leaf, uniform(random) < 0.5)


@inner_kernel
def _any_leaf(chain: Chain, tree: int) -> int:
    number = below(chain.random, (chain.length[TRIAL, tree] + 1) // 2)
    return position_of(chain.tokens[TRIAL, tree], number, True)


@inner_kernel
def _prune(chain: Chain, tree: int, leaf: int) -> None:
    chain.length[TRIAL, tree] = remove(chain.tokens[TRIAL, tree], chain.length[TRIAL, tree], leaf)


@inner_kernel
def blind_move(quadratic: Quadratic, chain: Chain, tree: int, most: int, kept: int) -> int:
    """One of the paper's moves. Returns the change in leaves, or 2 if the move is impossible.

    The first `kept` trees stay. Large trees have so many forms that they would take all leaves.
    """
    length, tokens = chain.length[TRIAL, tree], chain.tokens[TRIAL, tree]
    kind = below(chain.random, 23)  # LogicReg's weights: 10, 1, 3 + 3, 3 + 3
    if kind < 10 and length:
        tokens[_any_leaf(chain, tree)] = below(chain.random, 2 * len(quadratic.bits) - 2)
        return 0
    if kind == 10 and length > 1 and len(quadratic.operators) == 2:
        at = position_of(tokens, below(chain.random, length // 2), False)
        tokens[at] = AND + OR - tokens[at]
        return 0
    if 11 <= kind < 17 and length > (tree < kept):
        _prune(chain, tree, _any_leaf(chain, tree))
        return -1
    if kind >= 17 and leaves_in(chain, TRIAL) < most:
        _grow(quadratic, chain, tree)
        return 1
    return 2


@inner_kernel
def _guided_move(
    quadratic: Quadratic, chain: Chain, scratch: Scratch, most: int, kept: int, heat: float
) -> bool:
    """Free a leaf, and put anywhere one that is drawn in proportion to how well it fits."""
    random, trees, predictors = chain.random, chain.length.shape[1], len(quadratic.bits) - 1
    tree = below(random, trees)
    for other in range(kept):
        tree = tree if chain.length[TRIAL, other] else other
    if chain.length[TRIAL, tree] and (uniform(random) < 0.2 or most == kept):
        hole = _any_leaf(chain, tree)
    else:
        if leaves_in(chain, TRIAL) == most:
            giver = below(random, trees)
            while chain.length[TRIAL, giver] <= (giver < kept < most):
                giver = below(random, trees)
            _prune(chain, giver, _any_leaf(chain, giver))
            update(quadratic, chain, TRIAL, giver)
        hole = _grow(quadratic, chain, tree)
    first = min(below(random, predictors) // BLOCK * BLOCK, max(predictors - BLOCK, 0))
    last = min(first + BLOCK, predictors)
    best = scan_leaves(quadratic, chain, scratch, tree, hole, first, last)
    if best == -np.inf:
        return False
    so_far, total = scratch.gain[2 * first : 2 * last], 0.0
    for leaf in range(len(so_far)):
        if so_far[leaf] > best - 10 * heat:
            total += np.exp((so_far[leaf] - best) / heat)
        so_far[leaf] = total
    bar, drawn = uniform(random) * total, 2 * first
    for leaf in range(len(so_far) - 1):
        drawn += so_far[leaf] < bar
    chain.tokens[TRIAL, tree, hole] = drawn
    update(quadratic, chain, TRIAL, tree)
    return True


@kernel
def anneal(
    quadratic: Quadratic,
    chain: Chain,
    scratch: Scratch,
    most: int,
    kept: int,
    hot: float,
    cold: float,
    steps: int,
    every: int,
) -> None:
    """`steps` moves as it cools; one in `every` is guided. The best goes to `BEST`."""
    _anneal(quadratic, chain, scratch, most, kept, hot, cold, steps, every)


@inner_kernel
def _anneal(
    quadratic: Quadratic,
    chain: Chain,
    scratch: Scratch,
    most: int,
    kept: int,
    heat: float,
    cold: float,
    steps: int,
    every: int,
) -> None:
    begin(quadratic, chain)
    copy_model(chain, NOW, BEST)
    cooling = np.exp(np.log(cold / heat) / max(steps, 1))
    for step in range(1, steps + 1):
        tree, is_guided, heat = -1, step % every == 0, heat * cooling
        if is_guided:
            is_model = _guided_move(quadratic, chain, scratch, most, kept, heat)
        else:
            tree = below(chain.random, chain.length.shape[1])
            while blind_move(quadratic, chain, tree, most, kept) == 2:
                tree = below(chain.random, chain.length.shape[1])
            update(quadratic, chain, TRIAL, tree)
            is_model = True
        rise = score(quadratic, chain, TRIAL) - chain.energy[NOW] if is_model else np.inf
        accepts = rise <= 0 or (rise < 30 * heat and uniform(chain.random) < np.exp(-rise / heat))
        for own in range(kept):  # misclassification can rise with any first leaf
            accepts |= chain.length[NOW, own] < min(chain.length[TRIAL, own], 1) and rise < np.inf
        source, target = (TRIAL, NOW) if accepts else (NOW, TRIAL)
        if is_guided:
            copy_model(chain, source, target)
        else:
            copy_tree(chain, source, target, tree)
        if chain.energy[NOW] < chain.energy[BEST] - 1e-9:
            copy_model(chain, NOW, BEST)


@inner_kernel
def _shortlist(quadratic: Quadratic, chain: Chain) -> bool:
    """Put the trial there if it is new and good enough. Returns whether it is far from that."""
    energy, worst = score(quadratic, chain, TRIAL), SHORTLIST
    is_new = not abs(energy - chain.energy[NOW]) < 1e-9
    for slot in range(SHORTLIST, SHORTLIST + LISTED):
        is_new &= not abs(chain.energy[slot] - energy) < 1e-9
        worst = slot if chain.energy[slot] > chain.energy[worst] else worst
    if is_new and energy < chain.energy[worst]:
        copy_model(chain, TRIAL, worst)
    return chain.energy[worst] + _FAR < energy < np.inf


@inner_kernel
def _try_additions(quadratic: Quadratic, chain: Chain, scratch: Scratch) -> None:
    """Of one leaf, at each place of the model in `SPARE`."""
    gain = scratch.gain
    for tree in range(chain.length.shape[1]):
        for place in range(max(chain.length[SPARE, tree] * len(quadratic.operators), 1)):
            copy_model(chain, SPARE, TRIAL)
            node, operator = divmod(place, len(quadratic.operators))
            hole = _add_leaf(quadratic, chain, tree, node, operator, 0, False)
            if scan_leaves(quadratic, chain, scratch, tree, hole, 0, len(gain) // 2) == -np.inf:
                continue
            misses = 0
            for _ in range(len(gain) if len(gain) <= 64 else _SUGGESTIONS):
                leaf, top = 0, -np.inf
                for other in range(len(gain)):
                    if gain[other] > top:
                        leaf, top = other, gain[other]
                if top == -np.inf or misses == _MISSES:
                    break
                chain.tokens[TRIAL, tree, hole], gain[leaf] = leaf, -np.inf
                update(quadratic, chain, TRIAL, tree)
                misses += _shortlist(quadratic, chain)


@kernel
def list_neighbours(quadratic: Quadratic, chain: Chain, scratch: Scratch, most: int) -> None:
    """The best models that swap an operator, or add, drop, replace or move a leaf."""
    begin(quadratic, chain)
    for slot in range(SHORTLIST, SHORTLIST + LISTED):
        chain.energy[slot] = np.inf
    if leaves_in(chain, NOW) < most:
        copy_model(chain, NOW, SPARE)
        _try_additions(quadratic, chain, scratch)
    for tree in range(chain.length.shape[1]):
        for at in range(chain.length[NOW, tree]):
            copy_model(chain, NOW, TRIAL)
            token = chain.tokens[TRIAL, tree, at]
            if token >= 0:
                _prune(chain, tree, at)
            elif len(quadratic.operators) == 2:
                chain.tokens[TRIAL, tree, at] = AND + OR - token
            update(quadratic, chain, TRIAL, tree)
            _shortlist(quadratic, chain)
            if token >= 0:
                copy_model(chain, TRIAL, SPARE)
                _try_additions(quadratic, chain, scratch)
    copy_model(chain, NOW, TRIAL)
