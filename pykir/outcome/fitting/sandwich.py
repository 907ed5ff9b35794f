"""Errors that allow for clusters, and for Fine and Gray's weights (Lin and Wei 1989)."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from pykir.numerics.matrix import Matrix, dense
from pykir.numerics.ragged import distinct_rows
from pykir.outcome.fitting.information import Uncertainty, derivatives
from pykir.outcome.fitting.joint_em import JointFit


def with_sandwich(
    fit: JointFit, by_model: Uncertainty, cluster: np.ndarray, least: float = 0.0
) -> Uncertainty:
    """In no direction is the variance under `least` times the model's."""
    rows, weights = fit.model.rows, fit.expectation.weights
    scores = efficient_scores(fit, by_model) @ by_model.own
    of_row = cluster[rows.person]
    sums = Matrix(scores).binned(of_row, weights, cluster.max() + 1)
    meat = sums.T @ sums - _between_clusters(fit, scores, of_row)
    values, vectors = linalg.eigh(meat)
    return replace(by_model, own=by_model.own @ vectors * np.sqrt(values.clip(least)))


def efficient_scores(fit: JointFit, by_model: Uncertainty) -> np.ndarray:
    """Row × coefficient: the slope of the log density, with the nuisance parameters following.
    For a Cox model these are the score residuals."""
    model, at, slope = fit.model, fit.parameters, by_model.nuisance_slope
    family, d = derivatives(fit)
    scores = dense(model.x.expanded()) * d.score[:, None] + family.common_scores(at.nuisance, slope)
    for touched, own in zip(*map(np.atleast_2d, d[2:4]), strict=True):
        scores += own[:, None] * slope[touched]
    return scores.reshape(model.data.causes, -1, model.x.width).sum(axis=0)


def _between_clusters(fit: JointFit, scores: np.ndarray, cluster: np.ndarray) -> np.ndarray | float:
    """Clusters that share an uncertain donor are not quite independent. The covariance of their
    observed scores is minus that of their complete ones, given the outcomes."""
    rows, weights = fit.model.rows, fit.expectation.weights
    if not rows.layers:
        return 0.0
    # Given the donor's diplotype and HLA, their transplants are independent.
    level = rows.levels(weights)[-2]
    donor = rows.donor[rows.person]

    def covariances(owner: np.ndarray) -> np.ndarray:
        keys, part = distinct_rows(np.column_stack([owner, level.node]))
        own, sums = level.weights[keys[:, 1]], Matrix(scores).binned(part, weights, len(keys))
        totals = Matrix(sums).binned(keys[:, 0], np.ones(len(keys)), owner.max() + 1)
        whole = np.bincount(keys[:, 0], own)
        return Matrix(sums).gram(1 / own.clip(1e-200)) - Matrix(totals).gram(1 / whole)

    return covariances(donor) - covariances(distinct_rows(np.column_stack([donor, cluster]))[1])
