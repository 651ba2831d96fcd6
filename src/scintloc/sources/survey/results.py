"""A survey's `Posterior`, and the result columns that are derived from it."""

import math
from typing import Any

import numpy as np
import pandas as pd

from scintloc.inference.gauss_newton import WeightedSamples
from scintloc.inference.posterior import Posterior
from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.inference.quasi_random import generate_normal_points
from scintloc.sources.results import (
    MIN_EFFECTIVE_SIZE,
    POOR_FIT_P_VALUE,
    build_position_columns,
    build_region_columns,
    select_status,
)
from scintloc.sources.survey.fit import SurveyFit
from scintloc.sources.survey.prior import PositionPrior
from scintloc.sources.survey.shapes import POSITION_COLUMNS, SECOND_POSITION_COLUMNS, Disc, OnePoint, TwoPoints
from scintloc.sources.survey.target import SurveyTarget

_MAX_EDGE_PROBABILITY, _EDGE_WIDTH = 0.3, 0.03  # the posterior's weight within this fraction of a distance limit
_MM2_PER_CM2 = 100.0

_POINT_COLUMNS = (*POSITION_COLUMNS, "radius_mm"), (*SECOND_POSITION_COLUMNS, "second_radius_mm")
_SPHERICAL_COLUMNS = ("r_mm", "theta_deg", "phi_deg", "r_low_mm", "r_high_mm", "cone_deg")
_EVIDENCE_COLUMNS = {TwoPoints.name: "two_points_log_evidence", Disc.name: "disc_log_evidence"}
# For each parameter of the posterior: the column of its median, and then those of its 90% interval.
_QUANTILE_COLUMNS = {
    "emitted": ("emitted_estimate", "emitted_low", "emitted_high"),
    "disc_radius_mm": ("disc_radius_mm", "disc_radius_low_mm", "disc_radius_high_mm"),
    "surface_bq_per_cm2": ("surface_bq_per_cm2", "surface_low_bq_per_cm2", "surface_high_bq_per_cm2"),
    "second_share": ("second_share",),
    "background_fraction": ("background_fraction",),
}


def list_result_columns(shapes: tuple[str, ...], has_yields: bool) -> list[str]:
    names = ["poses", *_POINT_COLUMNS[0], *_SPHERICAL_COLUMNS, *_QUANTILE_COLUMNS["emitted"], "emitted_limit"]
    if has_yields:
        names += "activity_estimate_bq", "activity_low_bq", "activity_high_bq", "activity_limit_bq"
    if shapes != (OnePoint.name,):
        names += "shape", *(_EVIDENCE_COLUMNS[shape] for shape in shapes if shape in _EVIDENCE_COLUMNS)
    if TwoPoints.name in shapes:
        names += *_POINT_COLUMNS[1], "second_share"
    if Disc.name in shapes:
        names += _QUANTILE_COLUMNS["disc_radius_mm"] + _QUANTILE_COLUMNS["surface_bq_per_cm2"] * has_yields
    return [*names, "background_fraction", "fit_p_value", "left_out", "detected", "false_alarm_p", "status"]


def build_posterior(target: SurveyTarget, samples: WeightedSamples, scale_error: float) -> Posterior:
    """Convert `samples` to physical parameters. The evidence omits a constant that is the same for every shape."""
    survey, points = target.survey, samples.points
    columns, strengths = target.shape.convert_samples(points, samples.best_point), target.compute_strengths(points)
    if survey.strength_error == math.inf:
        # The counts measure strength × efficiency, so the strength inherits the efficiency's log-normal error.
        strengths *= np.exp(scale_error * generate_normal_points(len(points), 1)[:, 0])
    columns["emitted"] = strengths * survey.emitted_per_strength
    if math.isfinite(survey.activity_per_strength):
        columns["activity_bq"] = activity = strengths * survey.activity_per_strength
        if "disc_radius_mm" in columns:
            columns["surface_bq_per_cm2"] = activity * _MM2_PER_CM2 / (math.pi * columns["disc_radius_mm"] ** 2)
    signal_counts, levels = target.split_total(points)
    columns |= {"background_fraction": levels / (signal_counts + levels), "weight": samples.weights}
    return Posterior(pd.DataFrame(np.transpose(list(columns.values())), columns=list(columns)), samples.log_evidence)


def get_position_samples(posterior: Posterior) -> list[np.ndarray]:
    """The samples (n, 3) of the point or the disc's centre, and then those of any second point."""
    count = 2 if SECOND_POSITION_COLUMNS[0] in posterior.samples else 1
    return np.hsplit(posterior.samples.to_numpy()[:, : 3 * count], count)  # the positions are the first columns


def summarise_posterior(posterior: Posterior, fit: SurveyFit) -> dict[str, Any]:
    """The result columns of a detected source."""
    survey, prior, weights = fit.target.survey, fit.target.shape.prior, posterior.weights
    result: dict[str, Any] = {"shape": fit.target.shape.name, "fit_p_value": fit.p_value}
    result |= {_EVIDENCE_COLUMNS[name]: value for name, value in fit.log_bayes_factors.items()}
    for name, values in zip(posterior.samples, posterior.samples.to_numpy().T, strict=True):
        if columns := _QUANTILE_COLUMNS.get(str(name)):
            result |= zip(columns, compute_weighted_quantiles(values, weights, (0.5, 0.05, 0.95)), strict=False)
    # A second point contributes to the activity, so either point can set the status.
    at_edge = unconstrained = False
    for index, positions in enumerate(get_position_samples(posterior)):
        centre, radius = _compute_geometric_median(positions, weights)
        if index == 0:
            result |= _summarise_from_origin(centre, positions, weights)
        result |= zip(_POINT_COLUMNS[index], (*centre, radius), strict=True)
        at_edge |= weights @ _is_at_edge(prior, positions) > _MAX_EDGE_PROBABILITY
        unconstrained |= radius > 0.7 * max(prior.compute_clearance(centre), prior.spread)
    if fit.dropped_pose is not None:
        position = " ".join(f"{value:g}" for value in survey.poses.positions[fit.dropped_pose])
        result["left_out"] = f"detector {survey.labels[fit.dropped_pose]} at {position} mm".replace("  ", " ")
    conditions = {
        "poor fit": fit.p_value < POOR_FIT_P_VALUE,
        "not converged": posterior.effective_sample_size < MIN_EFFECTIVE_SIZE,
        "at the edge of the range": at_edge,
        "position not constrained": unconstrained,
        "one pose left out": "left_out" in result,
    }
    return result | {"status": select_status(conditions).item()}


def _is_at_edge(prior: PositionPrior, positions: np.ndarray) -> np.ndarray:
    """Whether each position is near a limit of the distance, or beyond a stated maximum polar angle."""
    distances = prior.compute_distances(positions)
    clearance = distances.min(axis=1)
    at_edge = (clearance > (1 - _EDGE_WIDTH) * prior.furthest) | (clearance < (1 + _EDGE_WIDTH) * prior.limits.nearest)
    return at_edge if prior.limits.max_polar is None else at_edge | ~prior.is_in_view(positions, distances)


def _compute_geometric_median(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The position with the least mean error, by Weiszfeld's iteration, and the radius around it that holds 90%."""
    offsets, coefficients = positions - positions[0], weights
    for _ in range(8):
        centre = coefficients @ offsets / coefficients.sum()
        distances = np.linalg.norm(offsets - centre, axis=1)
        coefficients = weights / (distances + 0.05 * (weights @ distances) + 1e-12)
    return positions[0] + centre, float(compute_weighted_quantiles(distances, weights, 0.9))


def _summarise_from_origin(centre: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """The columns that a single exposure at the origin would report."""
    r, distances = np.linalg.norm(centre), np.linalg.norm(positions, axis=1) + 1e-12
    direction = centre / (r + 1e-12)
    angles = np.arccos(np.clip(positions @ direction / distances, -1, 1))
    r_low, r_high = compute_weighted_quantiles(distances, weights, [0.05, 0.95])
    cone = float(compute_weighted_quantiles(angles, weights, 0.9))
    return build_position_columns(r, *direction) | build_region_columns(r_low, r_high, cone)
