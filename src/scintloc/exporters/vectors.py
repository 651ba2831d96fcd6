"""Test vectors: inputs, and Python's results for them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-3  # of a value's magnitude, plus its column's median magnitude
_PERTURBATION_COUNT = 8
_PERTURBATION = 1e-6  # about ten float32 rounding errors


class Vectors(NamedTuple):
    inputs: dict[str, np.ndarray]
    results: dict[str, np.ndarray]
    scales: dict[str, float]  # each column's median magnitude


def generate_test_vectors(
    compute: Callable[..., Mapping[str, np.ndarray]], examples: Mapping[str, np.ndarray]
) -> Vectors:
    """The examples, then a row with no signal and one with a missing value.

    A row is omitted if rounding could move it across a discontinuity, such as a tree's threshold.
    """
    inputs = {name: np.vstack([values, values[:2]]).astype(np.float32) for name, values in examples.items()}
    channels = next(iter(inputs.values()))
    channels[-2], channels[-1, 0] = 0.0, np.nan

    def compute_results(arguments: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            results = compute(**{name: values.astype(float) for name, values in arguments.items()})
        return {name: np.broadcast_to(values, len(channels)).astype(float) for name, values in results.items()}

    results, stable, random = compute_results(inputs), np.ones(len(channels), bool), np.random.default_rng(0)
    magnitudes = {name: np.abs(values[np.isfinite(values)]) for name, values in results.items()}
    scales = {name: float(np.median(magnitude)) if len(magnitude) else 0.0 for name, magnitude in magnitudes.items()}
    for _ in range(_PERTURBATION_COUNT):
        perturbed = compute_results(
            {name: x * (1 + _PERTURBATION * random.uniform(-1, 1, x.shape)) for name, x in inputs.items()}
        )
        for name, values in results.items():
            stable &= np.isclose(perturbed[name], values, TOLERANCE / 4, scales[name] * TOLERANCE / 4, equal_nan=True)
    return Vectors({name: x[stable] for name, x in inputs.items()}, {n: v[stable] for n, v in results.items()}, scales)
