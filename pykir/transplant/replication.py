"""`replicate`: every model against every endpoint, adjusted alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes
from pykir.calls.tables import Source
from pykir.core.display import who_was_left_out
from pykir.core.errors import InputError, silenced, some, warn
from pykir.core.runtime import single_threaded, track
from pykir.haplotypes.cohort import Groups
from pykir.haplotypes.reconstruction import Panel, Reconstruction
from pykir.numerics.matrix import dense
from pykir.numerics.significance import false_discovery, holm
from pykir.outcome.associate import associate
from pykir.outcome.association import Association
from pykir.outcome.design.imputed import completed_tables
from pykir.outcome.design.matching import for_outcome
from pykir.outcome.design.transplants import read_transplants
from pykir.outcome.inference.curves import curves
from pykir.outcome.summary import firth_caution
from pykir.scores.allele_sets import Unsupported
from pykir.scores.expectation import Hla, read_hla
from pykir.scores.motifs import content_of
from pykir.scores.published import published
from pykir.scores.rules import Rule, rule_of
from pykir.transplant.baseline import EVERYONE, baseline
from pykir.transplant.endpoints import Endpoint, Named, by_name, endpoints_of, families
from pykir.transplant.result import PER_UNIT, Replication

MOST_MODELS, MOST_ENDPOINTS = 200, 20
_DONOR = "donor_id"


@single_threaded()
def replicate(
    fit: Reconstruction | Panel,
    transplants: Source | Sequence[Source],
    endpoints: Named,
    covariates: str | Sequence[str] = "1",
    models: Named | None = None,
    family: Named = "cox",
    *,
    donor: str | None = None,
    recipient: str | None = None,
    donor_hla: Hla | None = None,
    recipient_hla: Hla | None = None,
    calls: Genotypes | None = None,
    groups: Groups = None,
    ties: str = "efron",
    phenotype_id: str | None = None,
) -> Replication:
    """Test models of donor KIR against each endpoint of a cohort, with one set of covariates.

    Args:
        fit: The donors' KIR, from `reconstruct`; or a panel, with `calls`.
        transplants: A file or table with a row per transplant; or a list of imputed tables.
        endpoints: Name → outcome, as in `{"Relapse": "Surv(months, status == 'relapse')"}`. A
            status with several causes and no comparison gives an endpoint for each.
        covariates: As in `age + disease_risk + strata(centre)`, or a list of them.
        models: Names from `kir_models`, or name → score. By default all published models that the
            typing supports; the others are named in `refused`.
        family: For endpoints with competing events: `cox` (cause-specific) or `finegray`. Or
            endpoint → family.
        donor: The column with each donor's id, as in the calls; by default any `donor_id`. Donors
            may repeat.
        recipient: The column with each recipient's id, as in `recipient_hla`.
        donor_hla: The donors' HLA typing: a file, a table, calls or a fit.
        recipient_hla: The recipients' HLA typing. By default both come from the table's columns.
        calls: The calls of donors who are not in `fit`. They are phased against it.
        groups: Their populations, if `fit` has groups.
        ties: `efron` or `breslow`, for tied times.
        phenotype_id: The column with the transplants' own ids.

    Returns:
        The `table` of hazard ratios, the `curves`, and the `baseline` table.

    Examples:
        >>> registry = pykir.simulate_registry(200)
        >>> fit = pykir.reconstruct(pykir.read_calls(registry.calls))
        >>> given = fit, registry.transplants, "Surv(months, status)", "age", "bx_donor"
        >>> list(pykir.replicate(*given, donor="donor_id").table["class"])
        ['A/A', 'B/x', 'A/A', 'B/x']
    """
    texts = by_name("models", list(published()) if models is None else models, MOST_MODELS)
    outcomes, right = by_name("endpoints", endpoints, MOST_ENDPOINTS), _right_side(covariates)
    people = for_outcome(fit, calls, groups)
    first, every = completed_tables(transplants)[0], list[Endpoint]()
    if donor is None and phenotype_id is None and first.first_of(_DONOR) is not None:
        donor = _DONOR
    links: dict[str, Any] = {"phenotype_id": phenotype_id, "donor": donor, "recipient": recipient}
    typings = {"donor_hla": donor_hla, "recipient_hla": recipient_hla}
    links |= {name: read_hla(own) for name, own in typings.items() if own is not None}
    for name, text in outcomes.items():
        table = read_transplants(replace(first, notes=[]), people, **links, formula=f"{text} ~ 1")
        every += endpoints_of(table, name, text)
    by_name("endpoints", [own.name for own in every], len(every))
    family_of, content = families(family, every), content_of(people)

    rules: dict[str, Rule] = {}
    fits: dict[tuple[str, str], Association] = {}
    drawn: dict[tuple[str, str], pd.DataFrame] = {}
    refused, cautions = [], []
    for model, text in track(texts.items(), "Fitting"):
        term = text if text.lower() in published() else f"({text})"  # else * is an interaction
        try:
            rule = rule_of(content, text)
            with silenced():
                for own in every:
                    formula, name = f"{own.outcome} ~ {right}", family_of[own.name]
                    fits[model, own.name] = associate(
                        people, transplants, formula, name, [term], ties=ties, **links
                    )
                if rule.labels:
                    found, remarks = _curves(people, transplants, every, term, links)
                    drawn |= {(model, name): own for name, own in found.items()}
                    own_remarks = (text for text in remarks if text not in people.cautions)
                    cautions += [f"Curves of {model}: {text}" for text in own_remarks]
        except Unsupported as error:
            if models is not None:
                raise
            refused.append((model, str(error).partition(": ")[2]))
        else:
            rules[model] = rule
    if not rules:
        raise InputError(f"The typing supports no published model. For one: {refused[0][1]}")

    order = [(model, own.name) for own in every for model in rules]
    result = Replication(
        table=_adjusted(_stacked({key: _rows(rules[key[0]], fits[key]) for key in order})),
        curves=_stacked({key: drawn[key] for key in order if key in drawn}),
        baseline=_baseline(rules, {model: fits[model, every[0].name] for model in rules}),
        models=pd.DataFrame([_described(model, texts[model]) for model in rules]),
        refused=pd.DataFrame(refused, columns=["model", "reason"]),
        left_out=_stacked({key: fits[key].left_out for key in order}),
        fits={key: fits[key] for key in order},
        prior=people,
        endpoints=every,
        settings={
            "endpoints": {own.name: own.outcome for own in every},
            "covariates": right,
            "models": {model: texts[model] for model in rules},
            "family": family_of,
            "ties": ties,
            **{name: links[name] for name in ("donor", "recipient", "phenotype_id")},
            "seed": people.settings["seed"],
        },
        cautions=[f"The model {model} was not fitted: {why}" for model, why in refused]
        + _once({key: _cautions(fits[key]) for key in order})
        + cautions,
        notes=_once({key: fits[key].remarks() for key in order})
        + [
            f"{own.name} has no curves, which need a status with one level for censoring (0 or "
            "censored) and one for this event."
            for own in every
            if own.curves_from is None
        ],
    )
    warn(result.cautions + who_was_left_out(result.anywhere_left_out))
    return result


def _right_side(covariates: str | Sequence[str]) -> str:
    parts = [covariates] if isinstance(covariates, str) else covariates
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise InputError("covariates is text, as in 'age + strata(centre)', or a list of texts.")
    return " + ".join(parts).strip().removeprefix("~").strip() or "1"


def _described(model: str, text: str) -> dict[str, str]:
    own = published().get(text.lower())
    if own is None:
        return {"model": model, "title": model, "rule": text, "source": "", "note": ""}
    title = own.title if model == text else model
    return {
        "model": model,
        "title": title,
        "rule": own.rule,
        "source": own.source,
        "note": own.note,
    }


def _stacked(tables: dict[tuple[str, str], pd.DataFrame]) -> pd.DataFrame:
    keys = ["model", "endpoint"]
    if not tables:
        return pd.DataFrame(columns=keys)
    return pd.concat(tables, names=keys).reset_index(keys).reset_index(drop=True)


def _cautions(fit: Association) -> list[str]:
    """Firth's is the same for all fits, as the table has each one's reason."""
    firth = firth_caution(fit.likelihood) if fit.likelihood else None
    brief = "Events are few, so Firth's penalty was used, with profile-likelihood intervals."
    return [brief if text == firth else text for text in fit.cautions]


def _once(texts: dict[tuple[str, str], list[str]]) -> list[str]:
    """Each text with the fits that it is about, unless that is all."""
    found = []
    for text in dict.fromkeys(text for own in texts.values() for text in own):
        keys = [key for key, own in texts.items() if text in own]
        models, endpoints = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
        if len(keys) == len(texts):
            found.append(text)
        elif len(keys) == sum(model in models for model, _ in texts):
            found.append(f"{some(models)}: {text}")
        elif len(keys) == sum(endpoint in endpoints for _, endpoint in texts):
            found.append(f"{some(endpoints)}: {text}")
        else:
            found.append(f"{some(map(' with '.join, keys))}: {text}")
    return found


def _classes(rule: Rule, fit: Association, weights: np.ndarray) -> pd.DataFrame:
    """Each row of the table's probability of each class, from the weights of its diplotypes."""
    model = fit.joint.model
    if not rule.labels:
        return pd.DataFrame({PER_UNIT: np.ones(len(model.data.y))})
    person, values = model.rows.person, dense(model.rows.design(fit.terms, model.data.columns))
    sums = np.column_stack([np.bincount(person, weights * own) for own in values.T])
    others = sums / np.bincount(person, weights)[:, None]
    shares = np.column_stack([1 - others.sum(axis=1), others]).round(12).clip(0, 1)
    return pd.DataFrame(shares, columns=list(rule.labels))


def _first_rows(fit: Association) -> np.ndarray:
    """Of each transplant, which may have several intervals of follow-up."""
    return np.unique(fit.joint.model.data.transplant, return_index=True)[1]


def _rows(rule: Rule, fit: Association) -> pd.DataFrame:
    # Given the outcome: else a class's events would be diluted with those of the others.
    each = [
        (_classes(rule, one, one.joint.expectation.weights), one) for one in fit.imputed or [fit]
    ]
    people = sum(shares.iloc[_first_rows(one)].sum() for shares, one in each) / len(each)
    events = sum(shares[one.joint.model.data.y > 0].sum() for shares, one in each) / len(each)
    classes = each[0][0]
    own = fit.coefficients[[column.is_genetic for column in fit.columns]]
    own = own.set_axis(classes.columns[bool(rule.labels) :]).reindex(classes.columns)
    reference = rule.labels[0] if rule.labels else "one unit less"
    if rule.labels and np.asarray(people)[0] < 0.5:  # another class has taken the reference's place
        own = own.iloc[:0].reindex(classes.columns)
        own["note"] = ["", *[f"not estimable: nobody is {reference}"] * (len(own) - 1)]
    with np.errstate(over="ignore"):
        ratios = np.exp(own[["estimate", "ci_low", "ci_high"]])
    table = pd.DataFrame(
        {
            "compared_with": np.where(classes.columns == reference, "", reference),
            "people": np.round(people, 6),
            "events": np.round(events, 6),
            **ratios.rename(columns={"estimate": "hazard_ratio"}),
            "p_value": own["p_value"],
            "p_holm": np.nan,
            "p_fdr": np.nan,
            "family": fit.settings["family"],
            "note": own["note"].fillna(""),
        }
    )
    return table.rename_axis("class").reset_index()


def _adjusted(table: pd.DataFrame) -> pd.DataFrame:
    p = table["p_value"].dropna()
    if len(p):
        table.loc[p.index, "p_holm"] = holm(p.to_numpy())
        table.loc[p.index, "p_fdr"] = false_discovery(p.to_numpy())
    return table


def _baseline(rules: dict[str, Rule], fits: dict[str, Association]) -> pd.DataFrame:
    """Classes here have not seen the outcome."""

    def described(fit: Association, rule: Rule | None) -> pd.DataFrame:
        columns, classes, each = [], [], fit.imputed or [fit]
        for one in each:
            model, first = one.joint.model, _first_rows(one)
            columns.append(
                model.data.columns[list(dict.fromkeys(model.data.adjusted_for))].iloc[first]
            )
            shares = pd.DataFrame({EVERYONE: np.ones(len(model.data.y))})
            shares = _classes(rule, one, model.without_outcome.weights) if rule else shares
            classes.append(shares.iloc[first] / len(each))
        return baseline(pd.concat(columns), pd.concat(classes))

    tables = {"": described(max(fits.values(), key=lambda fit: fit.n), None)}
    tables |= {model: described(fits[model], rule) for model, rule in rules.items() if rule.labels}
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)


def _curves(
    people: Reconstruction,
    transplants: Source | Sequence[Source],
    endpoints: list[Endpoint],
    term: str,
    links: dict[str, Any],
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """By endpoint, and their cautions. Competing causes share one estimate."""
    outcomes = dict.fromkeys(own.curves_from for own in endpoints if own.curves_from)
    found, cautions = {}, []
    for outcome in outcomes:
        try:
            result = curves(people, transplants, outcome, term, **links)
        except InputError as error:  # the fits have read these data, and they stand
            cautions.append(f"none could be drawn. {error}")
            continue
        cautions += result.cautions
        for own in (own for own in endpoints if own.curves_from == outcome):
            table = result.table[result.table["cause"] == own.cause] if own.cause else result.table
            measure = "cumulative incidence" if own.cause else "survival"
            found[own.name] = table.assign(cause=measure).rename(columns={"cause": "measure"})
    return found, list(dict.fromkeys(cautions))
