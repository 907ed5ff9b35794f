"""Predictions that average over each person's diplotypes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from pykir.core.errors import InputError, some
from pykir.haplotypes.cohort import GROUP
from pykir.haplotypes.diplotypes import COLLAPSED, NO_STATE
from pykir.haplotypes.outcome_prior import OutcomePrior
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.outcome.design.covariates import column_like, covariates_like, levels_of
from pykir.outcome.design.formula import Data
from pykir.outcome.design.links import Links
from pykir.outcome.design.model import Model
from pykir.outcome.design.prior import Prior
from pykir.outcome.design.rows import PersonRows
from pykir.outcome.design.transplants import Transplants
from pykir.outcome.inference.absolute_risk import Risks, strata_of
from pykir.outcome.inference.incidence import checked_times
from pykir.region.genes import same_locus
from pykir.scores.score import Score


def possible_values(
    fit: Reconstruction, table: pd.DataFrame, scores: Sequence[Score], links: Links | None = None
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """A row for each value of the scores that a person may have: who, how probable, and the
    value. `table` is indexed by the ids of calls, and has the columns that the scores read."""
    position = fit.ids.get_indexer(table.index)
    if (
        lacks := (position < 0) | (fit.posterior.uncollapsed[fit.posterior.pattern[position]] == 0)
    ).any():
        raise InputError(
            f"The fit has no diplotype for {some(table.index[lacks])}; reconstruct with them."
        )
    rows = PersonRows.of(Prior.of(OutcomePrior(fit.posterior), position, links), scores)
    weights = rows.expect(np.ones(1), np.zeros(len(rows.person))).weights
    return (
        rows.person,
        weights / rows.weight[rows.person],
        sparse.csr_array(rows.design(scores, table)),
    )


def like(data: Data, table: Transplants, terms: list[Score], needs_strata: bool) -> Data:
    """Other rows, read as the model's own were. They have no outcome."""
    read = list(dict.fromkeys(name for term in terms for name in term.columns))
    for name in read:
        table.require(name)
    links = table.links(read)
    columns = {name: column_like(table, name, levels_of(data.columns[name])) for name in read}
    nothing = np.zeros(len(table.ids))
    return replace(
        data,
        ids=table.ids,
        donors=table.donors,
        links=links,
        columns=pd.DataFrame(columns, table.ids),
        covariates=covariates_like(table, data.specification),
        strata=strata_of(table, data) if needs_strata else nothing.astype(int),
        y=nothing,
        time=nothing,
        start=None,
        competing=None,
        cluster=None,
    )


def term_values(
    fit: Reconstruction, terms: list[Score], people: Data
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """Each term's and covariate's value in each row; whose row it is, and how probable. Whoever
    lacks the HLA that a term reads has one row, of NaN."""
    sides = [own.person for own in people.links.hla] if people.links else []
    has_hla = np.min([np.zeros(len(people.ids)), *sides], axis=0) >= 0
    typed, others = people.subset(np.flatnonzero(has_hla)), np.flatnonzero(~has_hla)
    person, probability, genetic = possible_values(
        fit, typed.columns.set_axis(typed.donors), terms, typed.links
    )
    person = np.append(np.flatnonzero(has_hla)[person], others)
    columns = np.vstack([genetic.toarray(), np.full((len(others), len(terms)), np.nan)]).T
    values = dict(zip((term.name for term in terms), columns, strict=True))
    values |= {str(name): own.to_numpy()[person] for name, own in people.covariates.items()}
    return values, person, np.append(probability, np.ones(len(others)))


def predicted(
    model: Model,
    beta: np.ndarray,
    values: dict[str, np.ndarray],
    person: np.ndarray,
    probability: np.ndarray,
    type: str,
) -> np.ndarray:
    """Cause × person, from `term_values`."""
    eta = np.zeros((model.data.causes, len(person)))
    for column, size in zip(model.columns, beta, strict=True):
        eta[column.cause] += size * values[column.term]
    each = model.family.mean(eta) if type == "response" else eta
    return np.array([np.bincount(person, probability * own) for own in each])


def risk_table(
    people: Data, times: float | Sequence[float], risks: Risks, has_intervals: bool
) -> pd.DataFrame:
    causes = [f" ({name})" for name in people.events] if people.causes > 1 else [""]
    parts = ["", "_ci_low", "_ci_high"] if has_intervals else [""]
    columns = {
        f"risk_{time:g}{cause}{part}": own[i, k]
        for i, time in enumerate(checked_times(times))
        for k, cause in enumerate(causes)
        for part, own in zip(parts, risks, strict=False)
    }
    return pd.DataFrame({"id": people.ids} | columns)


def after_haplotypes_of(known: Reconstruction, new: Reconstruction) -> Reconstruction:
    """The new people, with loci and haplotypes that extend the known ones and keep their
    numbers."""
    e, loci, columns = new.posterior, [], [new.posterior.haplotypes[:, GROUP]]
    for locus in known.locus_states:
        at = next((i for i, name in enumerate(new.loci) if same_locus(name, locus.name)), None)
        if at is None:
            raise InputError(
                f"The new people's fit lacks {locus.name}; phase them against a panel."
            )
        number = {state: i for i, state in enumerate(locus.states)}
        own = [number.setdefault(state, len(number)) for state in new.locus_states[at].states]
        loci.append(replace(locus, states=list(number)))
        columns.append(np.array([*own, NO_STATE])[e.haplotypes[:, at + 1]])
    haplotypes = np.vstack([known.posterior.haplotypes, np.column_stack(columns)[1:]])
    renumbered = np.append(COLLAPSED, np.arange(len(known.posterior.haplotypes), len(haplotypes)))
    e = replace(e, haplotypes=haplotypes, pairs=e.pairs.renumbered(renumbered))
    return replace(new, locus_states=loci, posterior=e)
