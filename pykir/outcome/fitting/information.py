"""The observed information of a joint fit (Louis 1982), with all else profiled out.

Given a shift δ of the log frequencies, the coefficients are normal around β + Aδ with covariance
I⁻¹. So their covariance is I⁻¹ + A Cov(δ) A′, where Cov(δ) comes from calls and outcomes together
if the frequencies were re-estimated, and from the calls alone if the priors stayed fixed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from pykir.haplotypes.outcome_prior import MOST_HAPLOTYPES
from pykir.haplotypes.standard_errors import BOUNDARY, commonest, ranks
from pykir.numerics.families.base import Derivatives, Family
from pykir.numerics.linear_algebra import solve_sparse
from pykir.numerics.matrix import Matrix, dense
from pykir.numerics.missing_information import Scores
from pykir.outcome.design.model import Model
from pykir.outcome.fitting.joint_em import JointFit

_LEAST_INFORMATION = 1.0  # on a log frequency: a flat likelihood still has bounds


@dataclass(frozen=True)
class Uncertainty:
    """Square roots of covariances, so that the same arrays give errors and draws."""

    own: np.ndarray  # coefficient × direction
    basis: sparse.csr_array  # haplotype × basis vector, spanning the errors of log frequencies
    frequency: np.ndarray  # basis vector × direction
    through_frequency: np.ndarray  # coefficient × the same directions
    is_flat: np.ndarray  # per coefficient
    nuisance_slope: np.ndarray  # nuisance × coefficient
    of_nuisance: Any  # their information, dense or sparse
    with_frequency: Any  # likewise, nuisance × basis vector

    @property
    def covariance(self) -> np.ndarray:
        return self.own @ self.own.T + self.through_frequency @ self.through_frequency.T

    def nuisance_following(self, frequency: np.ndarray) -> np.ndarray:
        """Their shift with these shifts along the basis, at fixed coefficients."""
        return -solve_sparse(self.of_nuisance, self.with_frequency @ frequency)

    @cached_property
    def _to_cholesky(self) -> list[np.ndarray]:
        """Eigenvectors turn with the last bit of rounding. A draw must not turn with them."""
        factors = (np.linalg.qr(root.T) for root in (self.frequency, self.own))
        return [q * np.where(np.diag(r) < 0, -1, 1) for q, r in factors]

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A shift of the coefficients, factors on the frequencies, and a shift of the nuisance
        parameters' means. The factors are gamma, whose mean stays 1 however little is known."""
        shared, own = (turn @ rng.standard_normal(len(turn)) for turn in self._to_cholesky)
        coefficients = self.own @ own
        coefficients += self.through_frequency @ shared
        frequency = self.frequency @ shared
        nuisance = self.nuisance_slope @ coefficients + self.nuisance_following(frequency)
        variance = (self.frequency**2).sum(axis=1)
        quantile = scipy.special.ndtr(frequency / np.sqrt(variance))
        factor = scipy.special.gammaincinv(1 / variance, quantile) * variance
        return coefficients, np.exp(self.basis @ np.log(factor.clip(1e-30))), nuisance


def uncertainty(fit: JointFit, of_penalty: np.ndarray | float = 0.0) -> Uncertainty:
    """`of_penalty` is the Hessian of any penalty on the coefficients."""

    prior, x = fit.model.rows.prior, fit.model.x
    most = min(MOST_HAPLOTYPES, 20_000_000 // (len(fit.parameters.nuisance) + 1))
    if prior.is_reestimated:
        basis = commonest(fit.expectation.counts, most, BOUNDARY)
    else:
        basis, root = prior.source.covariance(most)
    rows, weights = fit.model.rows, fit.expectation.weights
    family, d = derivatives(fit)
    score, of_nuisance = _coefficient_scores(fit.model, d), nuisance_scores(fit.model, d)
    copies, missing = copy_scores(fit, basis), rows.missing_information(weights)

    # Complete less missing information, block by block; then the nuisance is profiled out.
    whole = x.gram(family.weights * d.curvature) - missing.dense(score) + of_penalty
    cross, pull = (
        -dense(missing.between(score, of_nuisance)).T,
        dense(missing.between(score, copies)),
    )
    for touched, own in zip(np.atleast_2d(d.parameter), np.atleast_2d(d.cross), strict=True):
        cross += dense(x.binned(touched, family.weights * own, len(cross)))
    nuisance = d.information - missing.between(of_nuisance, of_nuisance)
    with_frequency = -missing.between(of_nuisance, copies)
    slope = -solve_sparse(nuisance, cross)
    whole += cross.T @ slope
    pull -= (with_frequency.T @ slope).T

    scale = np.sqrt(np.abs(np.diag(whole)).clip(1e-300))
    values, vectors = np.linalg.eigh(whole / np.outer(scale, scale))
    flat = values < 1e-10
    own = vectors[:, ~flat] / np.sqrt(values[~flat]) / scale[:, None]
    pull = own.T @ pull
    if prior.is_reestimated:
        of_frequency = _of_frequencies(fit, basis, copies.x)
        of_frequency -= with_frequency.T @ solve_sparse(nuisance, dense(with_frequency))
        values, directions = np.linalg.eigh(of_frequency - pull.T @ pull)
        root = directions / np.sqrt(np.maximum(values, _LEAST_INFORMATION))
    is_flat = (vectors[:, flat] ** 2).sum(axis=1) > 1e-4
    return Uncertainty(
        own, basis, root, own @ (pull @ root), is_flat, slope, nuisance, with_frequency
    )


def derivatives(fit: JointFit) -> tuple[Family, Derivatives]:
    family, at = fit.model.weighted(fit.expectation.weights), fit.parameters
    return family, family.derivatives(fit.model.x.dot(at.coefficients), at.nuisance)


def _coefficient_scores(model: Model, d: Derivatives) -> Scores:
    if model.data.causes == 1:
        return Scores(model.x, d.score)
    rows = len(model.rows.person)
    return Scores(
        Matrix.of(model.x.binned(np.resize(np.arange(rows), len(model.x)), d.score, rows))
    )


def nuisance_scores(model: Model, d: Derivatives) -> Scores:
    """Summed over the causes."""
    rows, count = len(model.rows.person), d.information.shape[0]
    if d.parameter.size == rows and count == 1:
        return Scores(Matrix(np.ones((1, 1)), d.parameter), d.parameter_score)
    at = np.resize(np.arange(rows), d.parameter.size), d.parameter.ravel()
    return Scores(Matrix(sparse.csr_array((d.parameter_score.ravel(), at), (rows, count))))


def copy_scores(fit: JointFit, basis: sparse.csr_array) -> Scores:
    """In the log frequencies along `basis`: the expected copies in each row's class."""
    rows, ends = fit.model.rows, _ranked_pairs(fit, basis).ravel()
    classes = rows.layout.classes
    entries = fit.within_class.repeat(2) * (ends >= 0), ends.clip(0), 2 * classes.offsets
    copies = sparse.csr_array(entries, (len(classes.offsets) - 1, max(basis.shape[1], 1)))
    copies.sum_duplicates()
    copies = copies if basis.shape[1] else copies[:, :0]
    return Scores(Matrix(copies, rows.pair_class), rows.share_of_donor)


def _of_frequencies(fit: JointFit, basis: sparse.csr_array, copies: Matrix) -> np.ndarray:
    """With all else held: the complete information, less the covariance of each person's copies.
    People without an outcome count too."""
    rows, found, size = fit.model.rows, fit.expectation, basis.shape[1]
    layout, once = rows.layout, found.weights * rows.share_of_donor
    donor, people = rows.donor[rows.person], len(layout.weight)
    in_class = np.bincount(rows.pair_class, once, len(found.class_prior))
    means = [copies.binned(donor, once / np.sqrt(layout.weight)[donor], people)]
    if layout.silent.any():
        owner = rows.pattern_of_class
        share = found.class_prior / np.bincount(owner, found.class_prior)[owner]
        in_class += layout.silent[owner] * share
        share *= np.sqrt(layout.silent)[owner]
        means += [Matrix(copies.distinct).binned(owner, share, len(layout.silent))]
    first, second = _ranked_pairs(fit, basis).T + 1  # 0 for those that count as known
    weights = in_class[layout.classes.owner] * fit.within_class
    both = np.bincount(first * (size + 1) + second, weights, (size + 1) ** 2).reshape(size + 1, -1)
    both += both.T
    square = (both + np.diag(both.sum(axis=0)))[1:, 1:]
    square -= sum(Matrix.of(own).gram(np.ones(own.shape[0])) for own in means)
    return np.diag((found.counts + rows.prior.held_counts) @ basis) - square


def _ranked_pairs(fit: JointFit, basis: sparse.csr_array) -> np.ndarray:
    """The layout's pairs × their two haplotypes → its column of `basis`, or -1. Where frequencies
    are re-estimated, a pair whose prior is fixed has neither."""
    rows = fit.model.rows
    pairs, at = rows.prior.posterior.pairs, rows.pair
    ends = (
        rows.layout.classes[1:3]
        if rows.prior.is_reestimated
        else (pairs.first[at], pairs.second[at])
    )
    return ranks(basis)[np.column_stack(ends)]
