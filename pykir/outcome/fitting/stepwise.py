"""The paper's forward-backward working model, on p-values from the observed likelihood."""

from collections.abc import Callable

import numpy as np

from pykir.numerics.significance import upper_tail
from pykir.outcome.design.model import Column, Model
from pykir.outcome.design.terms import Catalogue
from pykir.outcome.fitting.joint_em import carried_over
from pykir.outcome.fitting.likelihood import Likelihood, maximum_likelihood
from pykir.scores.score import Count

_SEARCH_TOLERANCE = 1e-4
_MOST_CANDIDATES = 200


def select(
    catalogue: Catalogue,
    alleles: Likelihood,
    build: Callable[[list[Count]], Model],
    level: float,
    tolerance: float,
) -> tuple[Likelihood, list[Count]]:
    """Add pairs of significant alleles and eliminate backwards; then triples, and so on."""
    significant = {
        c.term
        for c, p in zip(alleles.fit.model.columns, alleles.p_values, strict=True)
        if p < level
    }
    seeds = [term for term in catalogue.alleles if term.name in significant]
    current, selected, longest = alleles, list[Count](), seeds
    while longest:
        room = min(
            _MOST_CANDIDATES,
            len(alleles.fit.model.data.y) // 2 - len(selected) - len(catalogue.alleles),
        )
        candidates = sorted(_longer(catalogue, longest, seeds), key=catalogue.count, reverse=True)
        candidates = candidates[: max(room, 0)]
        if not candidates:
            break
        terms = selected + candidates
        current = _eliminate(catalogue.alleles, terms, current, build, level)
        kept = {column.term for column in current.fit.model.columns}
        selected = [term for term in terms if term.name in kept]
        longest = [term for term in candidates if term.name in kept]
    if not selected:
        return alleles, []
    model = build(catalogue.alleles + selected) if current.aliases else current.fit.model
    return maximum_likelihood(model, carried_over(current.fit, model), tolerance), selected


def parts_of(term: Count, alleles: list[Count]) -> list[Count]:
    return [a for a in alleles if f"~{a.name}~" in f"~{term.name}~" and a.loci[0] in term.loci]


def _longer(catalogue: Catalogue, terms: list[Count], alleles: list[Count]) -> list[Count]:
    """Each term with one more allele, from any other locus."""
    by_name = {allele.name: allele for allele in alleles}
    found = {}
    for term in terms:
        own = parts_of(term, alleles)
        for allele in by_name.values():
            if allele.loci[0] not in term.loci:
                parts = sorted([*own, allele], key=lambda part: part.loci)
                name, loci = "~".join(p.name for p in parts), tuple(p.loci[0] for p in parts)
                longer = Count(name, term.values * allele.values, loci)
                if catalogue.count(longer) >= catalogue.least_count:
                    found[name] = longer
    return list(found.values())


def _eliminate(
    alleles: list[Count],
    terms: list[Count],
    current: Likelihood,
    build: Callable[[list[Count]], Model],
    level: float,
) -> Likelihood:
    while True:
        model = build(alleles + terms)
        current = maximum_likelihood(model, carried_over(current.fit, model), _SEARCH_TOLERANCE)
        dropped = _worst(current, {term.name for term in terms}, level)
        if not dropped:
            return current
        present = {column.term for column in current.fit.model.columns}
        terms = [term for term in terms if term.name in present - dropped]


def _worst(current: Likelihood, removable: set[str], level: float) -> set[str]:
    """Remove terms one by one, updating the others by the normal approximation to save refits."""
    columns: list[Column] = current.fit.model.columns
    beta, covariance = current.fit.parameters.coefficients.copy(), np.nan_to_num(current.covariance)
    at = {name: [j for j, c in enumerate(columns) if c.term == name] for name in sorted(removable)}
    dropped = {name for name, own in at.items() if own and not np.diag(covariance)[own].all()}
    at = {name: own for name, own in at.items() if own and name not in dropped}
    while at:
        where = np.array(list(at.values()))
        blocks = covariance[where[:, :, None], where[:, None, :]]
        pulls = np.linalg.solve(blocks, beta[where][:, :, None])[:, :, 0]
        statistics = (beta[where] * pulls).sum(axis=1)
        worst = int(np.argmin(statistics))
        if upper_tail(statistics[worst], where.shape[1]) <= level:
            break
        name = list(at)[worst]
        link = covariance[:, at.pop(name)]
        beta -= link @ pulls[worst]
        covariance = covariance - link @ np.linalg.solve(blocks[worst], link.T)
        dropped.add(name)
    return dropped
