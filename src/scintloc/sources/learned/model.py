"""The estimator that every learned method for an array extends: inputs, error bars, statuses and result columns."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Estimator, Training
from scintloc.io.coordinates import to_spherical
from scintloc.io.exposures import Exposures
from scintloc.learning.dataset import compute_in_blocks
from scintloc.physics.spectrum import Spectrum
from scintloc.runtime.errors import InputError
from scintloc.sources.learned.data import LabelledExposures, TrainingSet, compute_emitted, create_training_set
from scintloc.sources.learned.novelty import NoveltyDetector
from scintloc.sources.learned.regressor import MIN_VALIDATION_ROWS, ErrorBars, Prediction, SourceRegressor

_MAX_INTERVAL_RATIO = 4.0  # between the ends of the distance's interval: above it, no point estimate is reported
_MAX_NOVELTY_CELLS = 3_000_000  # rows × pixels of each split
_MAX_LOG_WIDTH = 20.0  # in ln R, so that its exponential fits in float32
_EXAMPLE_COUNT = 16


class ArrayModel(Estimator[Exposures]):
    """A `SourceRegressor` with conformal error bars and a novelty test. A method implements `fit_regressor`.

    `compute` is the whole prediction, in the form that `export` can trace.
    """

    detector: PixelArray
    allows_missing_rates: ClassVar[bool] = False  # training rows with `emitted` mixed with rows without it
    statuses = (
        "ok",
        "no signal",
        "needs emitted",
        "count outside the training range",
        "at the edge of the range",
        "unlike the training data",
        "distance not constrained",
    )

    def __init__(self, detector: PixelArray, state: dict[str, Any]) -> None:
        """`state` has the keys of the model file."""
        self.detector, self._state, self.quantity = detector, state, state["quantity"]
        self.regressor: SourceRegressor = state["core"]
        self.error_bars: ErrorBars = state["bars"]
        self.novelty: NoveltyDetector = state["seen"]
        self.uses_strength, self._needs_strength = bool(state["uses_strength"]), bool(state["needs_strength"])
        if spectrum := state["spectrum"]:
            lines = tuple(map(tuple, np.array(spectrum["lines"]).tolist()))
            self.spectrum = Spectrum(spectrum["name"], lines, spectrum["per_decay"])
        channels = tuple(f"{self.quantity}_{pixel}" for pixel in range(detector.channel_count))
        self.inputs = {"counts": channels, "emitted": ("emitted",)}
        self._examples = {name: state[name] for name in self.inputs}

    def get_examples(self) -> dict[str, np.ndarray]:
        """Return the arguments of `compute` for a few validation exposures."""
        return self._examples

    @classmethod
    def create_data(cls, training: Training) -> TrainingSet:
        return create_training_set(training)

    @classmethod
    @abstractmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[SourceRegressor, dict[str, Any]]:
        """Return the regressor, and entries for the model's summary."""

    @classmethod
    def fit(cls, setup: Training) -> Self:
        data = cls.create_data(setup)
        train, validation, spectrum = data.train, data.validation, data.spectrum
        missing = np.isnan(np.concatenate([train.log_rate, validation.log_rate]))
        if not cls.allows_missing_rates and missing.any() and not missing.all():
            raise InputError(f"{setup.method} needs emitted in every row or in none, but {missing.sum()} lack it")
        regressor, statistics = cls.fit_regressor(data, setup)
        prediction, examples = regressor.predict(validation), validation.subsample(_EXAMPLE_COUNT)
        uses_strength = regressor.uses_rate and not np.isnan(train.log_rate).all()
        state = {
            "quantity": data.quantity,
            "spectrum": spectrum
            and {"name": spectrum.name, "lines": np.array(spectrum.lines), "per_decay": spectrum.per_decay},
            "uses_strength": uses_strength,
            "needs_strength": uses_strength and regressor.requires_rate,
            "core": regressor,
            "bars": ErrorBars.fit(prediction, validation),
            "seen": _fit_novelty_detector(regressor, data),
            "counts": examples.counts,
            "emitted": (examples.counts.sum(axis=1) / np.exp(examples.log_rate))[:, None],
        }
        model = cls(data.detector, state)
        model.summary = model._summarise_fit(data, prediction, statistics)
        return model

    def _summarise_fit(self, data: TrainingSet, prediction: Prediction, statistics: dict[str, Any]) -> dict[str, Any]:
        source = f" from {data.spectrum.name}" if data.spectrum else ""
        summary: dict[str, Any] = {"reads": data.quantity + source + ", and emitted" * self.uses_strength}
        if simulator := data.simulator:
            prior, (low, high) = simulator.prior, simulator.count_range
            summary["simulated sources"] = (
                f"{prior.nearest:g} to {prior.furthest:g} mm, up to {math.degrees(prior.max_polar):g} deg off the "
                f"axis, {low:g} to {high:g} X-rays counted"
            )
            background = (
                f"a background of up to {simulator.background:.0%}" if simulator.background else "no background"
            )
            scale = f"efficiency known to {simulator.scale_error:.0%}" if simulator.scale_error else "exact efficiency"
            summary["assumes"] = f"{background}, {scale}"
        summary |= {"training exposures": len(data.train), "validation exposures": len(data.validation)}
        if not self.regressor.azimuth_only:
            chord, residual = prediction.compute_errors(data.validation)
            summary["validation direction MAE (deg)"] = float(_convert_chord_to_degrees(chord).mean())
            summary["validation distance MAPE (%)"] = float(100 * np.abs(np.expm1(-residual)).mean())
            summary["validation score"] = prediction.compute_score(data.validation)
        summary |= statistics
        if np.isnan(self.error_bars.scales).any():
            summary["error bars"] = f"none: they need {MIN_VALIDATION_ROWS} validation exposures"
        return summary

    def get_state(self) -> dict[str, Any]:
        return self._state | {"core": self.regressor}

    @classmethod
    def from_state(cls, detector: PixelArray, state: dict[str, Any]) -> Self:
        model = cls(detector, state)
        # Mismatched shapes fail here, instead of in the middle of a run.
        model.compute(np.ones((1, detector.channel_count), np.float32), np.ones((1, 1), np.float32))
        return model

    def predict(self, batch: Exposures, workers: int | None = None) -> pd.DataFrame:
        if batch.quantity != self.quantity:
            raise InputError(f"the model learned from {self.quantity}, and cannot read {batch.quantity}")
        columns = compute_in_blocks(
            lambda *inputs: self.compute(*(values.astype(np.float32) for values in inputs)),
            (batch.counts, compute_emitted(batch, self.spectrum)[:, None]),
            self.regressor.block_cells // self.detector.channel_count,
            workers,
        )
        status = np.array(self.statuses)[columns.pop("status").astype(int)]
        return pd.DataFrame(columns, dtype=float).assign(status=status)

    def compute(self, counts: np.ndarray, emitted: np.ndarray) -> dict[str, np.ndarray]:
        """Return the result columns, with `status` as an index into `statuses`. `emitted` is NaN where unknown."""
        raw_total, novelty, regressor = counts.sum(axis=1), self.novelty, self.regressor
        no_signal, counts = ~(raw_total > 0), regressor.impute_dead_pixels(counts)
        total = np.maximum(raw_total, 1e-6)
        no_strength = ~(emitted[:, 0] > 0) | (not self.uses_strength)
        log_rate = np.where(no_strength, np.nan, np.log(total / np.maximum(emitted[:, 0], 1e-20)))
        direction, log_distance, _ = prediction = regressor(counts, log_rate)
        widths = np.minimum(self.error_bars.compute_widths(prediction, np.log(total)), _MAX_LOG_WIDTH)
        unconstrained = no_strength & (widths[:, 1] + widths[:, 2] > math.log(_MAX_INTERVAL_RATIO))
        # An ablation that uses only the pattern reports its distance even then, with the status.
        r = np.where(unconstrained & regressor.uses_rate, np.nan, np.exp(log_distance))
        x, y, z = direction.T
        _, theta, phi = to_spherical(x, y, z)
        columns = {
            "r_mm": r,
            "theta_deg": np.degrees(theta),
            "phi_deg": np.degrees(phi),
            "x_mm": r * x,
            "y_mm": r * y,
            "z_mm": r * z,
            "r_low_mm": np.exp(log_distance - widths[:, 1]),
            "r_high_mm": np.exp(log_distance + widths[:, 2]),
            "cone_deg": _convert_chord_to_degrees(widths[:, 0]),
        }
        if regressor.azimuth_only:
            no_signal = no_signal | (np.hypot(x, y) < 0.5)  # a centroid at the origin has no azimuth
            columns = {name: values if name == "phi_deg" else values * np.nan for name, values in columns.items()}
        needs_emitted = no_strength & self._needs_strength
        conditions = [no_signal, needs_emitted, novelty.is_total_out_of_range(total)]
        if not regressor.azimuth_only:
            conditions += [
                novelty.is_source_out_of_range(log_rate, log_distance),
                novelty.is_pattern_novel(counts, prediction),
                unconstrained,
            ]
        status, is_empty = np.select(conditions, range(1, len(conditions) + 1)), no_signal | needs_emitted
        return {name: np.where(is_empty, np.nan, values) for name, values in columns.items()} | {"status": status}


def _convert_chord_to_degrees(chord: np.ndarray) -> np.ndarray:
    """Return the angle between two unit vectors whose difference has the length `chord`."""
    return np.degrees(2 * np.arcsin(np.minimum(chord / 2, 1)))


def _fit_novelty_detector(regressor: SourceRegressor, data: TrainingSet) -> NoveltyDetector:
    max_rows = _MAX_NOVELTY_CELLS // data.detector.channel_count
    sample = LabelledExposures.concatenate([data.train.subsample(max_rows), data.validation.subsample(max_rows)])
    truth = Prediction(sample.direction, sample.log_distance)
    prediction = truth if regressor.azimuth_only else regressor.predict(sample)
    return NoveltyDetector.fit(
        data.detector, replace(sample, counts=regressor.impute_dead_pixels(sample.counts)), prediction
    )
