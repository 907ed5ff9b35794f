"""From the best model of each size to one `LogicModel`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pykir.calls.tables import Source
from pykir.core.errors import InputError, some
from pykir.core.folders import PathLike
from pykir.logic.data.inputs import Inputs, read_inputs
from pykir.logic.data.outcome import Fit, Outcome
from pykir.logic.data.trees import predictors_in, tree_values
from pykir.logic.model import LogicModel
from pykir.logic.search.annealing import Size
from pykir.logic.selection import diplotype_draws
from pykir.logic.selection.analysis import Analysis, Candidate, simplest_near_best
from pykir.numerics.folds import deal_folds
from pykir.outcome.design.covariates import INTERCEPT
from pykir.outcome.inference.coefficients import INFERENCE, intervals, uncentred

_PENALISED = "penalised: the data do not bound it"


def chosen_model(
    analysis: Analysis,
    inputs: Inputs,
    candidates: dict[Size, Candidate],
    test: Source | None,
    genotypes: PathLike | None,
    settings: dict[str, Any],
) -> LogicModel:
    """The model of the size that was given, or that the test set or the folds prefer."""
    data, found = inputs.data, analysis.predictors
    notes = [f"Searched {len(found.names):,} predictors: {some(found.names)}."]
    notes += inputs.sources.genotypes.notes if inputs.sources.genotypes else []
    notes += [*dict.fromkeys(inputs.sources.table.people.table.notes), *found.notes]
    sizes = pd.DataFrame(list(candidates), columns=["trees", "leaves"])
    sizes["score"] = [own.fit.score for own in candidates.values()]
    size, source, refitted = max(candidates), "as given", None
    has_choice = len(candidates) > 2  # the model without trees is always there
    if test is not None:
        others, values = _test_set(analysis, inputs, candidates, (test, genotypes), settings)
        scores = {
            k: others.outcome.score(c.fit.coefficients, values[k]) for k, c in candidates.items()
        }
        sizes["test"] = list(scores.values())
        if has_choice:
            size, source = simplest_near_best(pd.DataFrame([scores])), "from the test set"
        else:  # had the test set chosen the size, its p-values would be too small
            refitted = _coefficients(others.outcome.fit(values[size]), others.outcome, inputs)
        if len(others.left_out):
            notes.append(f"Left out of the test set as incomplete: {some(others.left_out['id'])}.")
    elif has_choice:
        training, tested = analysis.cross_validate(list(candidates), _folds(inputs, settings))
        size, source = simplest_near_best(tested), "from cross-validation"
        sizes["train"], sizes["test"] = training.mean().array, tested.mean().array
        sizes["test_se"] = tested.sem().array
    sizes["chosen"] = [own == size for own in candidates]
    sizes["rules"] = ["; ".join(map(str, own.trees)) for own in candidates.values()]
    best = candidates[size]
    return LogicModel(
        trees=best.trees,
        coefficients=_searched(_coefficients(best.fit, inputs.outcome, inputs), best.trees),
        score=best.fit.score,
        n=len(data.y),
        settings=settings | {"size_from": source, "size": list(size)},
        rules={},
        specification=data.specification,
        sizes=sizes,
        equivalents={},
        events={name: int(data.y.sum()) for name in data.events},
        left_out=inputs.left_out,
        notes=notes,
        test_coefficients=refitted,
        searched=analysis,
        candidates=candidates,
    )


def _test_set(
    analysis: Analysis,
    inputs: Inputs,
    candidates: dict[Size, Candidate],
    files: tuple[Source, PathLike | None],
    settings: dict[str, Any],
) -> tuple[Inputs, dict[Size, np.ndarray]]:
    """Its people, and each size's trees among them."""
    used = predictors_in(tree for own in candidates.values() for tree in own.trees)
    rules = [analysis.predictors.rules[name] for name in sorted(used)]
    like = replace(inputs, names=sorted({rule.column for rule in rules}))
    others = read_inputs(*files, None, settings | {"groups": None}, like)
    known, people = others.sources.values(rules, others.data.ids), len(others.data.y)
    return others, {k: tree_values(own.trees, known, people) for k, own in candidates.items()}


def _folds(inputs: Inputs, settings: dict[str, Any]) -> np.ndarray:
    column = settings["groups"]
    groups = inputs.data.columns[column].factorize()[0] if column else None
    if groups is not None and not groups.any():
        raise InputError(f"Everyone is in one group of {column}, so there are no folds.")
    y, rng = inputs.outcome.y, np.random.default_rng([settings["seed"], 3])
    shuffled = np.argsort(rng.random(len(y) if groups is None else groups.max() + 1))
    return deal_folds(settings["folds"], shuffled, y * inputs.outcome.family.has_events, groups)


def _term_names(inputs: Inputs, trees: int) -> list[str]:
    covariates = inputs.data.covariates.columns.drop(INTERCEPT, errors="ignore")
    return [INTERCEPT, *covariates, *(f"L{i + 1}" for i in range(trees))]


def _coefficients(fit: Fit, outcome: Outcome, named_as: Inputs) -> pd.DataFrame:
    trees = len(fit.coefficients) - 1 - outcome.covariates.shape[1]
    names = _term_names(named_as, trees)
    df = len(outcome.y) - 1 - len(outcome.usable_covariates) - trees
    se = np.sqrt(np.diag(fit.covariance).clip(0))
    is_loose = fit.is_penalised | ~(se > 0) | (se > 1e4 * (1 + np.abs(fit.coefficients)))
    is_aliased = np.zeros(len(names), dtype=bool)
    is_aliased[1 : len(names) - trees] = True
    is_aliased[1 + outcome.usable_covariates] = False
    table = intervals(
        names,
        np.where(is_aliased, np.nan, fit.coefficients),
        np.where(is_aliased | is_loose, np.nan, se),
        max(df, 1) if outcome.family.is_linear else np.inf,
    )
    reasons = ["not estimable: aliased with other covariates", _PENALISED]
    table["note"] = np.select([is_aliased, fit.is_penalised], reasons, "")
    return table[int(not outcome.family.has_intercept) :].reset_index(drop=True)


def _searched(table: pd.DataFrame, trees: list) -> pd.DataFrame:
    """The search chose the trees for looking good, so their usual inference would be false."""
    rules = {f"L{i}": str(tree) for i, tree in enumerate(trees, 1)}
    table["rule"] = [rules.get(term, "") for term in table["term"]]
    is_tree = table["rule"] != ""
    table.loc[is_tree | ((table["term"] == INTERCEPT) & is_tree.any()), INFERENCE] = np.nan
    table.loc[is_tree & (table["note"] == ""), "note"] = "searched for"
    return table


def refit_over_draws(
    model: LogicModel, analysis: Analysis, inputs: Inputs, genetic: diplotype_draws.Genes
) -> None:
    """Replace the first draw's model by the best of all draws, fitted by the likelihood."""
    size, draws = tuple(model.settings["size"]), model.settings["draws"]
    model.trees, model.score, model.stability = genetic.best_over_draws(
        analysis, size, model.candidates[size], draws
    )
    result = genetic.likelihood(inputs.data, model.trees)
    joint = result.fit
    beta, covariance = uncentred(joint.model, joint.parameters.coefficients, result.covariance)
    se = np.where(result.is_penalised, np.nan, np.sqrt(np.diag(covariance)))
    table = intervals([c.term for c in joint.model.columns], beta, se, result.df)
    table["note"] = f"with Firth's penalty: {result.reasons[0]}" if result.reasons else ""
    table.loc[table["term"].isin(c.term for c in result.separating), "note"] = _PENALISED
    names = _term_names(inputs, len(model.trees))[int(not inputs.data.family.has_intercept) :]
    table = table.set_index("term").reindex(names).reset_index().fillna({"note": "not estimable"})
    model.coefficients = _searched(table, model.trees)
    model.log_likelihood, model.converged = joint.log_likelihood, joint.converged
