"""The EM for haplotype frequencies, accelerated.

It works on counts, not frequencies, with the objective log-likelihood − Σ counts, which has the
same maximum. People whose probabilities have settled can then be frozen while the others go on,
and convergence is judged on everyone.
"""

from typing import NamedTuple

import numpy as np

from pykir.core.runtime import kernel
from pykir.haplotypes.diplotypes import COLLAPSED, FLOOR, Diplotypes
from pykir.numerics.fixed_point import FixedPoint

_SMALL_PROBLEM = 2_000  # pairs below which freezing people saves nothing


class Problem(NamedTuple):
    pairs: Diplotypes
    people: np.ndarray
    frozen_counts: np.ndarray


class Solution(NamedTuple):
    counts: np.ndarray
    converged: bool
    iterations: int  # in passes over all pairs


def iterate(
    pairs: Diplotypes,
    people: np.ndarray,
    start: np.ndarray,
    collapsed_frequency: float,
    tol: float,
    steps: int,
) -> np.ndarray:
    """The paper's plain EM, until no frequency moves by `tol` in a step."""
    problem = Problem(pairs, people, np.zeros(len(start)))
    counts = np.maximum(start, FLOOR)
    for _ in range(steps):
        counts[COLLAPSED] = _held(counts, collapsed_frequency)
        before, counts = counts, _step(*problem, counts, False)[0]
        if np.abs(counts - before).max() < tol * 2 * people.sum():
            break
    return counts


def maximise(
    pairs: Diplotypes,
    people: np.ndarray,
    start: np.ndarray,
    collapsed_frequency: float,
    tol: float,
    max_iterations: int,
) -> Solution:
    """Iterate until every frequency is within about `tol` of a maximum."""
    problem = Problem(pairs, people, np.zeros(len(start)))
    counts = np.maximum(start, FLOOR)
    size = max(len(pairs.first), 1)
    # Of one step, in copies. Hundreds of steps may remain; small problems can afford more margin.
    tolerance = tol * 2 * people.sum() / (1_000 if size < 50_000 else 100)
    spent, converged = 0, False
    while spent < max_iterations * size and not converged:
        counts[COLLAPSED] = _held(counts, collapsed_frequency)
        counts, converged, work = _solve(problem, counts, tolerance, max_iterations * size - spent)
        spent += work
        converged &= abs(_held(counts, collapsed_frequency) - counts[COLLAPSED]) < tolerance
        converged = bool(converged) and not _revive(problem, counts, tolerance)
    return Solution(counts, converged, -(-spent // size))


def _held(counts: np.ndarray, frequency: float) -> float:
    """The count that gives the collapsed haplotype this frequency."""
    if len(counts) == 1 or frequency > 1 - 1e-9:
        return float(counts[COLLAPSED])
    return max(frequency / (1 - frequency) * counts[1:].sum(), FLOOR)


class _Counts(FixedPoint):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.passes, self.scored = problem, 0, (np.zeros(0), np.zeros(0))

    def step(self, x: np.ndarray) -> np.ndarray:
        if x is self.scored[0]:
            return self.scored[1]
        self.passes += 1
        return _step(*self.problem, x, False)[0]

    def objective(self, x: np.ndarray) -> float:
        after, objective = _step(*self.problem, x, True)
        self.passes, self.scored = self.passes + 1, (x, after)
        return objective

    def feasible(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, FLOOR, out=x)


def _solve(problem: Problem, counts: np.ndarray, tolerance: float, budget: int) -> Solution:
    """`budget` and the result's `iterations` count pairs, since passes differ in length."""
    size, em = max(len(problem.pairs.first), 1), _Counts(problem)
    spent, cycles = 0, 1
    while spent < budget:
        left = (budget - spent) // (3 * size) + 1
        cycles, em.passes = left if size < _SMALL_PROBLEM else min(cycles, left), 0
        for _ in range(cycles):
            counts, converged = em.cycle(counts, tolerance)
            if converged:
                return Solution(counts, True, spent + em.passes * size)
        spent += em.passes * size
        if spent >= budget:
            break
        moving, haplotypes = _still_moving(problem, em.previous, counts, 0.02 * tolerance)
        spent += size
        if 0 < len(moving.pairs.first) < 0.5 * size:
            own = _solve(
                moving, counts[haplotypes], 0.5 * tolerance, min(budget - spent, 20 * size)
            )
            counts[haplotypes], spent, cycles = own.counts, spent + own.iterations, 1
        else:
            cycles = min(2 * cycles, 16)
    return Solution(counts, False, spent)


def _revive(problem: Problem, counts: np.ndarray, tolerance: float) -> bool:
    """Raise counts that grow but are too small to show it, which EM would take for zeros."""
    growth = _step(*problem, counts, False)[0] / counts - 1
    asleep = (growth > 10 * tolerance) & (growth * counts < tolerance) & (counts < 0.05)
    counts[asleep] = np.minimum(2 * tolerance / growth[asleep], 0.1).clip(1e-3)
    return bool(asleep.any())


@kernel
def _step(
    pairs: Diplotypes, people: np.ndarray, frozen: np.ndarray, counts: np.ndarray, score: bool
) -> tuple[np.ndarray, float]:
    """One EM step; and with `score`, the objective before it."""
    offsets, first, second, factor = pairs
    after = frozen.copy()
    objective = 0.0
    for p in range(len(people)):
        total = 0.0
        for c in range(np.uint64(offsets[p]), np.uint64(offsets[p + 1])):
            total += factor[c] * counts[np.uint32(first[c])] * counts[np.uint32(second[c])]
        scale = people[p] / total
        for c in range(np.uint64(offsets[p]), np.uint64(offsets[p + 1])):
            one, other = np.uint32(first[c]), np.uint32(second[c])
            share = scale * factor[c] * counts[one] * counts[other]
            after[one] += share
            after[other] += share
        if score:
            objective += people[p] * np.log(total)
    for h in range(1, len(counts)):
        after[h] = max(after[h], FLOOR)
        if score:
            objective += (frozen[h] * np.log(counts[h]) if frozen[h] > 0 else 0.0) - counts[h]
    after[COLLAPSED] = counts[COLLAPSED]
    return after, objective


@kernel
def _still_moving(
    problem: Problem, before: np.ndarray, counts: np.ndarray, tolerance: float
) -> tuple[Problem, np.ndarray]:
    """The problem of the people whose probabilities changed, and the haplotypes that it holds."""
    (offsets, first, second, factor), people, frozen = problem
    frozen = frozen.copy()
    number = np.full(len(counts), -1, dtype=np.int32)
    haplotypes = np.zeros(len(counts), dtype=np.int64)
    number[COLLAPSED], used = 0, 1
    new_offsets, new_people = np.zeros_like(offsets), np.empty_like(people)
    new_first, new_second = np.empty_like(first), np.empty_like(second)
    new_factor = np.empty_like(factor)
    patterns = pairs = 0
    for p in range(len(people)):
        old_total = total = change = 0.0
        own = range(np.uint64(offsets[p]), np.uint64(offsets[p + 1]))
        for c in own:
            one, other = np.uint32(first[c]), np.uint32(second[c])
            old_total += factor[c] * before[one] * before[other]
            total += factor[c] * counts[one] * counts[other]
        old_scale, scale = people[p] / old_total, people[p] / total
        for c in own:
            one, other = np.uint32(first[c]), np.uint32(second[c])
            old = old_scale * before[one] * before[other]
            change = max(change, factor[c] * abs(scale * counts[one] * counts[other] - old))
            if change > tolerance:
                break
        for c in own:
            one, other = np.uint32(first[c]), np.uint32(second[c])
            share = scale * factor[c] * counts[one] * counts[other]
            if change <= tolerance:
                frozen[one] += share
                frozen[other] += share
            elif share > 1e-4 * tolerance:
                for h in (one, other):
                    if number[h] < 0:
                        number[h], haplotypes[used] = used, h
                        used += 1
                new_first[pairs], new_second[pairs] = number[one], number[other]
                new_factor[pairs] = factor[c]
                pairs += 1
        if pairs > new_offsets[patterns]:
            new_people[patterns] = people[p]
            patterns += 1
            new_offsets[patterns] = pairs
    kept = Diplotypes(
        new_offsets[: patterns + 1], new_first[:pairs], new_second[:pairs], new_factor[:pairs]
    )
    return Problem(kept, new_people[:patterns], frozen[haplotypes[:used]]), haplotypes[:used]
