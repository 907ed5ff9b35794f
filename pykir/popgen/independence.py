"""A score test of no LD between two loci, from the calls at those two alone.

A Wald test would take its variance at the estimate, which ambiguous calls let drift to a boundary
where that variance vanishes. Everything here is evaluated under independence instead.
"""

import numpy as np
import scipy

from pykir.core.runtime import kernel
from pykir.haplotypes.diplotypes import COLLAPSED, Diplotypes
from pykir.haplotypes.posterior import Posterior
from pykir.popgen.uncertainty import missing_information

_MOST_CELLS = 400
_LEAST_OBSERVED = 0.01  # of the information on a contrast; less is mostly noise


def p_value(e: Posterior, states: list[np.ndarray], alleles: list[np.ndarray]) -> float:
    """Both are per haplotype, at each locus. For certain, phased calls this is Pearson's χ²."""
    if e.constants is None and e.discarded.any():
        # With no prior to keep them listed, the diplotypes that speak against the fitted LD are
        # the ones that get dropped, and the rest would confirm any LD.
        return np.nan
    counts = np.where(np.arange(len(e.counts)) == COLLAPSED, 0, e.counts)
    share = counts / counts.sum()
    numbers = _pooled([np.bincount(own, share) for own in alleles], counts.sum())
    i, j = (number[own] for number, own in zip(numbers, alleles, strict=True))
    p, q = np.bincount(i, share), np.bincount(j, share)
    cell, size = (i * len(q) + j).astype(np.int32), len(p) * len(q)

    one, other = states
    frequency = np.bincount(one, share)[one] * np.bincount(other, share)[other]
    kind = one.astype(np.int64) * (other.max() + 1) + other
    pairs, probability, people = _under_independence(e.pairs, e.people, kind, frequency)
    if not len(people):
        return np.nan
    weight = probability * people.repeat(pairs.sizes)
    together = np.bincount(cell[pairs.first] * size + cell[pairs.second], weight, size**2)
    together = together.reshape(size, size) + together.reshape(size, size).T
    table = together.sum(axis=0)
    unranked = np.full(len(cell), -1)
    lost, _ = missing_information(pairs, probability, people, cell[:, None], size, unranked, 0)

    contrasts = np.kron(_contrasts(p), _contrasts(q))
    score = table @ contrasts / np.sqrt(table.sum())
    # Against the scores' sum of squares, the share that is missing lies between 0 and 1.
    values, vectors = np.linalg.eigh(contrasts.T @ (np.diag(table) + together) @ contrasts)
    scaled = contrasts @ (vectors / np.sqrt(values.clip(1e-6)) @ vectors.T)
    missing, vectors = np.linalg.eigh(scaled.T @ lost @ scaled)
    observed = (1 - missing).clip(_LEAST_OBSERVED)
    if size == 4 and p.min() * q.min() * table.sum() < 1:
        # Too sparse for χ²: the exact test, of as many certain chromosomes as these are worth.
        table = (table - (1 - observed) * table.sum() * np.outer(p, q).ravel()).clip(0)
        return float(scipy.stats.fisher_exact(np.rint(table).astype(int).reshape(2, 2)).pvalue)
    return float(scipy.special.chdtrc(len(score), ((score @ vectors) ** 2 / observed).sum()))


def _contrasts(p: np.ndarray) -> np.ndarray:
    """Allele × contrast, uncorrelated and with mean 0 and variance 1 at these frequencies."""
    centred = (np.eye(len(p)) - p)[:, :-1]
    return centred @ np.linalg.inv(np.linalg.cholesky(centred.T * p @ centred)).T


def _pooled(shares: list[np.ndarray], chromosomes: float) -> list[np.ndarray]:
    """Each allele's new number. The rarest are merged until Cochran's rule holds: no expected count
    under 1, and at most a fifth under 5."""
    numbers = [np.arange(len(own)) for own in shares]
    while max(map(len, shares)) > 2:
        expected = chromosomes * np.outer(*shares)
        if expected.min() >= 1 and (expected < 5).mean() <= 0.2 and expected.size <= _MOST_CELLS:
            break
        k = int(np.argmin([own.min() if len(own) > 2 else np.inf for own in shares]))
        kept, gone = np.sort(np.argsort(shares[k], kind="stable")[:2])
        new = np.insert(np.arange(len(shares[k]) - 1), gone, kept)
        shares[k], numbers[k] = np.bincount(new, shares[k]), new[numbers[k]]
    return numbers


@kernel
def _under_independence(
    pairs: Diplotypes, people: np.ndarray, kind: np.ndarray, frequency: np.ndarray
) -> tuple[Diplotypes, np.ndarray, np.ndarray]:
    """One pair for each two `kind`s of haplotype that a pattern has, with its probability at these
    frequencies of the kinds; and the people of the patterns that have any."""
    offsets, first, second, _ = pairs
    slots = 2
    for p in range(len(people)):
        while slots < 2 * (offsets[p + 1] - offsets[p]):
            slots *= 2
    # A hash table of pairs of kinds, whose entries count only for the pattern that wrote them.
    keys, writer = np.empty((slots, 2), np.int64), np.full(slots, -1)
    ones, others, mass = np.empty_like(first), np.empty_like(second), np.empty(len(first))
    starts, theirs, size, patterns = np.zeros_like(offsets), np.empty_like(people), 0, 0
    for p in range(len(people)):
        total = 0.0
        for c in range(offsets[p], offsets[p + 1]):
            a, b = first[c], second[c]
            low, high = min(kind[a], kind[b]), max(kind[a], kind[b])
            own = frequency[a] * frequency[b] * (1 + (low != high))
            if a == COLLAPSED or b == COLLAPSED or own == 0:
                continue
            at = (low * 40_503 + high * 97) & (slots - 1)
            while writer[at] == p and (keys[at, 0] != low or keys[at, 1] != high):
                at = (at + 1) & (slots - 1)
            if writer[at] != p:
                writer[at], keys[at, 0], keys[at, 1] = p, low, high
                ones[size], others[size], mass[size] = a, b, own
                size, total = size + 1, total + own
        if total > 0:
            for c in range(starts[patterns], size):
                mass[c] /= total
            theirs[patterns], starts[patterns + 1], patterns = people[p], size, patterns + 1
    found = Diplotypes(starts[: patterns + 1], ones[:size], others[:size], np.ones(size))
    return found, mass[:size], theirs[:patterns]
