"""Locate a source from each exposure, by its full posterior over direction and distance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scintloc.estimators.base import Estimator
from scintloc.inference.poisson import tabulate_deviance_moments
from scintloc.inference.posterior import Posterior
from scintloc.inference.sampler import SamplerSettings
from scintloc.io.exposures import Exposures
from scintloc.response.array_calibration import (
    BACKGROUND,
    ArrayCalibration,
    compute_systematic_variance,
    create_nominal_calibration,
)
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import map_ranges
from scintloc.sources.detection import CONFIDENCE, PatternTest, Totals, detect_sources
from scintloc.sources.exposure.coordinates import create_domain
from scintloc.sources.exposure.density import Inputs, Readout, compute_log_constant, create_exposure
from scintloc.sources.exposure.nodes import create_nodes
from scintloc.sources.exposure.sampler import Summary, Tables, Workspace, create_workspace, sample_exposures
from scintloc.sources.prior import (
    DEFAULT_FALSE_ALARM,
    SourcePrior,
    compute_decays_per_photon,
    compute_photons_emitted,
    compute_strength_errors,
    is_outside_detector,
)
from scintloc.sources.results import (
    MIN_EFFECTIVE_SIZE,
    POOR_FIT_P_VALUE,
    build_activity_columns,
    build_position_columns,
    build_region_columns,
    select_status,
)

_JEFFREYS_SHAPE = 0.5  # of the gamma prior on a Poisson mean
_MIN_LEVEL_ERROR = 1e-4
_ERROR_STEP = 1.1
_TRIAL_COUNT, _MAX_TRIAL_VALUES = 400, 4_000_000
_TYPICAL_BACKGROUND = 30  # counts per pixel. It sets the pattern test's weights, but not its false-alarm rate
_MAX_BLOCKED_GAIN = 2.0  # in log likelihood: above this, the counts favour a source outside the prior's range
_MAX_DISTANCE_RATIO = 4.0  # of an interval's ends, above which no point estimate is reported
_SAMPLING = SamplerSettings(target_size=300.0, max_weight_ratio=4.0, max_samples=8192, min_blocks=1)
_IDEAL_SAMPLING = _SAMPLING._replace(target_size=150.0)
_POSTERIOR_SAMPLING = _SAMPLING._replace(target_size=6000.0, max_samples=32768)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExposurePosterior(Posterior):
    """The posterior of one exposure, with its best fit.

    Attributes
    ----------
    counts, expected, variance : numpy.ndarray
        Images (rows, columns) of the counts, which are NaN in masked pixels, and of their fitted mean and variance.
    """

    counts: np.ndarray
    expected: np.ndarray
    variance: np.ndarray


class ExposureEstimator(Estimator[Exposures]):
    """Estimates one source per exposure. The counts must already be corrected for pedestals and gains.

    Parameters
    ----------
    response : XrayResponse
        The array's response to the source's spectrum.
    prior : SourcePrior
        The range of distances and directions.
    ideal : bool, default False
        Assume no background and an exact efficiency. Otherwise a background is fitted.
    calibration : ArrayCalibration, optional
        The pixels' efficiencies and background. Without it, the background is uniform and its level is unknown.
    scale_error : float, optional
        The relative error of the absolute efficiency. The default is 0 if `ideal`, and otherwise the calibration's.
    false_alarm : float, default 0.01
        The probability that background alone is reported as a source.
    """

    def __init__(
        self,
        response: XrayResponse,
        prior: SourcePrior,
        *,
        ideal: bool = False,
        calibration: ArrayCalibration | None = None,
        scale_error: float | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
    ) -> None:
        self.calibration = calibration or create_nominal_calibration(response.detector, "hits")
        self._is_live = self.calibration.live[0] & (response.efficiency > 0)
        response = response.with_efficiency(response.efficiency * self.calibration.efficiency[0] * self._is_live)
        self.response, self.prior, self.ideal, self.false_alarm = response, prior, ideal, false_alarm
        self.scale_error = scale_error if scale_error is not None else 0.0 if ideal else self.calibration.scale_error
        background = self.calibration.background[0] * self._is_live
        self._background_rate = background.sum()
        pattern = background if calibration and self._background_rate else response.efficiency.astype(float)
        self._background_pattern = pattern / pattern.sum()
        dispersions = response.dispersion, response.pixel_dispersion
        readout = Readout(
            response.efficiency > 0, *dispersions, response.lookup.shadow.size > 0, tabulate_deviance_moments()
        )
        domain = create_domain(response, prior)
        nodes = create_nodes(response, domain, self._background_pattern, ideal)
        self._tables = Tables(response.lookup, readout, domain, nodes)

    def predict(self, batch: Exposures, workers: int | None = None) -> pd.DataFrame:
        inputs, totals = self._prepare_inputs(batch)
        has_strength = ~np.isnan(inputs.log_emitted)
        no_signal, detected, p_values = detect_sources(
            inputs.counts / self.response.dispersion, totals, self._pattern_test, has_strength, self.false_alarm
        )
        summaries = np.full((len(batch), len(Summary._fields)), np.nan)

        def sample_range(start: int, stop: int) -> None:
            if len(rows := start + np.flatnonzero(~no_signal[start:stop])):
                summaries[rows] = self._sample_rows(inputs, rows, _IDEAL_SAMPLING if self.ideal else _SAMPLING)[0]

        map_ranges(sample_range, len(batch), min(max(len(batch) // 16, 8), 128), workers, "Locating")
        columns, status = self._build_columns(Summary(*summaries.T), ~has_strength, no_signal)
        columns |= {"detected": detected, "false_alarm_p": p_values}
        limits = totals.compute_signal_limits() / self._sensitivity if no_signal.any() else np.nan
        columns["emitted_limit"] = np.where(no_signal, limits, np.nan)
        if self.response.spectrum.per_decay:
            live_time = np.where(batch.live_time > 0, batch.live_time, np.nan)
            columns |= build_activity_columns(columns, compute_decays_per_photon(self.response.spectrum) / live_time)
        return pd.DataFrame(columns | {"status": status})

    def compute_posterior(self, batch: Exposures, row: int = 0) -> ExposurePosterior:
        """Sample the posterior of one `row` of `batch`, with many more samples than `predict` uses.

        The posterior assumes that there is a source, whether or not `predict` detects one.

        Returns
        -------
        ExposurePosterior
            Its columns are `x_mm`, `y_mm`, `z_mm`, `r_mm`, `theta_deg` and `phi_deg`, with `emitted` if the strength is
            unknown and `background_fraction` unless `ideal`. `log_evidence` is ln P(counts). The priors on an unknown
            strength and on an unmeasured background are improper, so compare evidences only with the same unknowns.

        Raises
        ------
        InputError
            If the exposure has no counts, or if no position in the prior's range can explain them.
        """
        inputs, totals = self._prepare_inputs(batch.take(np.array([row])))
        summaries, workspace = self._sample_rows(inputs, np.array([0]), _POSTERIOR_SAMPLING)
        summary = Summary(*summaries[0])
        if math.isnan(summary.effective_size):
            reason = "no source in the range can explain its counts" if totals.observed[0] > 0 else "it has no counts"
            raise InputError(f"the exposure has no posterior: {reason}")
        readout, sampler, samples = self._tables.readout, workspace.sampler, workspace.samples
        exposure = create_exposure(readout, inputs, 0, summary.response_error)
        rows = np.flatnonzero(sampler.weights[: sampler.sizes[1]])
        columns = build_position_columns(np.exp(samples.log_distances[rows]), *samples.directions[:, rows])
        fractions = samples.signal_fractions[rows]
        if not exposure.has_strength:
            # The kernel integrates out the expected total and the efficiency. Draw them from their conditionals.
            generator, shape = np.random.default_rng(0), exposure.total + 1 + exposure.background_shape
            expected_totals = generator.gamma(shape, 1 / (1 + (1 - fractions) * exposure.background_rate))
            log_rates = generator.normal(samples.log_rates[rows], math.hypot(self.scale_error, summary.response_error))
            columns["emitted"] = expected_totals * fractions * readout.dispersion / np.exp(log_rates)
        if not self.ideal:
            columns["background_fraction"] = 1 - fractions
        log_constant = compute_log_constant(readout, exposure, workspace.pixels)
        image_shape = self.response.detector.rows, self.response.detector.columns
        means = np.maximum(workspace.pixels.means.astype(float) - exposure.pedestal, 0.0) / exposure.count_weight
        return ExposurePosterior(
            pd.DataFrame(columns | {"weight": sampler.weights[rows]}),
            float(summary.log_integral + log_constant - math.log(self._tables.nodes.prior_volume)),
            counts=np.where(self._is_live, inputs.counts[0], np.nan).reshape(image_shape),
            expected=means.reshape(image_shape),
            variance=(readout.pixel_dispersion * means + (inputs.pattern_error[0] * means) ** 2).reshape(image_shape),
        )

    def _sample_rows(self, inputs: Inputs, rows: np.ndarray, settings: SamplerSettings) -> tuple[np.ndarray, Workspace]:
        """Run the kernel. Returns a `Summary` per row, and the workspace with the last row's samples."""
        workspace = create_workspace(
            self._tables, self._background_pattern, 3 if self.ideal else 4, settings.max_samples
        )
        summaries = np.full((len(rows), len(Summary._fields)), np.nan)
        selected = Inputs(*(np.ascontiguousarray(field[rows], float) for field in inputs))
        arguments = *self._tables, *workspace, settings, selected, summaries
        sample_exposures(*arguments)
        return summaries, workspace

    def _prepare_inputs(self, batch: Exposures) -> tuple[Inputs, Totals]:
        """The kernel's inputs, and the totals in X-rays."""
        counts, dispersion = batch.counts, self.response.dispersion
        calibration, rate = self.calibration, self._background_rate
        noise = calibration.compute_noise_floor(dispersion, batch.live_time) * self._is_live.sum() * (not self.ideal)
        if batch.quantity == "adc":
            counts = np.maximum(counts + np.outer(noise, self._background_pattern), 0.0)
        has_level = calibration.has_calibrated_level(batch.live_time) & (not self.ideal)
        background = np.maximum(np.where(has_level, rate * batch.live_time, 0.0) + noise, 1e-30)
        sigma = min(calibration.level_error, 1e3) * rate * calibration.compute_uncertain_time(batch.live_time)
        level_error = np.where(has_level, np.maximum(sigma / background, _MIN_LEVEL_ERROR), np.inf)
        totals = Totals(counts @ self._is_live / dispersion, background / dispersion, level_error)
        with np.errstate(divide="ignore"):
            log_emitted = np.log(compute_photons_emitted(batch, self.response.spectrum))
        inputs = Inputs(
            counts,
            log_emitted,
            scale_error=np.hypot(self.scale_error, compute_strength_errors(batch)),
            pattern_error=self._compute_pattern_errors(totals),
            background_shape=np.maximum(level_error**-2, 0.0 if self.ideal else _JEFFREYS_SHAPE),
            background_rate=level_error**-2 / totals.background,
        )
        return inputs, totals

    def _compute_pattern_errors(self, totals: Totals) -> np.ndarray:
        """One pixel's relative error: the response's and the calibration's, rounded up in steps of _ERROR_STEP."""
        covariance = self.calibration.covariance[0, self._is_live].mean(axis=0)
        measured_fraction = np.minimum(totals.background / np.maximum(totals.observed, 1e-30), 1.0)
        fraction = np.where(np.isfinite(totals.background_error), measured_fraction, 0.0 if self.ideal else 0.5)
        variance = compute_systematic_variance(covariance, 1 - fraction, fraction)
        minimum = self.response.pattern_error
        return minimum * _ERROR_STEP ** np.ceil(0.5 * np.log1p(np.abs(variance) / minimum**2) / np.log(_ERROR_STEP))

    @cached_property
    def _trial_signals(self) -> np.ndarray:
        """X-rays per photon emitted, as (sources, pixels), for sources drawn from the prior."""
        detector = self.response.detector
        count = min(_TRIAL_COUNT * (5 if detector.absorbers else 1), _MAX_TRIAL_VALUES // detector.channel_count)
        sources = self.prior.draw_sources(count, np.random.default_rng(0))
        is_outside = is_outside_detector(detector, sources)
        return self.response.expected(sources[is_outside] if is_outside.any() else sources) / self.response.dispersion

    @cached_property
    def _pattern_test(self) -> PatternTest | None:
        if self.ideal:
            return None
        variances = self.calibration.covariance[0, :, BACKGROUND]
        return PatternTest(
            self._trial_signals, self._background_pattern, variances, _TYPICAL_BACKGROUND * len(variances)
        )

    @cached_property
    def _sensitivity(self) -> float:
        """The X-rays counted per photon emitted that 90% of the prior's positions exceed."""
        return float(np.quantile(self._trial_signals.sum(axis=1), 1 - CONFIDENCE))

    def _build_columns(
        self, summary: Summary, is_unknown: np.ndarray, no_signal: np.ndarray
    ) -> tuple[dict[str, Any], np.ndarray]:
        """The columns that come from the posterior, and the status. `is_unknown` marks an unknown strength."""
        # With an unknown strength, only the pattern constrains the distance. An interval that extends to the prior's
        # maximum is set by the prior, not by the data.
        log_width = np.log(summary.r_high / summary.r_low)
        is_unbounded = is_unknown & (np.log(self.prior.furthest / summary.r_high) < 0.15 * log_width)
        is_unconstrained = is_unbounded | (is_unknown & (summary.r_high > _MAX_DISTANCE_RATIO * summary.r_low))
        conditions = {
            "no signal": no_signal,
            "not converged": ~(summary.effective_size >= MIN_EFFECTIVE_SIZE),
            "at the edge of the range": summary.blocked_gain > _MAX_BLOCKED_GAIN,
            "poor fit": summary.p_value < POOR_FIT_P_VALUE,
            "distance not constrained": is_unconstrained,
        }
        r, r_high = np.where(is_unconstrained, np.nan, summary.r), np.where(is_unbounded, np.nan, summary.r_high)
        columns = {
            **build_position_columns(r, summary.ux, summary.uy, summary.uz),
            **build_region_columns(summary.r_low, r_high, np.hypot(summary.cone, self.response.cone_error)),
            "emitted_estimate": np.where(is_unconstrained, np.nan, np.exp(summary.log_emitted)),
            "background_fraction": 1 - summary.signal_fraction,
            "fit_p_value": summary.p_value,
        }
        return columns, select_status(conditions)
