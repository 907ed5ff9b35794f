"""`associate`: whether the genes affect an outcome."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes
from pykir.calls.tables import Source
from pykir.core.display import who_was_left_out
from pykir.core.errors import InputError, as_list, number, one_of, some, warn, whole
from pykir.core.runtime import single_threaded, track
from pykir.haplotypes.cohort import Groups
from pykir.haplotypes.reconstruction import Panel, Reconstruction
from pykir.numerics.elastic_net import ElasticNet
from pykir.numerics.families import regression_family
from pykir.numerics.families.base import TIES
from pykir.numerics.glmnet import Glmnet
from pykir.outcome.association import Association
from pykir.outcome.design.covariates import with_covariates
from pykir.outcome.design.formula import Data, inferred_family, sides
from pykir.outcome.design.imputed import completed_tables
from pykir.outcome.design.matching import for_outcome, matched
from pykir.outcome.design.meanings import (
    Meaning,
    of_catalogued,
    of_slopes,
    without_empty_references,
)
from pykir.outcome.design.model import Model
from pykir.outcome.design.phenotypes import Phenotypes
from pykir.outcome.design.prior import Prior
from pykir.outcome.design.products import Product, products, slopes
from pykir.outcome.design.terms import CNV, MAX_TERMS, Catalogue
from pykir.outcome.design.transplants import Transplants, read_transplants
from pykir.outcome.fitting import second_start, stepwise
from pykir.outcome.fitting.likelihood import Likelihood, maximum_likelihood
from pykir.outcome.fitting.penalized import Tuning, penalize
from pykir.outcome.pooled_association import PooledAssociation
from pykir.outcome.summary import ON_EXPECTATIONS
from pykir.region.genes import same_locus
from pykir.scores.expectation import Hla, read_hla
from pykir.scores.expression import about
from pykir.scores.score import CODINGS, Count, Score

MODELS = ("alleles", "haplotypes", "stepwise", "penalized")
_LEAST_COPIES = 10
_MOST_ENTRIES = 10_000_000  # pairs × terms, in a penalised model


@single_threaded()
def associate(
    fit: Reconstruction | Panel,
    phenotypes: Source | Sequence[Source],
    formula: str,
    family: str | None = None,
    terms: str | Sequence[str] = "alleles",
    cnv: str = "copies",
    *,
    donor: str | None = None,
    recipient: str | None = None,
    donor_hla: Hla | None = None,
    recipient_hla: Hla | None = None,
    calls: Genotypes | None = None,
    groups: Groups = None,
    ties: str = "efron",
    coding: str = "additive",
    term_loci: str | Sequence[str] | None = None,
    min_frequency: float | None = None,
    reference: str | Sequence[str] | None = None,
    candidates: str | Sequence[str] | None = None,
    event: object = None,
    test: str = "wald",
    penalized: bool = False,
    alpha: float = 0.5,
    lambda_rule: str = "1se",
    folds: int = 10,
    stepwise_p: float = 0.1,
    backend: str = "native",
    phenotype_id: str | None = None,
    tol: float = 1e-7,
    seed: int = 0,
) -> Association:
    """Test whether genes, alleles or haplotypes affect an outcome, allowing for uncertain calls.

    Args:
        fit: From `reconstruct`; or a panel, with `calls`.
        phenotypes: A file or table of outcomes and covariates. People are matched by id.
            Several imputed tables, in a list or with a column `.imp`, are pooled.
        formula: The outcome and covariates: `y ~ age`, `Surv(time, event) ~ age + strata(centre)`.
        family: `gaussian`, `binomial`, `cox` or `finegray`; by default as suits the outcome.
        terms: `alleles`, `haplotypes`, `stepwise`, `penalized`, or a list of terms.
        cnv: A duplicated gene counts as its `copies`, as a `fraction` of each, or `separate`.
        donor: The column with each donor's id, as in the calls, if a row is a transplant.
        recipient: The column with each recipient's id, as in `recipient_hla`.
        donor_hla: For terms such as `donor.C1`: a file, a table, calls or a fit.
        recipient_hla: Likewise, for `recipient.C1`. By default both come from the table's columns.
        calls: The calls of people who are not in `fit`. They are phased against it.
        groups: Their populations, if `fit` has groups.
        ties: How a Cox model treats tied times: `efron` or `breslow`.
        coding: `additive`, `dominant` or `recessive`.
        term_loci: Build terms from these loci only. All loci still inform the diplotypes.
        min_frequency: Rarer alleles and haplotypes are pooled. By default 1%, or 10 copies.
        reference: Alleles, or a haplotype, to compare with.
        candidates: With `terms="haplotypes"`: those that get a term, in place of the common ones.
        event: The level of the outcome that is the event; for `finegray`, the cause of interest.
        test: Whether each term's `p_value` is from a `wald` test or a likelihood ratio (`lrt`).
        penalized: Use the elastic net on whichever terms were asked for.
        alpha: The elastic net's share of lasso.
        lambda_rule: `min` takes the best λ, and `1se` the largest within a standard error of it.
        folds: The number of folds in the cross-validation that chooses the elastic net's λ.
        stepwise_p: The p-value under which a term enters a stepwise model, and stays.
        backend: `r` runs glmnet in place of the `native` elastic net.
        phenotype_id: The column of ids; by default the one that the calls' ids came from.
        tol: The largest step of the EM, in SDs, at which it has converged.
        seed: For the folds, and the sample of diplotypes where there are too many.

    Returns:
        The model, with tables of `coefficients` and of `tests` by locus.

    Examples:
        >>> cohort = pykir.simulate(n=200).calls
        >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
        >>> table = pykir.associate(fit, cohort, "y ~ 1").coefficients
    """
    one_of("ties", ties, TIES)
    one_of("cnv", cnv, CNV)
    one_of("coding", coding, CODINGS)
    one_of("test", test, ("wald", "lrt"))
    one_of("lambda_rule", lambda_rule, ("1se", "min"))
    one_of("backend", backend, ("native", "r"))
    names = as_list(terms)
    kind = names[0] if len(names) == 1 and names[0] in MODELS else "list"
    penalized = bool(penalized) or kind == "penalized"
    if penalized and kind == "stepwise":
        raise InputError("A model is either stepwise or penalized.")
    if candidates is not None and kind != "haplotypes":
        raise InputError("candidates are for terms='haplotypes'.")
    if backend == "r" and not penalized:
        raise InputError("backend='r' runs glmnet, so it needs a penalized model.")
    settings = {
        "formula": formula,
        "family": family,
        "ties": ties,
        "recipient": recipient,
        "terms": names if kind == "list" else kind,
        "cnv": cnv,
        "coding": coding,
        "term_loci": as_list(term_loci),
        "min_frequency": None
        if min_frequency is None
        else number("min_frequency", min_frequency, 0, 0.5),
        "reference": as_list(reference),
        "candidates": as_list(candidates),
        "test": test,
        "penalized": penalized,
        "alpha": number("alpha", alpha, 0.001, 1),
        "lambda_rule": lambda_rule,
        "folds": whole("folds", folds, 3, 100),
        "stepwise_p": number("stepwise_p", stepwise_p, 0, 1),
        "backend": backend,
        "tol": number("tol", tol, 1e-10, 1e-3),
        "seed": whole("seed", seed, 0, 2**53),
    }
    panel, fit = fit, for_outcome(fit, calls, groups)
    tables = completed_tables(phenotypes)
    if tables[1:] and (penalized or kind == "stepwise" or test == "lrt"):
        raise InputError(
            "Imputed tables are pooled by Rubin's rules, which need fixed terms and Wald's tests. "
            "Leave out stepwise, penalized and test='lrt'."
        )
    hla = [None if own is None else read_hla(own) for own in (donor_hla, recipient_hla)]
    keys = phenotype_id, donor, recipient
    read = [read_transplants(own, fit, *keys, *hla, formula=formula) for own in tables]
    each = [
        _fitted(*_matched(panel, fit, table, settings, event))
        for table in (track(read, "Fitting imputations") if read[1:] else read)
    ]
    result = PooledAssociation.of(each) if each[1:] else each[0]
    warn(result.cautions + who_was_left_out(result.left_out))
    return result


def with_terms(alleles: Association, terms: str, candidates: Sequence[str] = ()) -> Association:
    """Another of `MODELS` for the people of this model of alleles, without reading them again. Of
    candidate haplotypes, the first is the reference."""
    settings = alleles.settings | {"terms": terms, "penalized": terms == "penalized"}
    if candidates:
        settings |= {"candidates": list(candidates), "reference": list(candidates[:1])}
    model = alleles.joint.model
    people = _People(
        alleles.panel, alleles.prior, alleles.table, model.rows.prior, model.data, alleles.left_out
    )
    return _fitted(people, [], settings, alleles.unselected)


class _People(NamedTuple):
    panel: Reconstruction | Panel
    fit: Reconstruction
    table: Transplants
    prior: Prior
    data: Data
    left_out: pd.DataFrame


def _matched(
    panel: Reconstruction | Panel,
    fit: Reconstruction,
    table: Transplants,
    settings: dict[str, Any],
    event: object,
) -> tuple[_People, list[Product], dict[str, Any]]:
    """With the listed terms, and the settings as the table completes them."""
    formula, terms = settings["formula"], settings["terms"]
    name = settings["family"] or inferred_family(table, formula, event)
    family = regression_family(name).with_ties(settings["ties"])
    listed = _listed(fit, terms, settings["cnv"], table) if isinstance(terms, list) else []
    formula = with_covariates(
        "~".join(sides(formula)), [p.columns for p in listed if not p.genetic]
    )
    settings = settings | {"formula": formula, "family": name}
    settings |= {"phenotype_id": table.id_header, "donor": table.donor_header}
    needed = [column for own in listed for column in own.reads]
    found = matched(fit, table, formula, family, event, needed)
    return _People(panel, fit, table, *found), listed, settings


def _fitted(
    people: _People,
    listed: list[Product],
    settings: dict[str, Any],
    of_alleles: Likelihood | None = None,
) -> Association:
    panel, fit, table, prior, data, left_out = people
    terms, coding, penalized = settings["terms"], settings["coding"], settings["penalized"]
    kind, notes = "list" if isinstance(terms, list) else terms, list(table.table.notes)
    catalogue = _catalogue(fit, prior, settings)
    found, meanings = _terms(catalogue, prior, kind, listed, data, settings, notes)
    if penalized and len(prior.posterior.probability) * len(found) > _MOST_ENTRIES:
        most = max(_MOST_ENTRIES // (len(found) * len(prior.share)), 20)
        prior = prior.thinned(most, np.random.default_rng(settings["seed"]))

    def coded(own: list[Any]) -> list[Score]:
        return own if kind == "list" else [term.coded(coding) for term in own]

    def build(own: list[Any]) -> Model:
        return Model.of(prior, data, coded(own))

    chosen, tol = list[Count](), settings["tol"]
    fitted: dict[str, Any]
    if penalized:
        backend = Glmnet if settings["backend"] == "r" else ElasticNet
        alpha, rule, folds, seed = (settings[k] for k in ("alpha", "lambda_rule", "folds", "seed"))
        net = penalize(build(found), Tuning(alpha, rule, folds, seed, backend, tol))
        fitted = {"joint": net.fit, "likelihood": None, "aliases": net.aliases}
        fitted |= {"folds": net.folds, "penalty": net.penalty, "cross_validation": net.curve}
        notes += [ON_EXPECTATIONS] * net.is_on_expectations
    else:
        if kind == "stepwise" and of_alleles:
            best = of_alleles
        else:
            best = maximum_likelihood(model := build(found), None, tol)
            if (kind, coding) == ("haplotypes", "additive") and data.family.is_linear and found:
                best = second_start.best_of_two(best, model, found, catalogue, build, tol)
        plain = best
        if kind == "stepwise":
            best, chosen = stepwise.select(catalogue, plain, build, settings["stepwise_p"], tol)
        fitted = {"joint": best.fit, "likelihood": best, "aliases": best.aliases}
        fitted |= {"unselected": plain, "selected": {t.name for t in found + chosen if chosen}}

    def terms_on(other: Reconstruction) -> list[Score]:
        both = _catalogue(other, prior, settings)
        own = _terms(both, prior, kind, listed, data, settings, [])[0]
        longer = (stepwise.parts_of(term, both.alleles) for term in chosen)
        return coded(own + [reduce(Count.on_one_chromosome_with, parts) for parts in longer])

    by_locus: dict[str, list[str]] = {}
    for term in found:
        if len(term.loci) == 1:
            by_locus.setdefault(catalogue.loci[term.loci[0]].name, []).append(term.name)
    return Association(
        prior=fit,
        panel=panel,
        table=table,
        settings=settings,
        left_out=left_out,
        terms=coded(found + chosen),
        terms_on=terms_on,
        terms_by_locus=by_locus,
        meanings=without_empty_references(meanings, fitted["aliases"])
        | of_catalogued(chosen, coding, catalogue),
        other_headers=[h for h in table.table.headers if h != table.id_header],
        references=catalogue.references,
        pooled=catalogue.pooled,
        notes=notes,
        **fitted,
    )


def _listed(fit: Reconstruction, names: list[str], cnv: str, table: Phenotypes) -> list[Product]:
    e = fit.posterior
    every = Catalogue(fit.locus_states, e.haplotypes[:, 1:], e.counts, cnv)
    listed = [own for name in names for own in products(name, every, table.has)]
    for own in (own for own in listed if own.reads != own.columns):
        with about(":".join(own.genetic)):
            for name in own.reads:
                table.require(name)
    return listed


def _catalogue(fit: Reconstruction, prior: Prior, settings: dict[str, Any]) -> Catalogue:
    for name in settings["term_loci"]:
        if not any(same_locus(name, locus) for locus in fit.loci):
            raise InputError(f"The fit has no locus {name!r}. It has: {some(fit.loci, 20)}.")
    wanted = settings["term_loci"] or fit.loci
    at = [i for i, locus in enumerate(fit.loci) if any(same_locus(locus, w) for w in wanted)]
    least = settings["min_frequency"]
    return Catalogue(
        [fit.locus_states[i] for i in at],
        fit.posterior.haplotypes[:, 1:][:, at],
        np.pad(prior.counts, (0, len(fit.posterior.haplotypes) - len(prior.counts))),
        settings["cnv"],
        max(0.01, _LEAST_COPIES / (2 * len(prior.pattern))) if least is None else least,
        settings["reference"],
    )


def _terms(
    catalogue: Catalogue,
    prior: Prior,
    kind: str,
    listed: list[Product],
    data: Data,
    settings: dict[str, Any],
    notes: list[str],
) -> tuple[list[Any], dict[str, Meaning]]:
    """The genetic terms, and what they and the covariates measure."""
    terms: list[Any]
    own = slopes(listed, catalogue, settings["coding"], data.columns, prior.posterior.pairs)
    meanings = of_slopes(own, settings["coding"], catalogue, data)
    if kind == "list":
        terms = list({slope.score.name: slope.score for slope in own}.values())
        notes += catalogue.notes
        adjusted = set(map(str.lower, data.adjusted_for))
        notes += dict.fromkeys(
            f"{column} is not in the formula, so {':'.join((*p.genetic, *p.columns))} also "
            f"carries any effect of {column} itself."
            for p in listed
            for column in p.columns
            if column.lower() not in adjusted
        )
    elif kind == "penalized":
        terms, complete = catalogue.saturated()
        if complete:
            notes.append(
                f"Terms are complete up to {complete} loci; of longer ones, the commonest fill "
                f"the limit of {MAX_TERMS:,}."
            )
    else:
        is_whole = kind == "haplotypes"
        terms = catalogue.haplotypes(settings["candidates"]) if is_whole else catalogue.alleles
    for name in catalogue.chosen_references:
        if name not in catalogue.references.values():
            raise InputError(f"{name!r} cannot be the reference: it is not among these terms.")
    clashes = {term.name for term in terms} & set(data.covariates)
    if clashes:
        raise InputError(f"{min(clashes)} is both a covariate and a genetic term.")
    needs_terms = settings["penalized"] or data.covariates.columns.empty
    if len(terms) > MAX_TERMS or (needs_terms and not terms):
        raise InputError(
            f"There are {len(terms):,} terms; a model takes 1 to {MAX_TERMS:,}. Change "
            "min_frequency."
        )
    return terms, of_catalogued(terms, settings["coding"], catalogue) | meanings
