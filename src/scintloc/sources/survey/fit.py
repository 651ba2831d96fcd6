"""Fit each source shape to a survey, and select one by its evidence."""

import math
from dataclasses import dataclass

import numpy as np

from scintloc.inference.gauss_newton import Modes, find_modes, sample_posterior
from scintloc.runtime.errors import InputError
from scintloc.sources.results import POOR_FIT_P_VALUE
from scintloc.sources.survey.data import Survey
from scintloc.sources.survey.detection import Candidates, generate_candidates
from scintloc.sources.survey.likelihood import SurveyLikelihood
from scintloc.sources.survey.prior import PositionPrior
from scintloc.sources.survey.shapes import AMBIGUOUS_FRACTION, Disc, OnePoint, TwoPoints
from scintloc.sources.survey.target import SurveyTarget

SHAPES = (OnePoint.name, TwoPoints.name, Disc.name)
_MIN_LOG_BAYES_FACTOR = math.log(20)  # for another shape to replace one point
_START_COUNT, _PAIR_START_COUNT = 12, 8
_MAX_START_VALUES = 200_000  # starts × poses × channels
_RETRY_P_VALUE, _RETRY_EFFORT = 0.03, 8  # a fit below this p-value is repeated, from this many times more starts
_GOOD_P_VALUE = 0.2
_COARSE_EFFECTIVE_SIZE, _MAX_COARSE_SAMPLES = 40.0, 1024  # for the evidence of a shape that is worse than one point
_MIN_RINGS, _MAX_RINGS = 2, 10
_MIN_POSES_TO_DROP_ONE = 8


@dataclass(eq=False)
class SurveyFit:
    """The selected shape, as `target`, with the modes of its posterior."""

    target: SurveyTarget
    modes: Modes
    log_bayes_factors: dict[str, float]  # of each other shape over one point
    starts: np.ndarray  # for one point
    p_value: float
    widened_likelihood: SurveyLikelihood  # with the errors that would make the fit good
    dropped_pose: int | None = None


def choose_shapes(shape: str | None, on_plane: bool) -> tuple[str, ...]:
    """The names of the shapes to fit. On a plane, the default is to compare all three."""
    if shape is None:
        return SHAPES if on_plane else SHAPES[:1]
    name = shape.lower().replace("-", " ").replace("_", " ").replace("disk", "disc").strip()
    if name not in SHAPES:
        raise InputError(f"unknown shape {shape!r}: use point, two-points or disc")
    if name != OnePoint.name and not on_plane:
        raise InputError(f"the shape {shape} needs a plane, like z=0mm")
    return (name,)


def fit_survey(survey: Survey, prior: PositionPrior, candidates: Candidates, shapes: tuple[str, ...]) -> SurveyFit:
    """A poor fit is repeated without the pose that has the largest deficit, or else with wider errors."""
    fit = _refine_fit(*_fit_coarse_point(survey, prior, candidates), shapes)
    if fit.p_value < _RETRY_P_VALUE:
        target, best, starts = _fit_coarse_point(survey, prior, candidates, _RETRY_EFFORT)
        if target.compute_log_density(best[None])[0] > target.compute_log_density(fit.starts[:1])[0] + 1:
            fit = _refine_fit(target, best, starts, shapes)
    if not (p_value := fit.p_value) < POOR_FIT_P_VALUE:
        return fit
    if len(survey.poses) >= _MIN_POSES_TO_DROP_ONE:
        # A blocked, misplaced or failing detector has a deficit. An excess could be another source, so it is kept.
        means = np.add(*fit.target.compute_terms(fit.modes.points[0]))
        pose_index = int(fit.target.likelihood.compute_residuals(means[None])[0, :, 0].argmin())
        reduced = survey.drop_pose(pose_index)
        refit = _refine_fit(*_fit_coarse_point(reduced, prior, generate_candidates(reduced, prior)), shapes)
        if refit.p_value > 10 * POOR_FIT_P_VALUE:
            refit.dropped_pose = pose_index
            return refit
    for _ in range(3):
        target = SurveyTarget(fit.target.shape, fit.widened_likelihood)
        fit = _refine_fit(target, fit.modes.points[0], fit.starts, shapes)
        if fit.p_value > _GOOD_P_VALUE:
            break
    fit.p_value = p_value  # the result reports the fit with the stated errors
    return fit


def _fit_coarse_point(
    survey: Survey, prior: PositionPrior, candidates: Candidates, effort: int = 1
) -> tuple[SurveyTarget, np.ndarray, np.ndarray]:
    """Return the target of one point, its best parameters, and its modes as starts for finer fits."""
    target = SurveyTarget(OnePoint(survey.model, prior), SurveyLikelihood.from_counts(survey))
    count = effort * _START_COUNT * (3 if survey.response.detector.absorbers else 1)
    count = min(count, max(effort * _MAX_START_VALUES // survey.counts.size, 2))
    modes = find_modes(target, target.select_starts(candidates.q, count, candidates.signals), 0.5)
    for _ in range(3 * (survey.poses.rotations is not None and survey.counts.shape[1] > 1)):
        previous = modes.log_densities[0]
        modes = find_modes(target, np.vstack([modes.points, _reflect_point(prior, modes.points[0], count)]), 0.5)
        if modes.log_densities[0] - previous < 2:
            break
    return target, modes.points[0], modes.points


def _reflect_point(prior: PositionPrior, point: np.ndarray, max_count: int) -> np.ndarray:
    """Reflect `point` in the plane of each pose. The response is near 0 edge-on, so the optimiser cannot cross it."""
    position = prior.to_positions(point)
    offsets, normals = position - prior.poses.positions, np.asarray(prior.poses.rotations)[:, :, 2]
    heights = np.vecdot(offsets, normals)
    order = np.argsort(np.abs(heights) / (np.linalg.norm(offsets, axis=1) + 1e-9))
    images = (position - 2 * heights[:, None] * normals)[order]
    q = prior.to_parameters(images[np.sort(np.unique(images.round(3), axis=0, return_index=True)[1])[:max_count]])
    return np.hstack([q, np.tile(point[prior.dimensions :], (len(q), 1))])


def _refine_fit(previous: SurveyTarget, best: np.ndarray, starts: np.ndarray, shapes: tuple[str, ...]) -> SurveyFit:
    """Fit `shapes`, with the errors computed at the parameters `best` of the `previous` target."""
    point_target = SurveyTarget(OnePoint(previous.shape.model, previous.shape.prior), previous.update_errors(best))
    target, modes, log_bayes_factors = _select_shape(point_target, find_modes(point_target, starts), shapes)
    if target is not point_target:
        target = SurveyTarget(target.shape, target.update_errors(modes.points[0]))
        modes = find_modes(target, modes.points)
    return SurveyFit(target, modes, log_bayes_factors, starts, *target.assess_fit(modes.points[0]))


def _select_shape(
    point_target: SurveyTarget, modes: Modes, shapes: tuple[str, ...]
) -> tuple[SurveyTarget, Modes, dict[str, float]]:
    if shapes == (OnePoint.name,):
        return point_target, modes, {}
    fits, log_factors = {OnePoint.name: (point_target, modes)}, {}
    baseline = sample_posterior(point_target, modes, 2 * _COARSE_EFFECTIVE_SIZE).log_evidence
    for name, fit_shape in ((TwoPoints.name, _fit_two_points), (Disc.name, _fit_disc)):
        if name in shapes:
            fits[name] = fit_shape(point_target, modes.points[0, :2])
            samples = sample_posterior(*fits[name], _COARSE_EFFECTIVE_SIZE, _MAX_COARSE_SAMPLES)
            if samples.log_evidence > baseline:
                samples = sample_posterior(*fits[name], 3 * _COARSE_EFFECTIVE_SIZE)
            log_factors[name] = samples.log_evidence - baseline
    return *fits[max(shapes, key=lambda name: log_factors.get(name, _MIN_LOG_BAYES_FACTOR))], log_factors


def _fit_two_points(point_target: SurveyTarget, q: np.ndarray) -> tuple[SurveyTarget, Modes]:
    shape = TwoPoints(point_target.shape.model, point_target.shape.prior)
    target = SurveyTarget(shape, point_target.likelihood)
    modes = find_modes(target, target.select_starts(shape.generate_candidates(q, 150), _PAIR_START_COUNT), 0.2)
    if modes.points[0, 4] < AMBIGUOUS_FRACTION:
        return target, modes
    swapped = modes.points[:1, [2, 3, 0, 1, *range(4, len(target.low))]]
    return target, find_modes(target, np.vstack([modes.points, swapped]), 0.2)


def _fit_disc(point_target: SurveyTarget, q: np.ndarray) -> tuple[SurveyTarget, Modes]:
    """The quadrature gains rings until their spacing is small compared with the distance from the detector."""
    prior = point_target.shape.prior
    clearance = prior.compute_clearance(prior.to_positions(q))
    height = max(np.abs(np.delete(prior.poses.positions - prior.centre, prior.axes, axis=1)).min(), 0.5 * clearance)
    ring_count, starts = _MIN_RINGS, None
    while True:
        shape = Disc(point_target.shape.model, prior, clearance, ring_count)
        target = SurveyTarget(shape, point_target.likelihood)
        starts = target.select_starts(shape.generate_candidates(q, 8), 3) if starts is None else starts
        modes = find_modes(target, starts, 0.2)
        required_count = min(math.ceil(1 + 2 * math.exp(modes.points[0, 2]) / height), _MAX_RINGS)
        if required_count <= ring_count:
            return target, modes
        ring_count, starts = required_count, modes.points
