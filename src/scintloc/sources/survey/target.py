"""The posterior density of a survey's parameters, in the form that the optimiser and the sampler take.

A shape's parameters come first. Then come ln T and φ, where the signal's counts are T·cos²φ and the background's
T·sin²φ. Unlike an activity, these are nearly independent of the position. Each count has Jeffreys' prior, which is flat
in √T and φ.
"""

import math

import numpy as np

from scintloc.inference.poisson import compute_deviance_residuals
from scintloc.sources.survey.likelihood import SurveyLikelihood
from scintloc.sources.survey.shapes import Shape

_CHUNK_SIZE = 100_000  # values that are processed at once, so that they stay in the CPU cache
_TINY = 1e-300


class SurveyTarget:
    """A `LeastSquaresTarget` for a shape, its strength and the background. Each of `points` is a parameter vector."""

    def __init__(self, shape: Shape, likelihood: SurveyLikelihood) -> None:
        self.shape, self.likelihood, self.survey = shape, likelihood, likelihood.survey
        self._shape_size = len(shape.low)
        self._total = max(float(self.survey.counts.sum()), 0.5)
        size = self._shape_size + (1 if self.survey.background is None else 2)
        self.low = np.append(shape.low, [math.log(self._total) - 20, 0.0])[:size]
        self.high = np.append(shape.high, [math.log(self._total) + 20, math.pi / 2])[:size]
        self.prior_precision = np.maximum(12 / (self.high - self.low) ** 2, 0.5)
        self.is_squared = np.arange(size) == self._shape_size + 1

    def split_total(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The total counts from the source, and from the background."""
        total = np.exp(points[:, self._shape_size])
        if self.survey.background is None:
            return total, np.zeros(len(points))
        fraction = np.sin(points[:, -1]) ** 2
        return total * (1 - fraction) + _TINY, total * fraction

    def _split_chunks(self, points: np.ndarray) -> list[np.ndarray]:
        step = max(_CHUNK_SIZE // (self.survey.counts.size * self.shape.point_count), 1)
        return [points[start : start + step] for start in range(0, len(points), step)]

    def _evaluate_source(self, points: np.ndarray, signal_counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """The shape's signal, the strength that scales its total to `signal_counts`, and the shape's log prior."""
        signal, log_prior = self.shape.evaluate(points[:, : self._shape_size])
        return signal, signal_counts / (signal.sum(axis=(1, 2)) + 1e-100), log_prior

    def compute_strengths(self, points: np.ndarray) -> np.ndarray:
        chunks = self._split_chunks(points)
        return np.concatenate([self._evaluate_source(chunk, self.split_total(chunk)[0])[1] for chunk in chunks])

    def compute_terms(self, point: np.ndarray) -> list[np.ndarray]:
        """The expected signal and background (poses, channels) at one `point`."""
        signal_counts, level = self.split_total(point[None])
        signal, strength, _ = self._evaluate_source(point[None], signal_counts)
        return list(np.broadcast_arrays(*self.survey.model.compute_terms(signal[0], strength, level)))

    def update_errors(self, point: np.ndarray) -> SurveyLikelihood:
        """The likelihood with `point` as its reference fit."""
        signal, background = self.compute_terms(point)
        return self.likelihood.update_errors(signal, background, self.shape.prior.to_positions(point))

    def assess_fit(self, point: np.ndarray) -> tuple[float, SurveyLikelihood]:
        """`SurveyLikelihood.assess_fit` at `point`, with the residuals of the priors on strength and level."""
        prior_count = np.isfinite([self.survey.strength_error, self.survey.level_error]).sum()
        prior_residuals = self._evaluate_chunk(point[None])[0][0, ::-1][:prior_count]
        return self.likelihood.assess_fit(np.add(*self.compute_terms(point)), len(point), prior_residuals**2)

    def compute_residuals(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals, log_priors = zip(*map(self._evaluate_chunk, self._split_chunks(points)), strict=True)
        return np.concatenate(residuals), np.concatenate(log_priors)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        chunks = map(self._evaluate_chunk, self._split_chunks(points))
        return np.concatenate([log_prior - 0.5 * np.vecdot(residuals, residuals) for residuals, log_prior in chunks])

    def _evaluate_chunk(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        survey = self.survey
        signal_counts, levels = self.split_total(points)
        signal, strengths, log_prior = self._evaluate_source(points, signal_counts)
        means = survey.model.compute_mean(signal, strengths[:, None, None], levels[:, None, None])
        log_prior += points[:, self._shape_size] * (0.5 if survey.background is None else 1.0)
        residuals = [self.likelihood.compute_residuals(means).reshape(len(means), -1)]
        if survey.strength_error < math.inf:
            residuals.append(np.log(strengths[:, None] + _TINY) / survey.strength_error)
            log_prior -= 0.5 * np.log(signal_counts)
        if survey.level_error < math.inf:
            alpha = survey.level_error**-2  # the gamma prior's shape: Jeffreys' 0.5, plus a background run's counts
            residuals.append(compute_deviance_residuals(max(alpha - 0.5, 0.0), levels[:, None] * alpha / survey.level))
        return np.hstack(residuals) if len(residuals) > 1 else residuals[0], log_prior

    def select_starts(self, candidates: np.ndarray, count: int, signals: np.ndarray | None = None) -> np.ndarray:
        """Select up to `count` distinct `candidates` of the shape's parameters, and append their initial ln T and φ.

        `signals` are the candidates' signals, for a single point, if they are already computed.
        """
        if signals is None:
            chunks = [self._score_candidates(*self.shape.evaluate(chunk)) for chunk in self._split_chunks(candidates)]
            scores, fractions = map(np.concatenate, zip(*chunks, strict=True))
        else:
            scores, fractions = self._score_candidates(signals, self.shape.prior.compute_log_density(candidates))
        min_separation = 0.05 * (self.shape.high - self.shape.low)
        candidates = np.asfortranarray(candidates)  # a reduction over few columns is faster in this order
        selected: list[int] = []
        while len(selected) < count and scores.max() > -np.inf:
            selected.append(best := int(scores.argmax()))
            scores[np.all(np.abs(candidates - candidates[best]) < min_separation, axis=1)] = -np.inf
        log_totals, angles = np.full(len(selected), math.log(self._total)), np.arccos(np.sqrt(fractions[selected]))
        return np.column_stack([candidates[selected], log_totals, angles])[:, : len(self.low)]

    def _score_candidates(self, signals: np.ndarray, log_prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's approximate log density, and its signal fraction by linear least squares."""
        survey, total = self.survey, self._total
        strengths = total / (signals.sum(axis=(1, 2)) + 1e-100)
        smoothed = survey.counts + survey.counts.mean(axis=1, keepdims=True) + 1e-3 * total / survey.counts.size
        weights = (2 * self.likelihood.root_weights**2 / smoothed).ravel()
        background = total * np.ravel(survey.model.background)
        slopes = signals.reshape(len(signals), -1) * strengths[:, None] - background
        gradient, curvature = slopes @ (weights * (survey.counts.ravel() - background)), slopes**2 @ weights + 1e-9
        if survey.level_error < math.inf:
            precision = total**2 / (total + (survey.level * survey.level_error) ** 2)
            gradient, curvature = gradient + precision * (1 - survey.level / total), curvature + precision
        fractions = np.ones(len(signals)) if survey.background is None else np.clip(gradient / curvature, 0.01, 0.99)
        scores = log_prior + fractions * gradient - 0.5 * fractions**2 * curvature
        if survey.strength_error < math.inf:
            scores -= 0.5 * np.log(fractions * strengths) ** 2 / (survey.strength_error**2 + 0.1)
        return scores, fractions
