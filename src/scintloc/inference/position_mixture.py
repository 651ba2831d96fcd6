"""The output layer of a mixture density network: a mixture of bivariate Student's t distributions per event.

A component has the density |W| (1 + |W (p − μ)|² / 6)⁻⁴ / 2π. The network outputs its log weight, μ, and s, u
and v, where W = eˢ [[h + u, v], [v, h − u]] and h² = 1 + u² + v². So every output is a valid mixture.
"""

from typing import Any, NamedTuple

import numpy as np

from scintloc.runtime.jit import inline

COMPONENT_COUNT = 4
OUTPUT_COUNT = 6 * COMPONENT_COUNT
_VARIANCE_PER_SCALE = 1.5
_MEAN_WEIGHT = 6.0  # of the mean's squared error in the loss


@inline
def compute_student_density(xx: Any, xy: Any, yy: Any, dx: Any, dy: Any) -> Any:
    """One component's density at the offset (dx, dy) from its centre. For scalars in a kernel, or arrays in Python."""
    inverse = 1.0 / (xx * yy - xy * xy)
    tail = 1.0 / (1.0 + (yy * dx * dx - 2.0 * xy * dx * dy + xx * dy * dy) * inverse / 6.0)
    return np.sqrt(inverse) * tail**4 / (2.0 * np.pi)


class PositionMixture(NamedTuple):
    """Each field is (components, events). `xx`, `xy` and `yy` make up the scale matrix, W⁻²."""

    weight: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @classmethod
    def from_outputs(cls, outputs: np.ndarray) -> PositionMixture:
        """Decode a network's `outputs` (OUTPUT_COUNT or more, events)."""
        weight, x, y, inverse_scale, u, v, h = _decode_outputs(outputs)
        area = inverse_scale**-2
        return cls(weight, x, y, area * ((h - u) ** 2 + v**2), -2 * area * h * v, area * ((h + u) ** 2 + v**2))

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The means of x and y, then their variances."""
        x, y = (self.weight * self.x).sum(axis=0), (self.weight * self.y).sum(axis=0)
        x_squares = (self.x - x) ** 2 + _VARIANCE_PER_SCALE * self.xx
        y_squares = (self.y - y) ** 2 + _VARIANCE_PER_SCALE * self.yy
        return x, y, (self.weight * x_squares).sum(axis=0), (self.weight * y_squares).sum(axis=0)

    def transform_positions(self, matrices: np.ndarray, origin: np.ndarray) -> PositionMixture:
        """The mixture of `origin` + matrix @ position, with a matrix (2, 2, events) for each event."""
        (a, b), (c, d) = matrices
        return PositionMixture(
            self.weight,
            origin[0] + a * self.x + b * self.y,
            origin[1] + c * self.x + d * self.y,
            a * a * self.xx + 2 * a * b * self.xy + b * b * self.yy,
            a * c * self.xx + (a * d + b * c) * self.xy + b * d * self.yy,
            c * c * self.xx + 2 * c * d * self.xy + d * d * self.yy,
        )

    def draw_points(self, generator: np.random.Generator) -> np.ndarray:
        """Draw one point (2, events) from each event's mixture."""
        count = self.weight.shape[1]
        components = (np.cumsum(self.weight, axis=0)[:-1] < generator.random(count)).sum(axis=0)
        _, x, y, xx, xy, yy = (field[components, np.arange(count)] for field in self)
        a, b = generator.standard_normal((2, count)) / np.sqrt(generator.chisquare(6, count) / 6)
        conditional_scale = np.sqrt(np.maximum(yy - xy**2 / xx, 0))
        return np.array([x + np.sqrt(xx) * a, y + xy / np.sqrt(xx) * a + conditional_scale * b])


def _decode_outputs(outputs: np.ndarray) -> tuple[np.ndarray, ...]:
    logit, x, y, s, u, v = outputs[:OUTPUT_COUNT].reshape(6, COMPONENT_COUNT, -1)
    weight = np.exp(np.maximum(logit - logit.max(axis=0), -25))
    return weight / weight.sum(axis=0), x, y, np.exp(np.clip(s + 1, -3, 9)), u, v, np.sqrt(1 + u * u + v * v)


def compute_mixture_gradient(outputs: np.ndarray, truth: np.ndarray, mean_weight: float = _MEAN_WEIGHT) -> np.ndarray:
    """The gradient, by `outputs`, of −ln density at `truth` (2, events) plus the mean's squared error.

    A t distribution's likelihood discounts the tails, and the second term makes the mean include them in full. An event
    whose truth is NaN has a gradient of 0.
    """
    has_truth = ~np.isnan(truth[0])
    true_x, true_y = np.where(has_truth, truth, 0)
    weight, x, y, inverse_scale, u, v, h = _decode_outputs(outputs)
    dx, dy = true_x - x, true_y - y
    whitened_x, whitened_y = inverse_scale * ((h + u) * dx + v * dy), inverse_scale * (v * dx + (h - u) * dy)
    squared_distance = whitened_x * whitened_x + whitened_y * whitened_y
    tail = 1 / (1 + squared_distance / 6)
    log_density = np.log(weight * inverse_scale * inverse_scale) + 4 * np.log(tail)
    responsibility = np.exp(np.maximum(log_density - log_density.max(axis=0), -25))
    responsibility /= responsibility.sum(axis=0)
    influence = 4 / 3 * responsibility * tail
    score_x, score_y = influence * inverse_scale * whitened_x, influence * inverse_scale * whitened_y
    h_term = (score_x * dx + score_y * dy) / h

    mean_x, mean_y = (weight * x).sum(axis=0), (weight * y).sum(axis=0)
    x, y = x - mean_x, y - mean_y
    component_variance = _VARIANCE_PER_SCALE * (4 * h * h - 2) / (inverse_scale * inverse_scale)
    variance = (weight * (x * x + y * y + component_variance)).sum(axis=0)
    error_weight = 2 * mean_weight / np.sqrt(variance * variance.mean()) * weight
    error_x, error_y = error_weight * (mean_x - true_x), error_weight * (mean_y - true_y)
    gradients = [
        weight - responsibility + error_x * x + error_y * y,
        error_x - score_x * (h + u) - score_y * v,
        error_y - score_x * v - score_y * (h - u),
        influence * squared_distance - 2 * responsibility,
        score_x * dx - score_y * dy + h_term * u,
        score_x * dy + score_y * dx + h_term * v,
    ]
    return np.concatenate(gradients) * has_truth
