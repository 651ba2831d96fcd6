"""Test a survey for a source, and set an upper limit on the strength of one that is not detected."""

import math
from dataclasses import dataclass

import numpy as np

from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.response.array_calibration import BACKGROUND
from scintloc.sources.detection import (
    CONFIDENCE,
    Detections,
    PatternTest,
    Totals,
    compute_amplitude_limits,
    detect_sources,
)
from scintloc.sources.survey.data import Survey
from scintloc.sources.survey.prior import PositionPrior

_TARGET_VALUE_COUNT, _MAX_VALUE_COUNT = 200_000, 20_000_000  # candidates × poses × channels
_MIN_CANDIDATES, _NODE_COUNT = 100, 1024
_ABSORBER_REFINEMENT = 8  # absorbers make the response vary faster with position
_MIN_GAUSSIAN_COUNTS = 20


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate positions `q`, with their signals at a strength of 1. The first len(`weights`) represent the prior."""

    q: np.ndarray
    signals: np.ndarray
    weights: np.ndarray


def get_node_count(survey: Survey) -> int:
    """The number of quadrature nodes that the survey's prior needs."""
    return _NODE_COUNT * (_ABSORBER_REFINEMENT if survey.response.detector.absorbers else 1)


def generate_candidates(survey: Survey, prior: PositionPrior) -> Candidates:
    node_count, cell_count, pose_count = get_node_count(survey), survey.counts.size, len(survey.poses)
    count = max(_TARGET_VALUE_COUNT // cell_count, 4 * _MIN_CANDIDATES) * node_count // _NODE_COUNT
    count = min(count, max(_MAX_VALUE_COUNT // cell_count, _MIN_CANDIDATES), node_count)
    # The choice of poses must not depend on the counts, or the false-alarm rate would be wrong.
    pose_indices = np.unique(np.linspace(0, pose_count - 1, min(pose_count, count // 2)).astype(int))
    near_nodes = prior.generate_near_nodes(pose_indices, max(count // 2 // len(pose_indices), 1))
    q = np.vstack([prior.nodes[:count], near_nodes])
    return Candidates(q, survey.model.compute_signal(prior.to_positions(q)), prior.node_weights[:count])


def _build_totals(survey: Survey) -> Totals:
    return Totals(*np.atleast_1d(survey.counts.sum(), survey.level, survey.level_error))


def detect_survey_source(survey: Survey, candidates: Candidates, false_alarm: float) -> Detections:
    """`detect_sources` with all the survey's poses and channels as one row, and `candidates` as the trial sources."""
    counts, test = survey.counts.reshape(1, -1), None
    if survey.background is not None:
        signals = candidates.signals.reshape(len(candidates.q), -1)
        test = PatternTest(signals, survey.background.ravel(), survey.covariance[..., BACKGROUND].ravel(), counts.sum())
    return detect_sources(counts, _build_totals(survey), test, survey.strength_error < math.inf, false_alarm)


def compute_strength_limits(survey: Survey, signals: np.ndarray) -> np.ndarray:
    """The 90% upper limit on the strength of each source with these `signals` at a strength of 1."""
    signals = signals.reshape(len(signals), -1)
    level = survey.level if survey.level_error < math.inf else survey.counts.sum()
    from_total = _build_totals(survey).compute_signal_limits() / (signals.sum(axis=1) + 1e-300)
    if survey.background is None or level < _MIN_GAUSSIAN_COUNTS:
        return from_total
    background = level * survey.background.ravel()
    variance = np.where(background > 0, background + survey.covariance[..., BACKGROUND].ravel() * background**2, np.inf)
    from_filter = compute_amplitude_limits(signals, survey.counts.ravel(), background, variance, survey.level_error)
    return from_filter if survey.level_error < math.inf else np.minimum(from_filter, from_total)


def compute_overall_limit(survey: Survey, candidates: Candidates) -> float:
    """The upper limit on the strength that holds over 90% of the prior's positions."""
    limits = compute_strength_limits(survey, candidates.signals[: len(candidates.weights)])
    return float(compute_weighted_quantiles(limits, candidates.weights, CONFIDENCE))
