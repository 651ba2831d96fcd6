"""Tests for the presence of a source, and upper limits on its strength.

One test compares the total count with the measured background. The other compares the pattern with the background's.
The pattern, conditional on the total, is independent of it, so the false-alarm rate of the pair is exact.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

CONFIDENCE = 0.9
_MAX_CORRELATION = 0.93  # above this, a second trial source is redundant
_DRAW_COUNT = 1000
_SCORE_STEP, _MIN_SCORE, _MAX_SCORE = 0.5, -2.0, 8.0  # the grid on which the trials factor is computed


@dataclass(frozen=True, eq=False)
class Totals:
    """Total counts, with the background's mean and its relative error, which is infinite if the level is unknown."""

    observed: np.ndarray
    background: np.ndarray
    background_error: np.ndarray

    def compute_p_values(self) -> np.ndarray:
        """The mid-p value of each total under the gamma–Poisson distribution, or NaN if the level is unknown."""
        with np.errstate(divide="ignore", invalid="ignore"):
            shape = 1 / np.maximum(self.background_error, 1e-5) ** 2
            probability = special.betainc(self.observed + 0.5, shape, self.background / (self.background + shape))
        return np.where(np.isfinite(self.background_error), probability, np.nan)

    def compute_signal_limits(self) -> np.ndarray:
        """The 90% upper limit on the signal, with a flat prior. If the level is unknown, every count may be signal."""
        has_level = np.isfinite(self.background_error)
        background = np.where(has_level, self.background, 0.0)
        dispersion = 1 + background * np.where(has_level, self.background_error, 0.0) ** 2
        shape = self.observed / dispersion + 1
        mean = np.minimum(background / dispersion, shape + 20 * np.sqrt(shape))  # above this, the tail underflows
        return dispersion * (special.gammainccinv(shape, (1 - CONFIDENCE) * special.gammaincc(shape, mean)) - mean)


class PatternTest:
    """A bank of matched filters, one per trial source. The best score's p-value includes the trials factor.

    `trials` is (sources, channels). `pattern` is each channel's fraction of the background, and `relative_variances`
    is the variance of its relative error. The channels' weights are optimal for a background of `typical_total` counts.
    """

    def __init__(
        self, trials: np.ndarray, pattern: np.ndarray, relative_variances: np.ndarray, typical_total: float
    ) -> None:
        is_live = pattern > 0
        variance = np.where(is_live, pattern + relative_variances * typical_total * pattern**2, np.inf)
        trials, weights = trials * is_live / (trials @ is_live + 1e-300)[:, None], pattern / variance
        # The filters are orthogonal to the background, so its level does not affect them.
        filters = (trials - np.outer(trials @ weights, pattern) / (pattern @ weights)) / variance
        whitened = filters * np.sqrt(np.where(is_live, variance, 0.0))
        norms = np.linalg.norm(whitened, axis=1)
        is_informative = norms * math.sqrt(variance[is_live].sum()) > 1e-4
        whitened, filters = (values[is_informative] / norms[is_informative, None] for values in (whitened, filters))
        rows = _select_distinct(whitened.astype(np.float32))
        self._filters, self._whitened, self._is_live = filters[rows], whitened[rows], is_live
        squares = self._filters**2
        self._moments = (
            squares @ pattern,
            squares @ (relative_variances * pattern**2),
            squares * self._filters @ pattern,
        )
        self._log_trials_factors: dict[int, float] = {}

    def compute_p_values(self, counts: np.ndarray) -> np.ndarray:
        """The p-value of each row of `counts`. NaN if no source can change the pattern."""
        if not len(self._filters):
            return np.full(len(counts), np.nan)
        total = np.maximum(counts @ self._is_live, 1e-9)[:, None]
        poisson_variance, systematic_variance, third_moment = self._moments
        sigma = np.sqrt(total * poisson_variance + total**2 * systematic_variance)
        scores, skew = counts @ self._filters.T / sigma, total * third_moment / sigma**3
        skew = np.where(np.abs(skew) < 1e-6, 1e-6, np.clip(skew, -0.5, 3.0))
        # Wilson and Hilferty's cube root makes a skewed score normal.
        best = np.max(6 / skew * (np.cbrt(1 + 0.5 * skew * scores) - 1) + skew / 6, axis=1)
        grid_position = np.clip(best, _MIN_SCORE, _MAX_SCORE) / _SCORE_STEP
        nodes = np.unique([np.floor(grid_position), np.floor(grid_position) + 1])
        log_factors = np.interp(grid_position, nodes, [self._compute_log_trials_factor(int(node)) for node in nodes])
        return np.where(best < _MIN_SCORE, 1.0, np.minimum(special.ndtr(-best) * np.exp(log_factors), 1.0))

    @cached_property
    def _null_draws(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores with no source, conditional on one being 0; their correlations with that one; and uniform deviates."""
        generator = np.random.default_rng(0)
        correlation = self._whitened @ self._whitened.T
        root = np.linalg.qr(self._whitened.T, mode="r")
        scores = generator.standard_normal((_DRAW_COUNT, len(root))) @ root
        selected = np.arange(_DRAW_COUNT) % len(correlation)
        if len(correlation) > _DRAW_COUNT:
            selected = generator.choice(len(correlation), _DRAW_COUNT, replace=False)
        slopes = correlation[selected]
        return scores - slopes * scores[np.arange(_DRAW_COUNT), selected, None], slopes, generator.random(_DRAW_COUNT)

    def _compute_log_trials_factor(self, node: int) -> float:
        """ln of P(any score > t) / P(one score > t), for t = `node` × _SCORE_STEP.

        This is Owen, Maximov and Chertkov's sampler: condition on one score exceeding t, and count all that do.
        """
        if node not in self._log_trials_factors:
            (residuals, slopes, uniforms), threshold = self._null_draws, node * _SCORE_STEP
            tail_scores = -special.ndtri((1 - uniforms) * special.ndtr(-threshold))
            counts = np.count_nonzero(residuals + slopes * tail_scores[:, None] > threshold, axis=1)
            self._log_trials_factors[node] = math.log(residuals.shape[1] * np.mean(1 / np.maximum(counts, 1)))
        return self._log_trials_factors[node]


def _select_distinct(unit_vectors: np.ndarray) -> list[int]:
    """The indices of a subset, such that every vector has a correlation of at least _MAX_CORRELATION with a member."""
    indices, is_uncovered = [], np.ones(len(unit_vectors), bool)
    while is_uncovered.any():
        indices.append(first := int(is_uncovered.argmax()))
        is_uncovered[first:] &= unit_vectors[first:] @ unit_vectors[first] < _MAX_CORRELATION
    return indices


def combine_p_values(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The p-value of the smaller of two independent p-values. NaN marks a test that does not apply."""
    minimum = np.fmin(first, second)
    return np.where(np.isnan(first) | np.isnan(second), minimum, minimum * (2 - minimum))


class Detections(NamedTuple):
    """Each field has a row per exposure or survey."""

    no_signal: np.ndarray  # the rows that get an upper limit in place of a position
    detected: pd.arrays.BooleanArray  # missing if the source is located only because its strength is stated
    p_values: np.ndarray  # the probability that background alone gives at least this evidence of a source


def detect_sources(
    counts: np.ndarray, totals: Totals, test: PatternTest | None, has_strength: np.ndarray | bool, false_alarm: float
) -> Detections:
    """Test each row of `counts`, in X-rays, at the rate `false_alarm`. `test` is None if there is no background."""
    is_empty = totals.observed == 0
    if test is None:
        p_values = is_empty.astype(float)
    else:
        p_values = combine_p_values(totals.compute_p_values(), test.compute_p_values(counts))
    is_significant = p_values <= false_alarm
    # A stated strength asserts that there is a source, which only a measured background can refute.
    is_asserted = has_strength & np.isinf(totals.background_error)
    no_signal = is_empty | ~(is_significant | is_asserted)
    return Detections(no_signal, pd.arrays.BooleanArray(~no_signal, ~no_signal & ~is_significant), p_values)


def compute_amplitude_limits(
    signal: np.ndarray, counts: np.ndarray, background: np.ndarray, variance: np.ndarray, level_error: float
) -> np.ndarray:
    """The 90% upper limit on the amplitude of each row of `signal`, from a matched filter. It needs many counts."""
    level_filter = background / variance
    level_variance = 1 / (background @ level_filter + 1 / max(level_error, 1e-9) ** 2)
    filters = signal / variance - np.outer(signal @ level_filter * level_variance, level_filter)
    sigma = np.maximum(np.sum(filters * signal, axis=1), 1e-300) ** -0.5
    score = filters @ (counts - background) * sigma
    return sigma * (score - special.ndtri_exp(math.log(1 - CONFIDENCE) + special.log_ndtr(score)))
