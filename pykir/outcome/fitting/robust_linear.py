"""A linear model for uncertain genotypes and residuals that are not normal.

The normal likelihood would explain a long tail by a rare allele. Two sets of least-squares
equations do not: on each person's expected terms, which holds for any residuals but leans on the
frequencies; and on their diplotypes given the outcome, under a mixture of normals. The second is
weighted by the share of the first's residual variance that is uncertainty of genotype.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from pykir.numerics.families import NormalMixture
from pykir.numerics.fixed_point import FixedPoint
from pykir.numerics.linear_algebra import inverse, solve
from pykir.numerics.matrix import Matrix, dense
from pykir.numerics.missing_information import Scores
from pykir.numerics.significance import upper_tail
from pykir.outcome.design.model import Model
from pykir.outcome.fitting import joint_em
from pykir.outcome.fitting.information import Uncertainty, copy_scores
from pykir.outcome.fitting.joint_em import JointFit, Parameters

NORMALITY_LEVEL = 0.05

_POOLED_PEOPLE = 10
_POORLY_KNOWN, _FEW_KNOWN = 0.5, 100  # a share of the information, and the people that it is worth
_HARDLY_KNOWN = 0.2
_BEYOND_NOISE = 3.3  # standard errors: p = 0.001
_LEAST_TOLERANCE = 1e-6


def _may_misread(model: Model) -> bool:
    return model.family.is_linear and not model.rows.prior.is_reestimated and not model.is_certain


def _information_kept(model: Model, gram: np.ndarray) -> np.ndarray:
    """Per column: the share of its information that the calls keep. `gram` is of expected rows."""
    return np.diag(inverse(model.x.gram(model.without_outcome.weights))) / np.diag(inverse(gram))


def _is_poorly_known(kept: np.ndarray, people: int) -> np.ndarray:
    return (kept < _POORLY_KNOWN) & (people * kept < _FEW_KNOWN)


def has_poorly_known_term(model: Model) -> bool:
    """One that the calls say so little of, that the outcome's spread would decide its effect."""
    if not _may_misread(model):
        return False
    people = len(model.data.y)
    kept = _information_kept(model, model.expected(model.prior_frequency).gram(np.ones(people)))
    return bool(_is_poorly_known(kept, people).any())


def misreads_residuals(normal: JointFit) -> bool:
    """Whether anybody's terms are uncertain, and Jarque and Bera's test rejects. It takes each
    person's expected Hermite polynomials, which vary no more than a certain person's do."""
    model, at = normal.model, normal.parameters
    rows, weights = model.rows, normal.expectation.weights
    if not _may_misread(model):
        return False
    z = model.family.residuals(model.x.dot(at.coefficients), at.nuisance) * np.exp(-at.nuisance[0])
    statistic, square = 0.0, z * z
    for polynomial, variance in ((z * (square - 3), 6), (square * (square - 6) + 3, 24)):
        each = np.bincount(rows.person, weights * polynomial)
        statistic += each.mean() ** 2 * len(each) / min(each.var(), variance)
    return bool(upper_tail(statistic, 2) < NORMALITY_LEVEL)


class RobustLinear(FixedPoint):
    """On one vector: the coefficients, and the mixture."""

    positive = 0

    def __init__(self, model: Model, tolerance: float) -> None:
        self.family = NormalMixture(**vars(model.family))
        self.model, y = replace(model, family=self.family), model.data.y
        self.means = dense(model.expected(model.prior_frequency).expanded())
        self.gram, self.moment = self.means.T @ self.means, self.means.T @ y
        beta, self.prior = solve(self.gram, self.moment), model.without_outcome.weights
        residuals = y - self.means @ beta
        spread = model.x.gram(self.prior) - self.gram  # the terms' covariance, given the calls
        # A poorly known term's noise must not count as an effect that the outcome could reveal.
        kept, variance = _information_kept(model, self.gram), np.mean(residuals**2)
        is_poor = _is_poorly_known(kept, len(y)) | (kept < _HARDLY_KNOWN)
        noise = is_poor * _BEYOND_NOISE * np.sqrt(variance * np.diag(inverse(self.gram)))
        shown = np.sign(beta) * (np.abs(beta) - noise).clip(0)
        share = shown @ spread @ shown / (len(y) * variance)
        share -= np.trace(solve(self.gram, spread)) / (len(y) - len(beta))  # the others' noise
        self.share = float(np.clip(share, 0, 1))
        x = np.append(beta, self.family.first_guess(residuals))
        self.scale = np.append(model.spread / residuals.std(), np.zeros(len(x) - len(beta)))
        self.scale[len(beta) :] = 0.1 * max(self.share, 0.01)  # imputation needs it in any case
        converged, cycles = False, 0
        while not converged and cycles < joint_em.MAX_CYCLES:
            (x, converged), cycles = self.cycle(x, max(tolerance, _LEAST_TOLERANCE)), cycles + 1
        at = Parameters(model.prior_frequency, *np.split(self.before_jump, [len(beta)]))
        found = joint_em.expect(self.model, at)
        converged &= model.rows.prior.converged
        self.fit = JointFit(
            self.model, at, found, found.log_likelihood, converged, [found.log_likelihood]
        )

    def step(self, x: np.ndarray) -> np.ndarray:
        model, share, (beta, nuisance) = self.model, self.share, np.split(x, [len(self.gram)])
        log_density, membership, _ = self.family.components(model.x.dot(beta), nuisance)
        weights = model.rows.expect(model.prior_frequency, log_density).weights
        beta = solve(
            share * model.x.gram(weights) + (1 - share) * self.gram,
            share * model.x.tdot(weights * self.family.y) + (1 - share) * self.moment,
        )
        family = self.family.reweighted(weights)
        return np.append(beta, family.refitted(model.x.dot(beta), membership))

    def measured(self, x: np.ndarray) -> np.ndarray:
        return x * self.scale

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """A sandwich, over the equations of the coefficients and of the mixture together."""
        model, (_, beta, nuisance), share = self.model, self.fit.parameters, self.share
        rows, x, weights, width = model.rows, model.x, self.fit.expectation.weights, len(beta)
        eta, people = x.dot(beta), len(self.means)
        slope, scores, within = self._mixture_scores(eta, nuisance, weights)
        basis, root = rows.prior.source.covariance()
        copies, missing = copy_scores(self.fit, basis), rows.missing_information(weights)

        equations = Scores(x, share * (self.family.y - eta)), Scores(Matrix(scores))
        others = Scores(x, slope), equations[1], copies
        gained = np.block([[dense(missing.between(a, b)) for b in others] for a in equations])
        bread, pull = -gained[:, : len(gained)], gained[:, len(gained) :]
        bread[:width, :width] += share * x.gram(weights) + (1 - share) * self.gram
        bread[width:] += within

        # An error in the expected terms biases the residuals; as regressors they stay valid.
        moved = self.prior * (eta - (self.means @ beta)[rows.person])
        pull[:width] -= (1 - share) * Matrix(self.means, rows.person).cross(copies.x, moved)

        residuals = model.data.y - self.means @ beta
        each = np.hstack(
            [dense(own.x.binned(rows.person, weights * own.scale, people)) for own in equations]
        )
        each[:, :width] += (1 - share) * self.means * residuals[:, None]
        leverage = (self.means * (self.means @ inverse(self.gram))).sum(axis=1)
        each *= np.sqrt((1 - width / people) / (1 - leverage).clip(0.01))[:, None]
        # Squared residuals alone miss a tail that a term's few carriers happen to lack. A person's
        # variance is shown by about 1 / leverage people, so the fewer, the more it is pooled.
        cluster = model.data.cluster
        pooled = (1 - share) ** 2 * (1 - 0.5 / (1 + _POOLED_PEOPLE * leverage)) * (cluster is None)
        independent = rows.donor if cluster is None else cluster
        each = Matrix(each).binned(independent, np.sqrt(1 - pooled), people)
        meat = each.T @ each
        meat[:width, :width] += np.mean(residuals**2) * (self.means.T * pooled @ self.means)
        influence = linalg.inv(bread)[:width]
        values, vectors = linalg.eigh(influence @ meat @ influence.T)
        still = np.zeros((1, width)), np.ones((1, 1)), np.zeros((1, len(root)))
        own, is_flat = vectors * np.sqrt(values.clip(0)), np.zeros(width, dtype=bool)
        return Uncertainty(own, basis, root, influence @ pull @ root, is_flat, *still)

    def _mixture_scores(
        self, eta: np.ndarray, nuisance: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's score in η; its scores in the components' log weights (but the first), means
        and log SDs; and the slopes of their sum, negated, in the coefficients and themselves."""
        _, membership, z = self.family.components(eta, nuisance)
        (weight, _, sd), count = np.exp(nuisance[1:].reshape(3, -1)), len(z)
        sd, ones = sd[:, None] * np.exp(nuisance[0]), np.ones_like(z)
        slope, weighted = (membership * z / sd).sum(axis=0), membership * weights
        # Kind of parameter × component × row. The scores lack a constant, which no covariance sees.
        parts, steeper = np.array([ones, z, z * z - 1]), np.array([0 * z, ones, 2 * z])
        own = (membership * parts).reshape(3 * count, -1)
        within = np.einsum("akr,bkr->abk", weighted * parts, parts)
        square = np.einsum("abk,kj->akbj", within, np.eye(count)).reshape(len(own), -1)
        cross = (weighted / sd * (steeper - parts * z)).reshape(own.shape) + own * (weights * slope)
        people = weighted.sum(axis=1) + 1
        of_weights = people.sum() * (np.diag(weight) - np.outer(weight, weight))
        complete = linalg.block_diag(of_weights, np.diag(people), np.diag(2 * people))
        observed = (complete - square + (own * weights) @ own.T)[1:, 1:]
        own[:count] -= weight[:, None]
        cross = np.array([self.model.x.tdot(line) for line in cross[1:]])
        return slope, np.ascontiguousarray(own[1:].T), np.hstack([cross, observed])
