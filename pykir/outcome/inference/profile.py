"""The profile of a likelihood that has Firth's penalty: its tests and intervals."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import scipy
from scipy import linalg

from pykir.numerics.firth import FirthStep
from pykir.numerics.linear_algebra import solve
from pykir.numerics.significance import critical_value
from pykir.outcome.fitting import joint_em
from pykir.outcome.fitting.joint_em import JointFit, Parameters
from pykir.outcome.fitting.likelihood import Likelihood

_TOLERANCE = 1e-3  # of a refit, whose objective is then right to about its square
_DECISIVE, _STEPS = (2.7, 20.0), 3  # likelihood ratios: for one term, p from 0.1 to 0.00001
_FARTHEST = 50.0  # standard errors from the estimate; a limit beyond that is infinite


def held_at(
    result: Likelihood, contrasts: np.ndarray, values: np.ndarray, near: JointFit | None = None
) -> JointFit:
    """The best fit with contrasts × coefficients = values. The penalty stays the whole model's."""
    return _refitted(result, contrasts, _start(result, contrasts, values, near or result.merged)[0])


def best_held_at(result: Likelihood, contrasts: np.ndarray, values: np.ndarray) -> JointFit:
    """One jump can land on a lower local maximum than steps reach, as those to an interval's limit
    do. So both are tried, where that could decide a test."""
    jumped = held_at(result, contrasts, values)
    ratio = 2 * (result.fit.objectives[-1] - jumped.objectives[-1])
    if result.fit.model.is_certain or not _DECISIVE[0] < ratio < _DECISIVE[1] * len(values):
        return jumped
    walked, estimate = result.merged, contrasts @ result.fit.parameters.coefficients
    for step in np.linspace(estimate, values, _STEPS + 1)[1:]:
        walked = held_at(result, contrasts, step, walked)
    return max(jumped, walked, key=lambda fit: (fit.converged, fit.objectives[-1]))


def _start(
    result: Likelihood, contrasts: np.ndarray, values: np.ndarray, near: JointFit
) -> tuple[Parameters, float]:
    """With the objective there. The other coefficients follow as the normal approximation says,
    unless they are better left alone."""
    assert result.penalty is not None
    model, start, own = near.model, near.parameters, result.by_model.own
    gap, family = values - contrasts @ start.coefficients, model.weighted(near.expectation.weights)
    starts = []
    for link in own @ (contrasts @ own).T, contrasts.T:
        beta = start.coefficients + link @ solve(contrasts @ link, gap)
        at = Parameters(start.frequency, beta, family.best_nuisance(model.x.dot(beta)))
        starts.append((at, joint_em.expect(model, at).log_likelihood - result.penalty(beta)))
    return max(starts, key=lambda one: one[1])


def _refitted(result: Likelihood, contrasts: np.ndarray, start: Parameters) -> JointFit:
    assert result.penalty is not None
    model, own = result.merged.model, result.by_model.own
    if not len(start.nuisance) and not model.rows.prior.is_reestimated:
        directions = own @ linalg.null_space(contrasts @ own)
        if directions.size and (climbed := _climbed(result, start, directions)).converged:
            return climbed
    step = FirthStep(result.penalty, linalg.null_space(contrasts))
    return joint_em.maximise(model, step, start, _TOLERANCE)


def _climbed(result: Likelihood, start: Parameters, directions: np.ndarray) -> JointFit:
    """Where the coefficients are the only parameters, a quasi-Newton search is quicker than the EM.
    Along `directions` the observed information is about the identity."""
    model, penalty = result.merged.model, result.penalty
    assert penalty is not None

    @lru_cache(maxsize=1)
    def fit_at(position: tuple[float, ...]) -> JointFit:
        at = start._replace(coefficients=start.coefficients + directions @ position)
        found = joint_em.expect(model, at)
        objective = found.log_likelihood - penalty(at.coefficients)
        return JointFit(model, at, found, found.log_likelihood, result.fit.converged, [objective])

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        fit = fit_at(tuple(position))
        gradient = penalty.gradient(fit.parameters.coefficients) - fit.gradient
        return -fit.objectives[0], gradient @ directions

    options = {"gtol": _TOLERANCE, "ftol": 0.0, "maxcor": 30}
    best = scipy.optimize.minimize(
        loss, np.zeros(directions.shape[1]), method="L-BFGS-B", jac=True, options=options
    )
    fit = fit_at(tuple(best.x))
    return replace(fit, converged=fit.converged and np.abs(best.jac).max() <= _TOLERANCE)


def profile_interval(result: Likelihood, contrast: np.ndarray, level: float) -> tuple[float, float]:
    """The values of a contrast that the penalised likelihood ratio does not reject."""
    root = _critical_root(result, contrast, level)
    return _limit(result, contrast, -root), _limit(result, contrast, root)


def profile_covers(result: Likelihood, contrast: np.ndarray, value: float, level: float) -> float:
    """1 if that interval holds the value, else 0; NaN if the refit fails."""
    least = result.fit.objectives[-1] - _critical_root(result, contrast, level) ** 2 / 2
    held = contrast[None], np.array([value])
    if _start(result, *held, result.merged)[1] >= least:  # a refit could only raise it
        return 1.0
    fit = best_held_at(result, *held)
    return float(fit.objectives[-1] >= least) if fit.converged else np.nan


def _critical_root(result: Likelihood, contrast: np.ndarray, level: float) -> float:
    return float(critical_value(level) / np.sqrt(result.share_despite_priors(contrast[None])))


def _limit(result: Likelihood, contrast: np.ndarray, root: float) -> float:
    """Newton's method on the signed root of the likelihood ratio, which is nearly linear; kept
    between the distances that are known to be too near and too far."""
    assert result.penalty is not None
    fit, side, wanted = result.merged, np.sign(root), abs(root)
    estimate = contrast @ fit.parameters.coefficients
    se = float(np.linalg.norm(contrast @ result.by_model.own))
    near, far, distance, inside = 0.0, np.inf, wanted * se, fit
    for _ in range(40):
        fit = held_at(result, contrast[None], np.array([estimate + side * distance]), inside)
        reached = np.sqrt(max(2 * (result.fit.objectives[-1] - fit.objectives[-1]), 1e-12))
        if reached < wanted and distance >= _FARTHEST * se:
            return side * np.inf
        near, far = (distance, far) if reached < wanted else (near, distance)
        inside = fit if reached < 1.5 * wanted else inside
        gradient = fit.gradient - result.penalty.gradient(fit.parameters.coefficients)
        # Along this path, what is left of the others' gradients does not count.
        path = result.by_model.own @ (contrast @ result.by_model.own) / se**2
        slope = -side * (gradient @ path) / reached
        step = (wanted - reached) / slope if slope > 0 else np.inf
        if abs(step) < 1e-2 * se or far - near < 1e-5 * se:
            distance = np.clip(distance + step, near, far)
            return float(estimate + side * distance) if fit.converged else np.nan
        is_between = near < distance + step < min(far, 3 * distance)
        distance = distance + step if is_between else min((near + far) / 2, 3 * distance)
    return np.nan
