"""The networks and training steps that the posteriors of a plate and of a stack have in common."""

from typing import NamedTuple

import numpy as np

from scintloc.inference.position_mixture import OUTPUT_COUNT, compute_mixture_gradient
from scintloc.learning.network import Network
from scintloc.learning.numpy_backend import fit_network, run_network
from scintloc.learning.quantile_network import compute_cross_entropy_gradient
from scintloc.learning.serialisation import serialisable
from scintloc.particles.prior import EventPrior
from scintloc.runtime.errors import InputError

LOG_LIGHT_MARGIN = 0.25  # how far ln(light) may be outside the range of the simulated events
MAX_TRAINING_VALUES = 8_000_000  # events × channels
_HIDDEN_SIZES = (64, 64, 64)
_TAIL_PROBABILITY = 1e-4
_MIN_LIT_EVENTS = 500


@serialisable("clipped-network", "network limits")
class ClippedNetwork(NamedTuple):
    """A network whose inputs are clipped to the range of its training data."""

    network: Network
    limits: np.ndarray  # (2, inputs)

    def compute_outputs(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs (outputs, events) for `inputs` (events, inputs)."""
        return run_network(self.network, np.clip(inputs, *self.limits))


def compute_limits(features: np.ndarray) -> np.ndarray:
    """The range (2, features) that the training data cover, without the extreme tails."""
    return np.quantile(features[:200_000], (_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY), axis=0).astype(np.float32)


def scale_steps(effort: float, step_count: int) -> int:
    return max(int(step_count * effort), 150)


def require_light(lit_count: int, prior: EventPrior) -> None:
    if lit_count < _MIN_LIT_EVENTS:
        particles = " at ".join(filter(None, (prior.particle, prior.energy))) or "particles"
        raise InputError(f"by its description, this detector detects almost no light from {particles}")


def fit_position_network(
    features: np.ndarray, targets: np.ndarray, step_count: int, mean_loss_weight: float
) -> ClippedNetwork:
    """Fit a mixture density to the first two rows of `targets` (targets, events), and a logit to each further row."""

    def compute_gradient(outputs: np.ndarray, rows: slice) -> np.ndarray:
        position_gradient = compute_mixture_gradient(outputs, targets[:2, rows], mean_loss_weight)
        return np.concatenate(
            [position_gradient, compute_cross_entropy_gradient(outputs[OUTPUT_COUNT:], targets[2:, rows])]
        )

    limits, output_count = compute_limits(features), OUTPUT_COUNT + len(targets) - 2
    inputs = np.clip(features, *limits)
    network = fit_network(inputs, _HIDDEN_SIZES, output_count, compute_gradient, step_count, "Fitting the posterior")
    return ClippedNetwork(network, limits)
