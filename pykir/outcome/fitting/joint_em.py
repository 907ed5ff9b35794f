"""The EM that maximises the likelihood of calls and outcomes together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pykir.haplotypes.diplotypes import COLLAPSED, FLOOR
from pykir.numerics import newton
from pykir.numerics.families.base import Family
from pykir.numerics.fixed_point import FixedPoint
from pykir.numerics.matrix import Matrix
from pykir.outcome.design.model import Model
from pykir.outcome.design.rows import FIXED, Expectation

MAX_CYCLES = 1_500
TOLERANCE = 1e-7
_WINDOW = 100
_COSTLY_HESSIAN = 100_000  # multiplications


class Parameters(NamedTuple):
    frequency: np.ndarray
    coefficients: np.ndarray
    nuisance: np.ndarray


class MStep(Protocol):
    def __call__(
        self, family: Family, x: Matrix, coefficients: np.ndarray, dispersion: float
    ) -> np.ndarray:
        """Coefficients at which loss / dispersion + penalty is no higher."""

    @property
    def penalty(self) -> Callable[[np.ndarray], float]: ...


@dataclass
class NewtonStep:
    """One step. A costly Hessian is renewed only now and then, once the first steps are over."""

    steps: int = 0
    hessian: np.ndarray | None = None

    def __call__(
        self, family: Family, x: Matrix, coefficients: np.ndarray, dispersion: float
    ) -> np.ndarray:
        is_costly = x.distinct.size * x.width > _COSTLY_HESSIAN or not family.has_intercept
        known = self.hessian if is_costly and self.steps > 5 and self.steps % 12 else None
        step = newton.fit(family, x, coefficients, steps=1, known_hessian=known)
        self.steps, self.hessian = self.steps + 1, step.hessian
        return step.coefficients

    def penalty(self, coefficients: np.ndarray) -> float:
        return 0.0


@dataclass
class JointFit:
    model: Model
    parameters: Parameters
    expectation: Expectation
    log_likelihood: float
    converged: bool
    objectives: list[float]  # penalised, after each cycle

    def on(self, model: Model) -> "JointFit":
        """For the same model with its people merged, or apart."""
        if model is self.model:
            return self
        return replace(self, model=model, expectation=expect(model, self.parameters))

    @property
    def gradient(self) -> np.ndarray:
        """Of the log-likelihood in the coefficients, times any dispersion."""
        family, x = self.model.weighted(self.expectation.weights), self.model.x
        return -x.tdot(family(x.dot(self.parameters.coefficients)).slope)

    @cached_property
    def within_class(self) -> np.ndarray:
        """Each of the layout's pairs' share of its class."""
        classes, frequency = self.model.rows.layout.classes, self.parameters.frequency
        joint = classes.factor * frequency[classes.first] * frequency[classes.second]
        return joint / self.expectation.class_prior[classes.owner]


def starting_values(model: Model) -> Parameters:
    """No effects, and the fit without outcome mixed with 1% of uniform: EM cannot revive a zero."""
    frequency = model.prior_frequency.copy()
    if model.rows.prior.is_reestimated:
        classes, used = model.rows.layout.classes, np.zeros(len(frequency), dtype=bool)
        used[classes.first] = used[classes.second] = True
        used[FIXED] = False
        frequency[used] = 0.99 * frequency[used] + 0.01 * frequency[used].sum() / max(used.sum(), 1)
    family = model.weighted(model.without_outcome.weights)
    coefficients = np.zeros(model.x.width)
    coefficients[:1] = family.null_intercept
    nuisance = family.best_nuisance(model.x.dot(coefficients))
    return Parameters(frequency, coefficients, nuisance)


def carried_over(fit: JointFit, model: Model) -> Parameters:
    """Starting values for another model of the same people."""
    known = dict(zip(fit.model.columns, fit.parameters.coefficients, strict=True))
    null = starting_values(model)
    frequency = 0.999 * fit.parameters.frequency + 0.001 * null.frequency
    coefficients = np.array([known.get(column, 0.0) for column in model.columns])
    return Parameters(frequency, coefficients, fit.parameters.nuisance[: len(null.nuisance)])


def expect(model: Model, at: Parameters) -> Expectation:
    """The E-step. Its log-likelihood is on the scale of the reconstruction's."""
    prior = model.rows.prior
    found = model.rows.expect(at.frequency, model.log_density(at.coefficients, at.nuisance))
    change = found.log_likelihood - model.without_outcome.log_likelihood
    if prior.is_reestimated:
        change += prior.held_counts @ np.log(at.frequency / model.prior_frequency)
    return Expectation(prior.posterior.log_likelihood + change, *found[1:])


def _improved(model: Model, m_step: MStep, at: Parameters, found: Expectation) -> Parameters:
    frequency, prior = at.frequency, model.rows.prior
    if prior.is_reestimated:
        frequency = _normalised(model, np.maximum(found.counts + prior.held_counts, FLOOR))
    family, x = model.weighted(found.weights).condensed(model.x)
    coefficients = m_step(family, x, at.coefficients, family.dispersion(at.nuisance))
    nuisance = family.best_nuisance(x.dot(coefficients))
    return Parameters(frequency, coefficients, nuisance)


def _normalised(model: Model, counts: np.ndarray) -> np.ndarray:
    """The collapsed haplotype's frequency is held, and the others share the rest."""
    held = model.rows.prior.posterior.frequency[COLLAPSED]
    frequency = counts * ((1 - held) / counts[1:].sum())
    frequency[FIXED] = 1.0
    return frequency


class _Cycles(FixedPoint):
    """On one vector: the frequencies if they are free, the coefficients, and the nuisance."""

    reach, growth, least_stride = 2.0, 3.0, 1.05

    def __init__(self, model: Model, m_step: MStep, start: Parameters) -> None:
        self.model, self.m_step, self.x = model, m_step, np.zeros(0)
        self.positive = self.free = len(start.frequency) * model.rows.prior.is_reestimated
        self.per_sd = model.spread / np.sqrt(model.family.dispersion(start.nuisance))
        nuisance = np.ones(len(start.nuisance)) / max(len(start.nuisance), 1) ** 0.5
        self.scale = np.concatenate([np.full(self.free, 3.0), self.per_sd, nuisance])

    def vector(self, at: Parameters) -> np.ndarray:
        return np.concatenate([at.frequency[: self.free], *at[1:]])

    def objective(self, x: np.ndarray) -> float:
        if x is not self.x:
            frequency = x[: self.free] if self.free else self.model.prior_frequency
            end = self.free + self.model.x.width
            self.x, self.at = x, Parameters(frequency, x[self.free : end], x[end:])
            self.found = expect(self.model, self.at)
        return self.found.log_likelihood - self.m_step.penalty(self.at.coefficients)

    def step(self, x: np.ndarray) -> np.ndarray:
        self.objective(x)
        return self.vector(_improved(self.model, self.m_step, self.at, self.found))

    def measured(self, x: np.ndarray) -> np.ndarray:
        return x * self.scale

    def feasible(self, x: np.ndarray) -> np.ndarray:
        if self.free:
            x[: self.free] = _normalised(self.model, x[: self.free])
        return x

    def steps_left(self, stride: float) -> float:
        return min(super().steps_left(stride), 100)


def maximise(
    model: Model,
    m_step: MStep,
    start: Parameters,
    tolerance: float = TOLERANCE,
    interrupt: Callable[[JointFit], bool] | None = None,
) -> JointFit:
    """The objective never falls."""
    em, earlier = _Cycles(model.merged, m_step, start), start.coefficients
    objectives = [em.objective(x := em.vector(start))]
    for cycle in range(1, MAX_CYCLES + 1):
        x, converged = em.cycle(x, tolerance)
        objectives.append(em.objective(x))
        if cycle % _WINDOW == 0:
            # Frequencies of haplotypes seen once can drift for ever along a flat likelihood.
            gain = objectives[-1] - objectives[-1 - _WINDOW]
            moved = np.abs((em.at.coefficients - earlier) * em.per_sd).max(initial=0)
            converged |= bool(cycle >= 3 * _WINDOW and gain < 2e-4 and moved < 1e-3)
            earlier = em.at.coefficients

        is_done = converged and model.rows.prior.converged
        fit = JointFit(em.model, em.at, em.found, em.found.log_likelihood, is_done, objectives)
        if converged or (interrupt and interrupt(fit)):
            break
    return fit.on(model)
