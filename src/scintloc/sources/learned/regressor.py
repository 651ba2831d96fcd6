"""The part of an array's model that its method defines, and the conformal error bars around it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scintloc.io.coordinates import to_spherical
from scintloc.learning.conformal import COVERAGE, compute_conformal_quantile
from scintloc.learning.serialisation import serialisable
from scintloc.sources.learned.data import LabelledExposures

MIN_VALIDATION_ROWS = round(COVERAGE / (1 - COVERAGE))  # with fewer, the conformal rank exceeds the row count


class Prediction(NamedTuple):
    """Unit vectors and ln R. A method that estimates its own errors adds three `widths`: the chord of the 90% cone,
    and the distances from ln R to the lower and the upper end of its 90% interval."""

    direction: np.ndarray
    log_distance: np.ndarray
    widths: np.ndarray | None = None

    def compute_errors(self, truth: LabelledExposures) -> tuple[np.ndarray, np.ndarray]:
        """Return the chord to the true direction, and the true ln R minus the predicted one."""
        return np.linalg.norm(self.direction - truth.direction, axis=1), truth.log_distance - self.log_distance

    def compute_score(self, truth: LabelledExposures) -> float:
        """Return the array paper's selection score: θ MAE / 90° + φ MAE / 180° + the MAE of ln R."""
        (_, theta, phi), (_, true_theta, true_phi) = to_spherical(*self.direction.T), to_spherical(*truth.direction.T)
        phi_error = np.abs((phi - true_phi + np.pi) % (2 * np.pi) - np.pi)
        angle_terms = np.abs(theta - true_theta) / (np.pi / 2) + phi_error / np.pi
        return float(np.mean(angle_terms + np.abs(self.log_distance - truth.log_distance)))


class SourceRegressor(ABC):
    """Maps counts and ln(total count / photons emitted) to a source's direction and distance."""

    azimuth_only = False
    block_cells = 75_000  # rows × pixels that fit in the CPU cache

    @property
    def uses_rate(self) -> bool:
        return True

    @property
    def requires_rate(self) -> bool:
        """Whether a row with no rate must be rejected, if the training rows had one."""
        return True

    def impute_dead_pixels(self, counts: np.ndarray) -> np.ndarray:
        return counts

    @abstractmethod
    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction: ...

    def predict(self, data: LabelledExposures) -> Prediction:
        blocks = data.split_blocks(max(self.block_cells // data.counts.shape[1], 1))
        fields = zip(*(self(self.impute_dead_pixels(block.counts), block.log_rate) for block in blocks), strict=True)
        return Prediction(*(np.concatenate(parts) for parts in fields if parts[0] is not None))

    def compute_score(self, data: LabelledExposures) -> float:
        return self.predict(data).compute_score(data)


@serialisable("ErrorBars", "centre slopes scales")
@dataclass(frozen=True, eq=False)
class ErrorBars:
    """Widths, scaled by split conformal prediction to cover the truth in 90% of the validation rows.

    If the regressor predicts no widths, their logarithms are linear in ln(total count) and ln R.
    """

    centre: np.ndarray
    slopes: np.ndarray  # (2, 3)
    scales: np.ndarray  # NaN with too few rows

    @classmethod
    def fit(cls, prediction: Prediction, truth: LabelledExposures) -> Self:
        chord, residual = prediction.compute_errors(truth)
        covariates = np.column_stack([np.log(truth.counts.sum(axis=1)), prediction.log_distance])
        centre, slopes = covariates.mean(axis=0), np.zeros((2, 3))
        if prediction.widths is None:
            logs = np.log(np.abs(np.column_stack([chord, residual, residual])) + 1e-5)
            design = covariates - centre
            slopes = np.linalg.solve(design.T @ design + 3 * np.eye(2), design.T @ (logs - logs.mean(axis=0)))
        cone, lower, upper = cls(centre, slopes, np.ones(3)).compute_widths(prediction, covariates[:, 0]).T
        scores = chord / cone, *[np.maximum(-residual / lower, residual / upper)] * 2
        scales = [compute_conformal_quantile(s, COVERAGE) if len(s) >= MIN_VALIDATION_ROWS else np.nan for s in scores]
        return cls(*(np.array(values, np.float32) for values in (centre, slopes, scales)))

    def compute_widths(self, prediction: Prediction, log_total: np.ndarray) -> np.ndarray:
        if prediction.widths is not None:
            return prediction.widths * self.scales
        covariates = np.stack([log_total, prediction.log_distance], axis=1)
        return np.exp((covariates - self.centre) @ self.slopes) * self.scales
