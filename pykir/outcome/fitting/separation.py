"""Whether the maximum of the likelihood is finite."""

import numpy as np
from scipy import linalg

from pykir.numerics.matrix import Matrix
from pykir.outcome.design.covariates import INTERCEPT
from pykir.outcome.design.model import Model
from pykir.outcome.fitting import joint_em
from pykir.outcome.fitting.joint_em import JointFit, NewtonStep, Parameters

_VANISHED = 1e-8  # of the information that the same direction has without effects
_NO_EVENT = 0.5  # expected events that round to none


def unpenalised(model: Model, start: Parameters, tolerance: float) -> tuple[JointFit, np.ndarray]:
    """The fit, and the columns that separate. It is cut short once some clearly do."""

    def runs_away(fit: JointFit) -> bool:
        return len(fit.objectives) % 3 == 0 and bool(_separating(fit, _NO_EVENT / 100).any())

    if model.family.is_linear:
        return joint_em.maximise(model, NewtonStep(), start, tolerance), np.zeros(
            model.x.width, bool
        )
    fit = joint_em.maximise(model, NewtonStep(), start, tolerance, runs_away)
    return fit, _separating(fit, _NO_EVENT)


def _separating(fit: JointFit, least_events: float) -> np.ndarray:
    found = _lacks_events(fit, least_events) if fit.model.family.has_events else False
    return (found | _is_unbounded(fit)) & fit.model.where(lambda column: column.term != INTERCEPT)


def _lacks_events(fit: JointFit, least: float) -> np.ndarray:
    """Genetic terms whose carriers have no event, or all have one. Improbable diplotypes would
    keep such an estimate finite, but at a value that means nothing."""
    model, family = fit.model, fit.model.weighted(fit.expectation.weights)
    values = model.x.distinct
    carries = Matrix((values > 0) * 1.0, model.x.index)
    fewest = carries.tdot(family.weights * family.y)
    if not family.is_survival:
        fewest = np.minimum(fewest, carries.tdot(family.weights) - fewest)
    is_count = (values < 0).sum(axis=0) == 0
    return (fewest < least) & is_count & model.where(lambda column: column.is_genetic)


def _is_unbounded(fit: JointFit) -> np.ndarray:
    """The columns of any direction along which the likelihood has levelled off. Unlike the size of
    a coefficient or its error, this does not depend on units or collinearity."""
    model, x = fit.model, fit.model.x
    family, eta = model.weighted(fit.expectation.weights), x.dot(fit.parameters.coefficients)
    if np.ptp(eta) < -np.log(_VANISHED) / 2:
        return np.zeros(x.width, dtype=bool)
    null = np.full(len(eta), family.null_intercept)
    now, before = (family.hessian(x, own, family(own)) for own in (eta, null))
    scale = np.sqrt(np.diag(before).clip(1e-300))
    values, vectors = linalg.eigh(before / np.outer(scale, scale))
    whitening = vectors[:, values > 1e-12] / np.sqrt(values[values > 1e-12]) / scale[:, None]
    shares, directions = linalg.eigh(whitening.T @ now @ whitening)
    loadings = np.abs(whitening @ directions[:, shares < _VANISHED]) * scale[:, None]
    return (loadings > 0.1 * loadings.max(axis=0)).any(axis=1)
