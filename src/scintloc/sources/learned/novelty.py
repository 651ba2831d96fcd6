"""Detect exposures that are outside a model's training distribution.

The expected pattern at each position is fitted to the training data: the flux through the face, times a polynomial in
direction and proximity for each pixel. Counts are compared with the pattern at the predicted position, by the sum and
by the maximum of their squared Pearson residuals. The threshold of each is an upper quantile of the training data's.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.learning.serialisation import serialisable
from scintloc.sources.learned.data import LabelledExposures
from scintloc.sources.learned.regressor import Prediction

_MAX_DEGREE = 4
_ROWS_PER_TERM = 25
_THRESHOLD_LEVEL = 0.998
_COUNT_MARGIN = 1.5
_LOG_MARGINS = np.array([-0.15, 0.15])


@serialisable(
    "NoveltyDetector",
    "centres softening reach factors coefficients envelopes totals log_rates log_distances most_contrast",
)
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    centres: np.ndarray  # (2, pixels)
    softening: float  # mm²: accounts for a pixel's finite size
    array_size: float  # mm
    monomials: np.ndarray  # (degree, terms): each term's factors, as indices into (1, direction x and y, proximity)
    coefficients: np.ndarray  # (terms, pixels)
    threshold_weights: np.ndarray  # (covariates, statistics): see `_compute_statistics`
    total_range: np.ndarray
    log_rate_range: np.ndarray
    log_distance_range: np.ndarray
    max_contrast: float = 1e30

    @classmethod
    def fit(cls, detector: PixelArray, data: LabelledExposures, prediction: Prediction) -> Self:
        """`prediction` is the model's for `data`."""
        bases = [np.array(list(combinations_with_replacement(range(4), n))).T for n in range(1, _MAX_DEGREE + 1)]
        supported = [basis for basis in bases if basis.shape[1] * _ROWS_PER_TERM <= len(data)] or bases[:1]
        total, rates = data.counts.sum(axis=1), data.log_rate[~np.isnan(data.log_rate)]
        rates = np.array([rates.min(), rates.max()]) if len(rates) else np.array([-1e3, 1e3])
        novelty = cls(
            detector.pixel_centres.T.astype(np.float32),
            float(np.prod(detector.size)) / 4,
            float(np.abs(detector.pixel_centres).max() + max(detector.size)),
            supported[-1],
            np.empty(0),
            np.empty(0),
            np.array([total.min() / _COUNT_MARGIN, total.max() * _COUNT_MARGIN]),
            rates + _LOG_MARGINS,
            np.array([data.log_distance.min(), data.log_distance.max()]) + _LOG_MARGINS,
        )
        flux, terms = novelty._compute_flux_and_terms(data.direction, data.log_distance)
        precision = total / np.mean(1 / flux, axis=1)
        weights = np.sqrt(np.minimum(precision / np.median(precision), 1))[:, None]
        ratios = data.counts / (total[:, None] * flux)
        coefficients = np.linalg.lstsq(weights * terms, weights * (ratios - 1), rcond=1e-3)[0]
        novelty = replace(novelty, coefficients=coefficients.astype(np.float32))
        statistics, covariates = novelty._compute_statistics(data.counts, prediction)
        thresholds = np.column_stack([_fit_threshold(statistic, covariates) for statistic in statistics.T])
        # A small sample does not reach the tail, and its residuals understate those of a new row.
        thresholds = (thresholds * (1.05 + 4 / np.sqrt(len(data)))).astype(np.float32)
        max_contrast = float(np.max(covariates[:, 3] / covariates[:, 2]))
        return replace(novelty, threshold_weights=thresholds, max_contrast=max_contrast)

    def is_total_out_of_range(self, total: np.ndarray) -> np.ndarray:
        return _is_outside(total, self.total_range)

    def is_source_out_of_range(self, log_rate: np.ndarray, log_distance: np.ndarray) -> np.ndarray:
        return _is_outside(log_rate, self.log_rate_range) | _is_outside(log_distance, self.log_distance_range)

    def is_pattern_novel(self, counts: np.ndarray, prediction: Prediction) -> np.ndarray:
        statistics, covariates = self._compute_statistics(counts, prediction)
        return (statistics > covariates @ self.threshold_weights).any(axis=1)

    def _compute_flux_and_terms(self, direction: np.ndarray, log_distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's fraction of the flux through the face, and the polynomial's terms."""
        distance = np.exp(log_distance)[:, None]
        cross_term = (distance * direction[:, :2]) @ (-2 * self.centres)
        squared = np.maximum(distance * distance + cross_term + np.sum(self.centres**2, axis=0), 0) + self.softening
        flux = 1 / (squared * np.sqrt(squared))
        proximity = self.array_size / (self.array_size + distance)
        variables = np.concatenate([0 * proximity + 1, direction[:, :2], proximity], axis=1)
        terms = variables[:, self.monomials[0]]
        for factor in self.monomials[1:]:
            terms = terms * variables[:, factor]
        return flux / flux.sum(axis=1, keepdims=True), terms

    def _compute_statistics(self, counts: np.ndarray, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
        """Return the two statistics, and the four covariates of their thresholds. These model counting noise, its skew
        at low counts, errors in the pixels' gains, and errors in the pattern's contrast."""
        flux, terms = self._compute_flux_and_terms(prediction.direction, prediction.log_distance)
        fractions = flux * np.maximum(1 + terms @ self.coefficients, 0.05)
        fractions = fractions / fractions.sum(axis=1, keepdims=True)
        total, pixel_count = np.maximum(counts.sum(axis=1), 1e-6), self.centres.shape[1]
        means = total[:, None] * fractions
        squares = (counts - means) * (counts - means) / means
        contrast = np.clip(pixel_count * (fractions * fractions).sum(axis=1) - 1, 0, self.max_contrast)
        statistics = np.stack([squares.sum(axis=1), squares.max(axis=1)], axis=1)
        return statistics, np.stack([0 * total + 1, 1 / np.sqrt(means.min(axis=1)), total, total * contrast], axis=1)


def _is_outside(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (values < limits[0]) | (values > limits[1])


def _fit_threshold(statistic: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return positive weights of the covariates, by quantile regression of the statistic's logarithm."""
    from scipy.optimize import minimize

    log_statistic, covariates = np.log(statistic.astype(float) + 1e-3), covariates.astype(float)
    scales = np.exp(np.median(log_statistic)) / (np.median(covariates, axis=0) + 1e-9)
    level = min(_THRESHOLD_LEVEL, 1 - 0.5 / len(statistic))

    def compute_pinball_loss(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        parts = covariates * (scales * np.exp(log_weights))
        excess = log_statistic - np.log(parts.sum(axis=1))
        slope = level - 0.5 + 0.5 * np.tanh(excess / 0.02)  # the loss is smoothed at 0, for the minimiser
        loss = (level - 1) * excess + 0.01 * np.logaddexp(0, excess / 0.01)
        return loss.sum(), -slope @ (parts / parts.sum(axis=1, keepdims=True))

    return scales * np.exp(minimize(compute_pinball_loss, np.full(4, -1.0), jac=True, bounds=[(-12, 8)] * 4).x)
