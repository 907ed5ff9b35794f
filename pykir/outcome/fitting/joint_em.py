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
from pykir.outcome.design.rows import Expectation
from pykir.outcome.fitting.frequency_step import best_frequencies

MAX_CYCLES = 1_500
TOLERANCE = 1e-7
_WINDOW = 100
_FREQUENCY_STEP = 20  # cycles
_COSTLY_HESSIAN = 3_000_000  # multiplications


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


def revivable(model: Model, frequency: np.ndarray) -> np.ndarray:
    """Mixed with 1% of uniform: EM cannot revive a zero."""
    frequency = frequency.copy()
    if len(free := model.rows.prior.free_haplotypes):
        frequency[free] = 0.99 * frequency[free] + 0.01 * frequency[free].mean()
    return frequency


def starting_values(model: Model) -> Parameters:
    """No effects, and the fit without outcome."""
    frequency = revivable(model, model.prior_frequency)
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
    found = model.rows.expect(at.frequency, model.log_density(at.coefficients, at.nuisance))
    prior, change = model.rows.prior, found.log_likelihood - model.without_outcome.log_likelihood
    if len(held := prior.held):
        change += prior.held_counts[held] @ np.log(at.frequency[held] / model.prior_frequency[held])
    return Expectation(prior.posterior.log_likelihood + change, *found[1:])


class _Cycles(FixedPoint):
    """On one vector: the frequencies that are `free`, the coefficients, and the nuisance."""

    reach, growth, least_stride = 2.0, 3.0, 1.05
    positive: int

    def __init__(self, model: Model, m_step: MStep, start: Parameters) -> None:
        self.model, self.m_step, self.start, self.x = model, m_step, start, np.zeros(0)
        self.free, prior = model.rows.prior.free_haplotypes, model.rows.prior
        self.positive, self.held = len(self.free), prior.held_counts[self.free]
        # The collapsed haplotype's frequency is held, and the others share the rest.
        self.total = 1 - prior.posterior.frequency[COLLAPSED]
        self.per_sd = model.spread / np.sqrt(model.family.dispersion(start.nuisance))
        nuisance = np.ones(len(start.nuisance)) / max(len(start.nuisance), 1) ** 0.5
        self.scale = np.concatenate([np.full(self.positive, 3.0), self.per_sd, nuisance])
        self.objective(np.concatenate([start.frequency[self.free], *start[1:]]))

    def objective(self, x: np.ndarray) -> float:
        if x is not self.x:
            frequency, end = self.start.frequency, self.positive + self.model.x.width
            if self.positive:
                frequency = frequency.copy()
                frequency[self.free] = x[: self.positive]
            self.x, self.at = x, Parameters(frequency, x[self.positive : end], x[end:])
            self.found = expect(self.model, self.at)
        return self.found.log_likelihood - self.m_step.penalty(self.at.coefficients)

    def step(self, x: np.ndarray) -> np.ndarray:
        if x is not self.x:
            self.objective(x)
        (_, beta, nuisance), model = self.at, self.model
        family, rows = model.weighted(self.found.weights).condensed(model.x)
        beta = self.m_step(family, rows, beta, family.dispersion(nuisance))
        counts = np.maximum(self.found.counts[self.free] + self.held, FLOOR)
        return self.feasible(np.concatenate([counts, beta, family.best_nuisance(rows.dot(beta))]))

    def with_best_frequencies(self, x: np.ndarray, tolerance: float) -> np.ndarray:
        before, (frequency, *others) = self.objective(x), self.at
        log_density = self.model.log_density(*others)
        frequency = best_frequencies(self.model.rows, frequency, log_density, tolerance)
        moved = np.append(frequency[self.free], x[self.positive :])
        return moved if self.objective(moved) >= before else x

    def measured(self, x: np.ndarray) -> np.ndarray:
        return x * self.scale

    def feasible(self, x: np.ndarray) -> np.ndarray:
        if self.positive:
            x[: self.positive] *= self.total / x[: self.positive].sum()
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
    if not model.rows.prior.is_reestimated:
        start = start._replace(frequency=model.prior_frequency)
    em, earlier = _Cycles(model.merged, m_step, start), start.coefficients
    objectives = [em.objective(em.x)]
    for cycle in range(1, MAX_CYCLES + 1):
        x, converged = em.cycle(em.x, tolerance)
        if em.positive and not converged and cycle % _FREQUENCY_STEP == 0:
            x = em.with_best_frequencies(x, tolerance)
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
