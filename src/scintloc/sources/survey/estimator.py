"""Locate one source from all the exposures of a survey, or of a network of fixed detectors."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from scintloc.inference.gauss_newton import sample_posterior
from scintloc.inference.posterior import Posterior
from scintloc.io.surveys import group_rows
from scintloc.response.array_calibration import ArrayCalibration
from scintloc.response.xray import XrayResponse
from scintloc.runtime.threads import map_ranges
from scintloc.sources.results import build_activity_columns
from scintloc.sources.survey.data import Survey, SurveyRows, build_survey
from scintloc.sources.survey.detection import (
    compute_overall_limit,
    detect_survey_source,
    generate_candidates,
    get_node_count,
)
from scintloc.sources.survey.fit import fit_survey
from scintloc.sources.survey.prior import PositionPrior, PriorLimits
from scintloc.sources.survey.results import build_posterior, list_result_columns, summarise_posterior

_EFFECTIVE_SIZE, _DETAIL_EFFECTIVE_SIZE = 400.0, 3000.0
_MIN_THREADED_CELLS = 300  # smaller surveys spend their time in the interpreter, so threads only slow them


@dataclass(frozen=True, eq=False)
class SurveyDetail:
    """One survey's `result` row, with the data to draw it. The last two fields are None if no source was detected."""

    result: dict[str, Any]
    survey: Survey
    prior: PositionPrior
    posterior: Posterior | None = None
    best_terms: list[np.ndarray] | None = None  # the best fit's signal and background


@dataclass(eq=False)
class SurveyEstimator:
    """Detects and locates one source per survey.

    With `ideal` there is no background. `scale_error` is the relative error of the absolute efficiency, `false_alarm`
    the rate of detections in background alone, and `shapes` the result of `choose_shapes`.
    """

    response: XrayResponse
    limits: PriorLimits
    calibration: ArrayCalibration
    ideal: bool
    scale_error: float
    false_alarm: float
    shapes: tuple[str, ...]
    _cached_prior: tuple[bytes, PositionPrior] | None = field(default=None, init=False)

    def predict(self, rows: SurveyRows, workers: int | None = None) -> pd.DataFrame:
        """Return a row of results per survey."""
        groups, strengths = group_rows(rows.surveys), rows.read_strengths(self.response.spectrum)
        if rows.exposures.counts.size < _MIN_THREADED_CELLS * len(groups):
            workers = min(workers or 1, 1)

        def locate_survey(index: int, _: int) -> dict[str, Any]:
            return self._locate_source(rows, groups[index], strengths, _EFFECTIVE_SIZE).result

        results = map_ranges(locate_survey, len(groups), 1, workers, "Locating")
        columns = list_result_columns(self.shapes, self.response.spectrum.per_decay)
        return pd.DataFrame(results, columns=columns).astype({"detected": "boolean", "left_out": "string"})

    def compute_detail(self, rows: SurveyRows, survey_index: int) -> SurveyDetail:
        """Fit one survey, with more posterior samples than `predict` draws."""
        indices, strengths = np.flatnonzero(rows.surveys == survey_index), rows.read_strengths(self.response.spectrum)
        return self._locate_source(rows, indices, strengths, _DETAIL_EFFECTIVE_SIZE)

    def _get_prior(self, survey: Survey) -> PositionPrior:
        """The last prior is cached, since all the surveys of a fixed network have the same poses."""
        poses, cached = survey.poses, self._cached_prior
        key = poses.positions.tobytes() + (b"" if poses.rotations is None else poses.rotations.tobytes())
        if cached is None or cached[0] != key:
            prior = PositionPrior(poses, self.limits, survey.counts.shape[1] > 1, get_node_count(survey))
            cached = self._cached_prior = key, prior
        return cached[1]

    def _locate_source(
        self, rows: SurveyRows, indices: np.ndarray, strengths: np.ndarray, effective_size: float
    ) -> SurveyDetail:
        survey = build_survey(rows, indices, strengths, self.response, self.calibration, self.scale_error, self.ideal)
        prior = self._get_prior(survey)
        result: dict[str, Any] = {"poses": len(survey.poses), "status": "no signal"}
        if not survey.sensitivity.any():
            return SurveyDetail(result, survey, prior)
        candidates = generate_candidates(survey, prior)
        (no_signal,), (detected,), (p_value,) = detect_survey_source(survey, candidates, self.false_alarm)
        result |= {"detected": detected, "false_alarm_p": p_value}
        posterior = best_terms = None
        if no_signal:
            result["emitted_limit"] = compute_overall_limit(survey, candidates) * survey.emitted_per_strength
        else:
            fit = fit_survey(survey, prior, candidates, self.shapes)
            samples = sample_posterior(fit.target, fit.modes, effective_size)
            posterior = build_posterior(fit.target, samples, self.scale_error)
            best_terms = fit.target.compute_terms(samples.best_point)
            result |= summarise_posterior(posterior, fit)
        result |= build_activity_columns(result, survey.activity_per_strength / survey.emitted_per_strength)
        return SurveyDetail(result, survey, prior, posterior, best_terms)
