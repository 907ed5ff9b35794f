"""Nested models side by side, as R's `anova` and `AIC` want them."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pykir.core.errors import InputError
from pykir.core.runtime import single_threaded
from pykir.numerics.significance import upper_tail
from pykir.outcome.association import Association
from pykir.outcome.design.covariates import INTERCEPT
from pykir.outcome.fitting import joint_em
from pykir.outcome.fitting.likelihood import Likelihood


def whole_term(name: str) -> str:
    """Without the level of a factor, or the number of a spline's column."""
    return re.sub(r"\[(?:T\..*?|\d+)\](?=:|$)", "", name)


def log_likelihood(result: Association) -> dict[str, float]:
    """Of the outcome given the calls, and its number of parameters."""
    if not _is_maximum(result):
        raise InputError(
            "This fit has no maximised likelihood, so no AIC: it is penalised, selected, pooled, "
            "robust to odd residuals, or did not converge."
        )
    return {"value": _given_calls(result.joint), "df": _parameters(result.joint)}


@single_threaded()
def analysis_of_deviance(results: Sequence[Association]) -> pd.DataFrame:
    """Each model against the one before; of one model, its terms in order. Without likelihood
    ratios, the table has only `term` and what `Association.test` gives."""
    if any(own.likelihood is None or own.selected for own in results):
        raise InputError("Penalised terms, and those that were searched for, have no valid test.")
    _require_same_outcomes(results)
    names = [str(k) for k in range(1, len(results) + 1)]
    has_ratios = (own.likelihood and own.likelihood.has_ratio_tests for own in results)
    if not (all(has_ratios) and all(map(_is_maximum, results))):
        return _wald_table(results, names)
    fits = [own.joint for own in results]
    if len(fits) == 1:
        names, fits = _term_by_term(fits[0])
    table = pd.DataFrame({"term": names, "log_likelihood": list(map(_given_calls, fits))})
    table["parameters"] = [own.model.x.width for own in fits]
    table["df"], table["lr"] = table["parameters"].diff(), 2 * table["log_likelihood"].diff()
    df, people = table["df"].abs().where(table["df"] != 0), len(fits[0].model.data.y)
    scale = np.sign(table["df"]) * [1, *(_share(*pair) for pair in pairwise(fits))]
    table["residual_df"] = people - table["parameters"]
    if not fits[0].model.family.is_linear:
        return table.assign(p_value=upper_tail(table["lr"] * scale, df))
    table["rss"] = people * np.exp(-2 * table["log_likelihood"] / people - 1) / (2 * np.pi)
    rss, left = table.loc[table["parameters"].idxmax(), ["rss", "residual_df"]]
    f = -table["rss"].diff() * scale / df / (rss / left)
    return table.assign(f=f, p_value=upper_tail(f * df, df, left))


def _is_maximum(result: Association) -> bool:
    found = result.likelihood
    is_plain = found and not (found.penalty or found.robust or result.selected or result.imputed)
    return bool(is_plain and result.converged)


def _given_calls(fit: joint_em.JointFit) -> float:
    return float(fit.log_likelihood - fit.model.rows.prior.posterior.log_likelihood)


def _parameters(fit: joint_em.JointFit) -> int:
    return fit.model.x.width + fit.model.family.is_linear


def _require_same_outcomes(results: Sequence[Association]) -> None:
    if len({len(own.imputed) for own in results}) > 1:
        raise InputError("The models were not fitted to the same imputed tables.")
    for one, other in pairwise(own.joint.model.data for own in results):
        if not one.ids.equals(other.ids):
            raise InputError(
                f"The models are of different people ({len(one.ids):,} and {len(other.ids):,} "
                "rows). Fit both to those who have all the covariates."
            )
        names = "y", "time", "start", "strata"
        is_same = all(np.array_equal(getattr(one, own), getattr(other, own)) for own in names)
        if not is_same or one.family is not other.family:
            raise InputError("The models differ in their outcome, family, ties or strata.")


def _term_by_term(fit: joint_em.JointFit) -> tuple[list[str], list[joint_em.JointFit]]:
    terms = dict.fromkeys(whole_term(column.term) for column in fit.model.columns)
    names, fits = [name for name in terms if name != INTERCEPT], [fit]
    for name in reversed(names):
        model = fits[0].model
        model = model.keeping(np.array([whole_term(own.term) != name for own in model.columns]))
        fits.insert(
            0, joint_em.maximise(model, joint_em.NewtonStep(), joint_em.starting_values(model))
        )
    return ["NULL", *names], fits


def _share(*fits: joint_em.JointFit) -> float:
    """Of a likelihood ratio, what is left once frequencies are not taken as known."""
    smaller, larger = sorted(fits, key=_parameters)
    added = larger.model.where(lambda column: column not in smaller.model.columns)
    return (
        Likelihood(larger, {}).share_despite_priors(np.eye(len(added))[added])
        if added.any()
        else 1.0
    )


def _wald_table(results: Sequence[Association], names: list[str]) -> pd.DataFrame:
    """Of one model, each term given all the others."""
    terms = [[column.term for column in own.joint.model.columns] for own in results]
    rows: list[dict[str, Any]] = [{"term": names[0]}] if results[1:] else []
    for name in dict.fromkeys(map(whole_term, terms[0])) if not rows else ():
        if name != INTERCEPT:
            own = [term for term in terms[0] if whole_term(term) == name]
            rows.append({"term": name} | results[0].test(own))
    for pair in pairwise(range(len(results))):
        smaller, larger = sorted(pair, key=lambda k: len(terms[k]))
        if not set(terms[smaller]) < set(terms[larger]):
            raise InputError(
                "These models have no likelihood ratio, so one must have all the other's terms."
            )
        added = sorted(set(terms[larger]) - set(terms[smaller]))
        rows.append({"term": names[pair[1]]} | results[larger].test(added))
    return pd.DataFrame(rows).reindex(columns=["term", "df", "wald", "lr", "p_value"])
