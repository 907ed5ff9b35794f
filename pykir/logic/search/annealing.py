"""The search for the best model of one size.

Chains and descents run on a quadratic score, around the best model so far. An exact fit takes a
pass over all people, so only the models that they end with get one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from pykir.core.workers import in_threads
from pykir.logic.data.bits import AND, OR, Tokens
from pykir.logic.search import moves
from pykir.logic.search.chain import (
    APPROXIMATED,
    BEST,
    LISTED,
    MISCLASSIFICATION,
    NOW,
    SHORTLIST,
    model_in,
    new_chain,
)
from pykir.logic.search.leaf_scan import new_scratch
from pykir.logic.search.problem import Approximation, Found, Problem

Size = tuple[int, int]  # the most trees and leaves
_ROUND = 8  # chains, after which the approximations are renewed
_POLISHED = 3  # of the chains
_WORTH_THREADS = 2_000_000  # of a round's work, which then takes some hundredths of a second


@dataclass(frozen=True)
class Search:
    method: str = "anneal"
    chains: int = 24
    iterations: int | None = None  # per chain
    temperatures: tuple[float, float] | None = None  # the first and last, in deviance
    guided: bool = True
    margin: float = 2.0  # a neighbour that the quadratic score finds worse by more is not fitted

    def __call__(
        self,
        problem: Problem,
        size: Size,
        seed: Sequence[int],
        start: Found | None = None,
        workers: int | None = None,
    ) -> Found:
        """At most `size` trees and leaves, and no worse than `start`. Without `workers` it is one
        step of a larger task, and uses no threads."""
        best = self._greedy(problem, size, start or null_model(problem))
        if self.method == "greedy" or size[1] == 1:
            return best
        states = np.random.SeedSequence([*seed, *size]).generate_state(self.chains, np.uint64)
        heats, finalists = _temperatures(problem, best), {_key(best.deviance): best}
        each = _ROUND if problem.energy == APPROXIMATED else self.chains
        for first in range(0, self.chains, each):
            leader, chains = finalists[min(finalists)], list(enumerate(states))[first:][:each]
            for found in self._round(problem, size, leader, heats, chains, workers):
                finalists.setdefault(_key(found.deviance), found)
        ranked = [
            finalists[key] for key in sorted(finalists)[: min(_POLISHED, -(-self.chains // 4))]
        ]
        polished = (self._greedy(problem, size, own) for own in ranked if own is not best)
        return min([best, *polished], key=lambda one: one.deviance)

    def lighter(self) -> "Search":
        return replace(self, chains=-(-self.chains // 6), margin=1.0)

    def _round(
        self,
        problem: Problem,
        size: Size,
        leader: Found,
        heats: tuple[float, float],
        chains: list[tuple[int, int]],
        workers: int | None,
    ) -> Iterator[Found]:
        """The ends of these chains, each of which has a number and a random state."""
        views, (hot, cold) = list(problem.views(leader)), heats
        steps, every = _effort(len(problem.bits) - 1, size[1])
        steps, every = self.iterations or steps, every if self.guided else 2**62

        def run(numbered: tuple[int, int]) -> tuple[int, float, list[Tokens]]:
            number, state = numbered
            quadratic = views[view := (number + 1) % len(views)].quadratic
            # The views are best near the leader, so some chains only warm that up.
            resumes = problem.energy == APPROXIMATED and number % 4 == 3
            chain = new_chain(quadratic, size, leader.trees if resumes else (), state)
            usual = 2.5 * cold if resumes else max(hot / (1 + number % 3), 4 * cold)
            first, last = self.temperatures or (usual, cold)
            kept, scratch = min(size) * (number % 4 < 3), new_scratch(quadratic, size[0])
            moves.anneal(quadratic, chain, scratch, size[1], kept, first, last, steps, every)
            return view, *model_in(chain, BEST)

        work = len(chains) * steps * len(problem.units.active) * every
        is_long = workers and work > _WORTH_THREADS
        ends = in_threads(run, chains, workers, "Annealing") if is_long else map(run, chains)
        distinct = {(view, _key(energy)): trees for view, energy, trees in ends}
        for view, energy in sorted(distinct):
            yield problem.exact(energy, distinct[view, energy], views[view])

    def _greedy(self, problem: Problem, size: Size, start: Found) -> Found:
        if problem.energy != MISCLASSIFICATION:
            return self._descend(problem, size, start)
        # Its score is flat around a poor tree; least squares' is not.
        as_linear = scored(problem, size, start.trees, problem.least_squares)
        linear = self._descend(problem, size, as_linear, problem.least_squares).trees
        complement = [tuple(t ^ 1 if t >= 0 else AND + OR - t for t in own) for own in linear]
        starts = [scored(problem, size, own) for own in (linear, complement)]
        found = (
            self._descend(problem, size, s) for s in [start, *starts[: len(problem.operators)]]
        )
        return min(found, key=lambda one: one.deviance)

    def _descend(
        self, problem: Problem, size: Size, now: Found, given: Approximation | None = None
    ) -> Found:
        """Take the first move, in order of promise, that improves the exact score; until none."""
        while True:
            views = [given] if given else problem.views(now)
            close = (own for near in views for own in self._neighbours(problem, size, now, near))
            better = next((own for own in close if own.deviance < now.deviance - 1e-4), None)
            if better is None:
                return now
            now = better

    def _neighbours(
        self, problem: Problem, size: Size, now: Found, near: Approximation
    ) -> Iterator[Found]:
        chain = new_chain(near.quadratic, size, now.trees)
        moves.list_neighbours(near.quadratic, chain, new_scratch(near.quadratic, size[0]), size[1])
        listed = sorted(model_in(chain, slot) for slot in range(SHORTLIST, SHORTLIST + LISTED))
        bar = chain.energy[NOW] + self.margin
        return (problem.exact(*own, near) for own in listed if own[0] < bar)


def null_model(problem: Problem) -> Found:
    if problem.energy == APPROXIMATED:
        return problem.exact(0.0, [], None)
    return scored(problem, (1, 1), [])


def scored(
    problem: Problem, size: Size, trees: list[Tokens], given: Approximation | None = None
) -> Found:
    """With its exact deviance; infinite if a tree is too rare, or adds nothing."""
    is_fitted = problem.energy == APPROXIMATED
    near = given or problem.around(null_model(problem) if is_fitted else Found(0.0, []))
    chain, scratch = new_chain(near.quadratic, size, trees), new_scratch(near.quadratic, size[0])
    moves.anneal(near.quadratic, chain, scratch, size[1], 0, 1.0, 1.0, 0, 1)
    return problem.exact(*model_in(chain, NOW), near)


def _key(deviance: float) -> float:
    return round(deviance, 6)


def _effort(predictors: int, leaves: int) -> tuple[int, int]:
    """A chain's moves, and how many there are to each guided one. That scans all predictors, so
    among few it costs little more than a blind move."""
    every = min(max(predictors // 50, 3), 20)
    share = min(max((predictors / 500) ** 0.5, 0.27), 1) * max(predictors / moves.BLOCK, 1) ** 0.5
    return int(20 * leaves * min(leaves, 8) * share * every), every


def _temperatures(problem: Problem, greedy: Found) -> tuple[float, float]:
    """Hot enough that an average leaf of the greedy model is lost among the other choices."""
    leaves = sum((len(tokens) + 1) // 2 for tokens in greedy.trees)
    gain = (null_model(problem).deviance - greedy.deviance) / max(leaves, 1)
    entropy = log(2 * len(problem.bits))
    return 1.5 * gain / entropy, entropy / 8
