"""A network that predicts quantiles and raises flags, with offsets from conformal calibration on held-out events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scintloc.learning.conformal import compute_conformal_quantile
from scintloc.learning.network import Network
from scintloc.learning.numpy_backend import fit_network, run_network

_HIDDEN_SIZES = (48, 48)
_FLAG_WEIGHT = 2.0
_MIN_LOGIT_THRESHOLD = 0.5  # a fault that is indistinguishable from a valid event is never flagged


class QuantileTarget(NamedTuple):
    values: np.ndarray  # NaN where a row has no target
    level: float


class FlagTarget(NamedTuple):
    labels: np.ndarray  # 1 for the fault, 0 for a valid event, and NaN for an unlabelled row
    false_positive_rate: float


def compute_cross_entropy_gradient(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the gradient of the binary cross-entropy, which is 0 where the label is NaN."""
    return np.nan_to_num(0.5 + 0.5 * np.tanh(0.5 * logits) - labels)


def fit_quantile_network(
    inputs: np.ndarray,
    quantiles: Sequence[QuantileTarget],
    flags: Sequence[FlagTarget],
    held_out: np.ndarray,
    step_count: int,
) -> Network:
    """Fit a network whose outputs are the quantiles, then one value per flag that is positive when the flag is raised.

    The `held_out` rows must be valid events that no earlier fit has used. They set each output's offset.
    """
    count = len(quantiles)
    targets = np.array([*(target.values for target in quantiles), *(flag.labels for flag in flags)], np.float32)
    targets[~np.isfinite(targets)] = np.nan
    centre, scale = np.zeros(len(targets), np.float32), np.ones(len(targets), np.float32)
    for row, values in enumerate(targets[:count]):
        if len(finite := values[~np.isnan(values)]):
            low, centre[row], high = np.quantile(finite[:: len(finite) // 20_000 + 1], (0.1, 0.5, 0.9))
            scale[row] = max(high - low, 1e-3) / 2
    order = np.random.default_rng(0).permutation(np.flatnonzero(~held_out))
    standardised = (targets[:, order] - centre[:, None]) / scale[:, None]
    levels = np.array([target.level for target in quantiles], np.float32)[:, None]
    level_weights = 1 / np.sqrt(levels * (1 - levels))

    def compute_gradient(outputs: np.ndarray, rows: slice) -> np.ndarray:
        truth = standardised[:count, rows]
        pinball = level_weights * ((outputs[:count] > truth) - levels) * ~np.isnan(truth)
        return np.concatenate(
            [pinball, _FLAG_WEIGHT * compute_cross_entropy_gradient(outputs[count:], standardised[count:, rows])]
        )

    network = fit_network(
        inputs[order], _HIDDEN_SIZES, len(targets), compute_gradient, step_count, "Fitting error bars"
    )
    outputs = run_network(network, inputs[held_out]) * scale[:, None]
    for row, target in enumerate(quantiles):
        offset = compute_conformal_quantile(targets[row, held_out] - outputs[row], target.level)
        centre[row] = np.nan_to_num(offset, nan=centre[row])
    for row, flag in enumerate(flags, count):
        threshold = compute_conformal_quantile(outputs[row], 1 - flag.false_positive_rate)
        centre[row] = -np.fmax(threshold, _MIN_LOGIT_THRESHOLD)
    return network.with_output_transform(scale, centre)
