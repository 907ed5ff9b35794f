"""`proportional_hazards`: Grambsch and Therneau's (1994) score test, in the observed likelihood."""

from typing import Any

import numpy as np
import pandas as pd

from pykir.core.errors import InputError, one_of
from pykir.core.runtime import single_threaded
from pykir.numerics.linear_algebra import solve_sparse
from pykir.numerics.matrix import Matrix, dense
from pykir.numerics.missing_information import Scores
from pykir.numerics.significance import upper_tail
from pykir.outcome.association import Association
from pykir.outcome.design.formula import Data
from pykir.outcome.fitting.information import derivatives, nuisance_scores
from pykir.outcome.fitting.joint_em import JointFit
from pykir.outcome.inference.deviance import whole_term
from pykir.outcome.inference.rubin import pooled_wald

TRANSFORMS = ("km", "rank", "identity", "log")


@single_threaded()
def proportional_hazards(association: Association, transform: str = "km") -> pd.DataFrame:
    """Test whether each term's hazard ratio changes with time, as R's `cox.zph` does.

    Args:
        association: A Cox or Fine and Gray's model, from `associate`.
        transform: The scale of time on which the change is linear: `km` (one less the Kaplan-Meier
            curve), `rank`, `identity` or `log`.

    Returns:
        `term`, `chisq`, `df` and `p_value`, and `GLOBAL` for all terms together; with competing
        events, for each `cause`. A small p-value speaks against proportional hazards.

    Examples:
        >>> cohort = pykir.simulate("demo", n=200, family="cox").calls
        >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
        >>> result = pykir.associate(fit, cohort, "Surv(time, event) ~ 1", terms=["b_content"])
        >>> list(pykir.proportional_hazards(result)["term"])
        ['b_content', 'GLOBAL']
    """
    one_of("transform", transform, TRANSFORMS)
    if not isinstance(association, Association) or not association.joint.model.family.is_survival:
        raise InputError("Proportional hazards are tested in a survival model from associate.")
    if association.likelihood is None or not association.converged:
        raise InputError("A model that is penalised, or did not converge, has no valid test.")
    each = [_efficient_score(own.joint, transform) for own in association.imputed or [association]]
    (scores, variances), model = map(np.array, zip(*each, strict=True)), association.joint.model
    terms, rows = np.array([whole_term(column.term) for column in model.columns]), []
    for k, cause in enumerate(model.data.events):
        of_cause = np.array([column.cause == k for column in model.columns], dtype=bool)
        sets = {str(term): of_cause & (terms == term) for term in terms[of_cause]}
        for term, tested in (sets | {"GLOBAL": of_cause}).items():
            chisq, p_value = _test(scores[:, tested], variances[:, tested][:, :, tested])
            rows.append((term, cause, chisq, int(tested.sum()), p_value))
    table = pd.DataFrame(rows, columns=["term", "cause", "chisq", "df", "p_value"])
    return table if model.data.causes > 1 else table.drop(columns="cause")


def _test(scores: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """The first axis is the imputations'. Where time cannot be told from a constant, none."""
    if not scores.size or np.linalg.eigvalsh(variances).min() < 1e-7:
        return np.nan, np.nan
    covariances = np.linalg.inv(variances)
    slopes = np.einsum("mij,mj->mi", covariances, scores)
    if len(scores) > 1:
        return pooled_wald(slopes, covariances, np.inf)
    chisq = float(scores[0] @ slopes[0])
    return chisq, float(upper_tail(chisq, scores.size))


def _efficient_score(fit: JointFit, transform: str) -> tuple[np.ndarray, np.ndarray]:
    """Of the slopes in time, given the coefficients; and its variance."""
    (score, information), width = _score_and_information(fit, transform), fit.model.x.width
    across = information[:width, width:]
    pull = np.linalg.pinv(information[:width, :width], hermitian=True) @ across
    return score[width:] - pull.T @ score[:width], information[width:, width:] - across.T @ pull


def _score_and_information(fit: JointFit, transform: str) -> tuple[np.ndarray, np.ndarray]:
    """Of the coefficients, and then of their slopes in time; each column is scaled by its SD.

    Columns are centred on their means among those at risk. That frees them of the baseline hazard,
    but for the information that uncertain genotypes lose (Louis 1982).
    """
    model, at, weights = fit.model, fit.parameters, fit.expectation.weights
    family: Any = model.weighted(weights)  # one with risk sets
    x, risk = dense(model.x.expanded()) / model.spread, family.mean(model.x.dot(at.coefficients))
    (slot, _, steps), hazard = family.risk_sets, np.exp(at.nuisance)[:, None]
    at_risk = family.sums_at_risk(None, risk)
    means = family.sums_at_risk(Matrix(x), risk) / at_risk
    sizes = np.diff(steps)
    slot_of_step, of_slot = np.repeat(np.arange(len(sizes)), sizes), np.zeros(len(sizes))
    of_row = _scaled_times(model.data, transform)[:, model.rows.person].ravel()
    of_slot[slot[family.y > 0]] = of_row[family.y > 0]
    time = of_slot[slot_of_step, None]
    at_death = Matrix(means).binned(slot_of_step, 1 / sizes[slot_of_step], len(sizes))[slot]

    scores, moments = [], []
    for power in range(3):
        expected = risk[:, None] * family.sums_by_row(hazard * time**power)
        spread = x.T @ (family.weights[:, None] * expected * x)
        moments.append(spread - means.T @ (hazard * at_risk * time**power * means))
        if power < 2:
            observed = (family.y * of_slot[slot] ** power)[:, None] * (x - at_death)
            of_means = risk[:, None] * family.sums_by_row(hazard * time**power * means)
            scores.append(observed - expected * x + of_means)
    score = np.hstack(scores).reshape(model.data.causes, len(weights), -1).sum(axis=0)
    information = np.block([moments[:2], moments[1:]])

    missing, own, d = (
        model.rows.missing_information(weights),
        Scores(Matrix(score)),
        derivatives(fit)[1],
    )
    baseline = nuisance_scores(model, d)
    lost, cross = missing.dense(own), dense(missing.between(own, baseline))
    of_baseline = d.information - missing.between(baseline, baseline)
    return weights @ score, information - lost - cross @ solve_sparse(of_baseline, cross.T)


def _scaled_times(data: Data, transform: str) -> np.ndarray:
    """Cause × row of the table: its time, transformed, and centred among that cause's events."""
    found = []
    for cause in range(1, data.causes + 1):
        has_event, time = data.y == cause, data.time
        if transform == "log" and (time[has_event] <= 0).any():
            raise InputError("An event at time 0 has no logarithm; choose another transform.")
        if transform == "km":
            time = 1 - _survival_before(data, has_event)
        elif transform != "identity":
            time = (
                pd.Series(time).rank().to_numpy()
                if transform == "rank"
                else np.log(time.clip(1e-300))
            )
        found.append((time - time[has_event].mean()) / (time[has_event].std() or 1))
    return np.array(found)


def _survival_before(data: Data, has_event: np.ndarray) -> np.ndarray:
    """Kaplan-Meier's, of all strata together, just before each row's time."""
    times, events = np.unique(data.time[has_event], return_counts=True)
    stop = data.time if data.competing is None else np.where(data.competing, np.inf, data.time)
    entered = len(stop) if data.start is None else np.searchsorted(np.sort(data.start), times)
    survival = np.cumprod(1 - events / (entered - np.searchsorted(np.sort(stop), times)))
    return np.append(1, survival)[np.searchsorted(times, data.time)]
