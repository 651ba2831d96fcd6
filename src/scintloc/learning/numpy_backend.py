"""The trainer's NumPy backend, which fits a small dense network in seconds with no learning library.

The optimiser is SOAP (Vyas and others, arXiv:2409.11321): Adam, run in the eigenbasis of each layer's gradients.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from scintloc.learning.network import Network
from scintloc.learning.trainer import Schedule, run_training
from scintloc.runtime.jit import inline, kernel

#: Maps the outputs (outputs, rows) for a slice of the rows to the derivative of each row's loss.
type LossGradient = Callable[[np.ndarray, slice], np.ndarray]

BATCH_SIZE = 1024
_F = np.float32
_LEARNING_RATE = 0.018
_BETA1, _BETA2 = 0.93, 0.99
_STEPS_PER_BASIS = 25
_WARMUP_STEPS = 40
_MAX_NORM_RATIO = 2.0  # gradients are clipped to this multiple of their running mean norm


class _SoapLayer:
    """Weights (outputs, inputs + 1), with the bias last, and the optimiser's state."""

    def __init__(self, input_count: int, output_count: int, gain: float, generator: np.random.Generator) -> None:
        self.weights = generator.normal(0, gain / np.sqrt(input_count), (output_count, input_count + 1)).astype(_F)
        self._first_moment, self._second_moment = np.zeros_like(self.weights), np.zeros_like(self.weights)
        self._covariances = [np.zeros((size, size), _F) for size in self.weights.shape]
        self._bases: list[np.ndarray] = []

    def update_weights(self, gradient: np.ndarray, step: int, learning_rate: float) -> None:
        for covariance, factor in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance += (1 - _BETA2) * (factor @ factor.T - covariance)
        if step < 8 or step % _STEPS_PER_BASIS == 0:
            self._bases = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
        left, right = self._bases
        self._first_moment += (1 - _BETA1) * (gradient - self._first_moment)
        self._second_moment += (1 - _BETA2) * ((left.T @ gradient @ right) ** 2 - self._second_moment)
        rms = np.sqrt(self._second_moment / (1 - _BETA2 ** (step + 1)))
        # The floor stops rounding errors from becoming a full step in a direction that has had no gradient.
        update = np.clip(left.T @ self._first_moment @ right / (rms + 1e-6 * rms.max() + 1e-20), -2, 2)
        self.weights -= left @ (learning_rate * update) @ right.T


def fit_network(
    inputs: np.ndarray,
    hidden_sizes: Sequence[int],
    output_count: int,
    compute_gradient: LossGradient,
    step_count: int,
    label: str = "",
) -> Network:
    """The rows of `inputs` must be shuffled. The result is deterministic."""
    generator, batch_size = np.random.default_rng(0), min(BATCH_SIZE, len(inputs))
    centre = inputs[:50_000].mean(axis=0, dtype=float)
    scale = 1 / np.maximum(inputs[:50_000].std(axis=0, dtype=float), 0.1)
    sizes = [inputs.shape[1], *hidden_sizes]
    layers = [_SoapLayer(*shape, 1.4, generator) for shape in pairwise(sizes)]
    layers.append(_SoapLayer(sizes[-1], output_count, 0.3, generator))
    activations = [np.ones((size + 1, batch_size), _F) for size in sizes]
    slopes = [np.empty((size, batch_size), _F) for size in hidden_sizes]
    centre_column, scale_column, mean_norm = centre.astype(_F)[:, None], scale.astype(_F)[:, None], np.inf

    def take_step(step: int, learning_rate: float) -> None:
        nonlocal mean_norm
        start = step * batch_size % (len(inputs) - batch_size + 1)
        rows = slice(start, start + batch_size)
        np.multiply(inputs[rows].T - centre_column, scale_column, out=activations[0][:-1])
        for depth, slope in enumerate(slopes):
            _compute_silu_and_slope(layers[depth].weights @ activations[depth], activations[depth + 1][:-1], slope)
        delta, gradients = compute_gradient(layers[-1].weights @ activations[-1], rows) / _F(batch_size), []
        for depth in reversed(range(len(layers))):
            gradients.append(delta @ activations[depth].T)
            if depth:
                delta = layers[depth].weights[:, :-1].T @ delta
                delta *= slopes[depth - 1]
        norm = float(np.sqrt(sum(np.vdot(gradient, gradient) for gradient in gradients)))
        if 0 < norm < np.inf:
            clipped_norm = min(norm, _MAX_NORM_RATIO * mean_norm)
            mean_norm = clipped_norm if mean_norm == np.inf else 0.95 * mean_norm + 0.05 * clipped_norm
            for layer, gradient in zip(layers, reversed(gradients), strict=True):
                layer.update_weights(gradient * (clipped_norm / norm), step, learning_rate)

    def copy_network() -> Network:
        weights, biases = [layer.weights[:, :-1].T for layer in layers], [layer.weights[:, -1] for layer in layers]
        return Network.from_layers(weights, biases).with_input_transform(centre, np.diag(scale))

    schedule = Schedule(step_count, _LEARNING_RATE, _WARMUP_STEPS)
    return run_training(range(step_count), take_step, copy_network, schedule, label=label).weights


@inline
def _sigmoid(x: np.float32) -> np.float32:
    """Accurate to 1e-6. e^−x is a series raised to the 32nd power, which vectorises and is faster than tanh."""
    y, one = min(max(x, _F(-20)), _F(20)) * _F(-1 / 32), _F(1)
    e = one + y * (one + y * (_F(1 / 2) + y * (_F(1 / 6) + y * (_F(1 / 24) + y * _F(1 / 120)))))
    for _ in range(5):
        e *= e
    return one / (one + e)


@kernel
def _compute_silu_and_slope(sums: np.ndarray, value: np.ndarray, slope: np.ndarray) -> None:
    """With s = 1 / (1 + e^−x), SiLU is x s, and its derivative is s + x s (1 − s)."""
    for unit in range(len(sums)):
        for row in range(sums.shape[1]):
            x = sums[unit, row]
            s = _sigmoid(x)
            value[unit, row], slope[unit, row] = x * s, s + x * s * (_F(1) - s)


@kernel
def _apply_bias_and_silu(sums: np.ndarray, bias: np.ndarray) -> None:
    for unit in range(len(sums)):
        offset = bias[unit]
        for row in range(sums.shape[1]):
            x = sums[unit, row] + offset
            sums[unit, row] = x * _sigmoid(x)


def run_network(network: Network, inputs: np.ndarray) -> np.ndarray:
    """Return `network(inputs).T`, with a compiled activation and in blocks that fit in the CPU cache."""
    outputs = np.empty((network.sizes[-1], len(inputs)), _F)
    for start in range(0, len(inputs), BATCH_SIZE):
        values = inputs[start : start + BATCH_SIZE].T.astype(_F, copy=False)
        for weight, bias in zip(network.weights[:-1], network.biases, strict=False):
            values = weight.T @ values
            _apply_bias_and_silu(values, bias)
        outputs[:, start : start + BATCH_SIZE] = network.weights[-1].T @ values
    outputs += network.biases[-1][:, None]
    return outputs
