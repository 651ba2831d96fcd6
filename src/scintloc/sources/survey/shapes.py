"""The source shapes that can be fitted to a survey: one point, two points, or a uniform disc."""

import math
from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from scintloc.inference.quasi_random import generate_quasi_random_points, map_to_unit_vectors
from scintloc.sources.model import Model
from scintloc.sources.survey.prior import PositionPrior

POSITION_COLUMNS = ("x_mm", "y_mm", "z_mm")
SECOND_POSITION_COLUMNS = ("second_x_mm", "second_y_mm", "second_z_mm")
AMBIGUOUS_FRACTION = 0.3  # of the counts: above this, the second point may be the brighter one
_MIN_FRACTION = 0.005  # of the counts, for the second point


class Shape(ABC):
    """A shape's parameters start with q, for its position in `prior`. `low` and `high` are their bounds."""

    name: str
    point_count = 1

    def __init__(self, model: Model, prior: PositionPrior, low: list[float], high: list[float]) -> None:
        self.model, self.prior = model, prior
        self.low, self.high = np.array(low), np.array(high)

    @abstractmethod
    def evaluate(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `parameters`: the signal (poses, channels) at a strength of 1, and the log prior."""

    def convert_samples(self, samples: np.ndarray, best: np.ndarray) -> dict[str, np.ndarray]:
        """Convert parameter `samples` to the columns of a `Posterior`. `best` is the best fit."""
        return dict(zip(POSITION_COLUMNS, self.prior.to_positions(samples).T, strict=True))


class OnePoint(Shape):
    name = "point"

    def __init__(self, model: Model, prior: PositionPrior) -> None:
        super().__init__(model, prior, [-prior.max_q] * prior.dimensions, [prior.max_q] * prior.dimensions)

    def evaluate(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions = self.prior.to_positions(parameters)
        return self.model.compute_signal(positions), self.prior.compute_log_density(parameters, positions)


class TwoPoints(Shape):
    """On a plane. The last parameter is the second point's fraction of the counts, uniform up to a half."""

    name, point_count = "two points", 2

    def __init__(self, model: Model, prior: PositionPrior) -> None:
        super().__init__(model, prior, [-prior.max_q] * 4 + [_MIN_FRACTION], [prior.max_q] * 4 + [0.5])

    def evaluate(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signals, strengths, log_prior = self._evaluate_points(parameters)
        return np.einsum("ns,nspk->npk", strengths, signals), log_prior

    def _evaluate_points(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's signal, each point's fraction of the strength, and the log prior."""
        q = parameters[:, :4].reshape(-1, 2)
        positions = self.prior.to_positions(q)
        signals = self.model.compute_signal(positions.reshape(-1, 2, 3))
        strengths = np.column_stack([1 - parameters[:, 4], parameters[:, 4]]) / (signals.sum(axis=(2, 3)) + 1e-100)
        log_prior = self.prior.compute_log_density(q, positions).reshape(-1, 2).sum(axis=1)
        return signals, strengths / strengths.sum(axis=1, keepdims=True), log_prior - math.log(0.5 - _MIN_FRACTION)

    def convert_samples(self, samples: np.ndarray, best: np.ndarray) -> dict[str, np.ndarray]:
        """The two points of each sample are put in the order that they have in `best`."""
        swapped = (samples[:, :2] - samples[:, 2:4]) @ (best[:2] - best[2:4]) < 0
        swapped &= samples[:, 4] > AMBIGUOUS_FRACTION
        q = np.where(swapped[:, None], samples[:, [2, 3, 0, 1]], samples[:, :4])
        positions = self.prior.to_positions(q.reshape(-1, 2)).reshape(-1, 6)
        columns = dict(zip(POSITION_COLUMNS + SECOND_POSITION_COLUMNS, positions.T, strict=True))
        return columns | {"second_share": np.abs(swapped - self._evaluate_points(samples)[1][:, 1])}

    def generate_candidates(self, q: np.ndarray, count: int) -> np.ndarray:
        """`count` splits of the best single point `q` in two, and `count` pairs of it with a second point anywhere."""
        prior, cube = self.prior, generate_quasi_random_points(count, 3)
        centre, fraction = prior.to_positions(q), _MIN_FRACTION + (0.5 - _MIN_FRACTION) * cube[:, 2:]
        clearance, separation = prior.compute_clearance(centre), map_to_unit_vectors(cube[:, :1]) @ prior.basis
        separation *= clearance * 0.2 * (10 * prior.spread / clearance) ** cube[:, 1:2]
        first, second = (prior.to_parameters(centre + step * separation) for step in (-fraction, 1 - fraction))
        pairs = np.hstack([np.tile(q, (count, 1)), np.resize(prior.nodes, (count, 2)), 2 * fraction**2])
        return np.clip(np.vstack([np.hstack([first, second, fraction]), pairs]), self.low, self.high)


@cache
def _build_disc_quadrature(ring_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in the unit disc, with weights that sum to 1: Gauss–Legendre in r², and equal steps in azimuth."""
    nodes, weights = np.polynomial.legendre.leggauss(ring_count)
    radii = np.sqrt((nodes + 1) / 2)
    counts = [max(6, 2 * math.ceil(2.2 * ring_count * radius)) for radius in radii]
    phases = np.concatenate([(np.arange(count) + 0.38 * ring) / count for ring, count in enumerate(counts)])
    points = np.repeat(radii, counts)[:, None] * map_to_unit_vectors(phases[:, None])
    return points, np.repeat(weights / 2 / counts, counts)


class Disc(Shape):
    """On a plane. The last parameter is ln of the radius, uniform from an unresolved size to the survey's size."""

    name = "disc"

    def __init__(self, model: Model, prior: PositionPrior, clearance: float, ring_count: int) -> None:
        low, high = math.log(0.1 * min(clearance, prior.spread)), math.log(2 * max(clearance, prior.spread))
        super().__init__(model, prior, [-prior.max_q] * 2 + [low], [prior.max_q] * 2 + [high])
        points, self._weights = _build_disc_quadrature(ring_count)
        self._points, self.point_count = points @ prior.basis, len(points)

    def evaluate(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centres = self.prior.to_positions(parameters)
        positions = centres[:, None] + np.exp(parameters[:, 2, None, None]) * self._points
        log_prior = self.prior.compute_log_density(parameters[:, :2], centres) - math.log(self.high[2] - self.low[2])
        return self.model.compute_signal(positions, self._weights), log_prior

    def convert_samples(self, samples: np.ndarray, best: np.ndarray) -> dict[str, np.ndarray]:
        return super().convert_samples(samples, best) | {"disc_radius_mm": np.exp(samples[:, 2])}

    def generate_candidates(self, q: np.ndarray, count: int) -> np.ndarray:
        """`count` discs of different radii, centred on the best single point `q`."""
        return np.column_stack([np.tile(q, (count, 1)), np.linspace(self.low[2], self.high[2], count + 2)[1:-1]])
