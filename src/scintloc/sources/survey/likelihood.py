"""The `Model`'s Poisson likelihood as a sum of squares, with a survey's systematic errors integrated out.

The deviance of a pose splits exactly into that of its total and those of its channels conditional on the total. Each
residual is the signed root of one. A channel's independent error lowers its weight. Errors common to a pose's channels,
in its position, its orientation and its total, are integrated out to first order, which shrinks the residuals along
their directions. Both corrections are computed at a reference fit, and then held constant.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scintloc.inference.poisson import (
    compute_deviance_p_value,
    compute_deviance_residuals,
    compute_deviance_term,
    tabulate_deviance_moments,
)
from scintloc.response.array_calibration import compute_systematic_variance
from scintloc.sources.survey.data import Survey

_TINY = 1e-30
_MIN_TESTED_TOTAL = 10  # counts


@dataclass(frozen=True, eq=False)
class SurveyLikelihood:
    """`scatter` is the additional relative error that the counts require, in each channel and in each pose's total."""

    survey: Survey
    root_weights: np.ndarray
    directions: np.ndarray | None = None  # (poses, 1 + channels, modes), orthonormal
    shrinkage: np.ndarray | None = None  # (poses, modes, 1 + channels)
    scatter: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def from_counts(cls, survey: Survey) -> SurveyLikelihood:
        """The likelihood before there is a reference fit."""
        half = survey.counts / 2
        return cls(survey, _compute_root_weights(survey, half, half, survey.posed_response.total_error))

    def update_errors(self, signal: np.ndarray, background: np.ndarray, position: np.ndarray) -> SurveyLikelihood:
        """Recompute the errors at a fit with these expected counts, whose source is near `position`."""
        survey = self.survey
        root_weights = _compute_root_weights(survey, signal, background, self.scatter[0])
        means = signal + background
        deviations = [survey.posed_response.total_error * signal]
        if self.scatter[1]:
            deviations.append(self.scatter[1] * means)
        if survey.poses.sigmas.any():
            deviations += list(signal * _compute_pose_effects(survey, position))
        relative = np.stack(deviations, axis=-1) / (means + _TINY)[..., None]
        precisions = means * root_weights**2
        totals = precisions.sum(axis=1)[:, None, None] + _TINY
        in_total = precisions[:, None] @ relative / totals
        if means.shape[1] == 1:
            return replace(self, root_weights=root_weights / np.sqrt(1 + np.sum(in_total**2 * totals, axis=-1)))
        modes = np.hstack([in_total * np.sqrt(totals), (relative - in_total) * np.sqrt(precisions)[..., None]])
        directions, singular_values, _ = np.linalg.svd(modes, full_matrices=False)
        shrinkage = (1 - (1 + singular_values**2) ** -0.5)[..., None] * directions.mT
        return SurveyLikelihood(survey, root_weights, directions, shrinkage, self.scatter)

    @cached_property
    def _split_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The channels' weights, and the count and root weight of each residual."""
        weights, counts = self.root_weights**2, self.survey.counts
        totals = np.vecdot(weights, counts)[:, None]
        return weights, np.hstack([totals, counts]), np.hstack([np.ones_like(totals), self.root_weights])

    def compute_residuals(self, means: np.ndarray) -> np.ndarray:
        """For `means` (fits, poses, channels): each pose's residual of the total, and then an array's channels'."""
        if means.shape[2] == 1:
            return compute_deviance_residuals(self.survey.counts, means) * self.root_weights
        weights, counts, factors = self._split_counts
        totals = np.vecdot(means, weights)[..., None]
        residuals = compute_deviance_residuals(
            counts, np.concat([totals, means * (counts[:, :1] / (totals + _TINY))], 2)
        )
        residuals *= factors
        if self.directions is not None:
            by_pose = residuals.transpose(1, 0, 2)
            by_pose -= by_pose @ self.directions @ self.shrinkage
        return residuals

    def assess_fit(
        self, means: np.ndarray, parameter_count: int, prior_squares: np.ndarray
    ) -> tuple[float, SurveyLikelihood]:
        """Return the fit's p-value, and a likelihood with the additional `scatter` that would make the fit good."""
        live, precisions = self.root_weights > 0, means * self.root_weights**2
        squares = self.compute_residuals(means[None])[0] ** 2
        log_means, repeats = np.unique(np.round(np.log(precisions[live] + _TINY), 1), return_counts=True)
        moments = np.array(
            [compute_deviance_term(tabulate_deviance_moments(), 0.0, math.exp(value))[1:] for value in log_means]
        )
        mean, variance = repeats @ moments + len(prior_squares) * np.array([1, 2]) + 1e-9
        p_value = compute_deviance_p_value(squares.sum() + prior_squares.sum(), mean, variance, parameter_count)
        channel_squares = squares[:, -means.shape[1] :][live]
        scatter = [_solve_scatter(channel_squares, precisions[live], max(mean - parameter_count, mean / 2)), 0.0]
        if means.shape[1] > 1:
            # The totals are tested separately, since the many channels would hide one that deviates.
            totals = precisions.sum(axis=1)
            squares, totals = squares[totals > _MIN_TESTED_TOTAL, 0], totals[totals > _MIN_TESTED_TOTAL]
            if (count := len(squares) + len(prior_squares)) > 1:
                totals_p = compute_deviance_p_value(
                    squares.sum() + prior_squares.sum(), count, 2 * count, min(count / 3, 2)
                )
                p_value = min(2 * p_value, 2 * totals_p, 1.0)
                scatter[1] = _solve_scatter(squares, totals, max(len(squares) - 2, 1))
        return p_value, replace(self, scatter=tuple(np.hypot(self.scatter, scatter)))


def _compute_root_weights(survey: Survey, signal: np.ndarray, background: np.ndarray, scatter: float) -> np.ndarray:
    means = signal + background
    variance = compute_systematic_variance(survey.covariance, signal, background) + (scatter * means) ** 2
    return (survey.sensitivity > 0) / np.sqrt(1 + np.abs(variance) / (means + _TINY))


def _compute_pose_effects(survey: Survey, position: np.ndarray) -> np.ndarray:
    """(3, poses, channels): the signal's relative change for one standard deviation of each pose, along three axes.

    Translating or rotating the detector is equivalent to moving the source along or across the line of sight.
    """
    offsets = position - survey.poses.positions + 1e-9
    frames = np.linalg.svd(offsets[:, None])[2]  # the line of sight, and two perpendicular directions
    radial, angular = survey.poses.sigmas.T
    transverse = np.hypot(radial, angular * np.linalg.norm(offsets, axis=1))
    steps = (frames * np.column_stack([radial, transverse, transverse])[..., None]).transpose(1, 0, 2)
    forward, backward = survey.posed_response.compute_paired_counts(position + np.stack([steps, -steps]))
    return (forward - backward) / (forward + backward + _TINY)


def _solve_scatter(squares: np.ndarray, precisions: np.ndarray, expected: float) -> float:
    """The relative error that reduces the sum of `squares` to `expected`. `precisions` are the relative 1/σ²."""
    if squares.sum() <= expected:
        return 0.0
    errors = np.geomspace(1e-4, 3.0, 60)
    sums = [np.sum(squares / (1 + error**2 * precisions)) for error in errors]
    return float(np.interp(-expected, np.negative(sums), errors))
