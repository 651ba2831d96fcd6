"""Make one event's posterior samples agree with its row of results.

A row's error bars come from a network that is calibrated on held-out events, and so include effects that the sampled
model omits, such as multiple scattering. The samples are reweighted to reproduce them (calibration weighting: Deville
and Särndal 1992), which leaves the modes where they are.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from scintloc.io.coordinates import to_cartesian
from scintloc.learning.conformal import COVERAGE
from scintloc.particles.results import DEPOSIT_COLUMNS, LET_COLUMNS

_ITERATION_COUNT = 20
_MAX_WEIGHT_FACTOR = 3.0  # per iteration


def match_samples(
    samples: dict[str, np.ndarray], result: Mapping[str, float], rng: np.random.Generator
) -> pd.DataFrame:
    """Reweight `samples` to the mean, radius and cone in `result`, and add samples of its deposit and LET."""
    from scipy.special import ndtri

    offsets = [samples[name] - result[name] for name in ("x_mm", "y_mm")]
    constraints = [*offsets, (np.hypot(*offsets) <= result["radius_mm"]) - COVERAGE]
    if math.isfinite(result.get("cone_deg", math.nan)):
        directions, axis = (
            np.array(to_cartesian(1.0, np.radians(source["theta_deg"]), np.radians(source["phi_deg"])))
            for source in (samples, result)
        )
        in_cone = np.abs(axis @ directions) >= math.cos(math.radians(result["cone_deg"]))
        constraints += [*(directions - np.outer(axis, axis @ directions))[:2], in_cone - COVERAGE]
    weights = _calibrate_weights(samples.pop("weight"), np.array(constraints))

    for names in (DEPOSIT_COLUMNS, LET_COLUMNS):
        median, low, high = (result[name] for name in names)
        if math.isfinite(median):
            # A two-piece log-normal distribution through the three quantiles, stratified in a random order.
            order, probabilities = rng.permutation(len(weights)), np.empty(len(weights))
            probabilities[order] = np.cumsum(weights[order]) - weights[order] / 2
            deviates = ndtri(probabilities.clip(1e-6, 1 - 1e-6)) / ndtri((1 + COVERAGE) / 2)
            samples[names[0]] = median * (np.where(deviates < 0, low, high) / median) ** np.abs(deviates)
    return pd.DataFrame({**samples, "weight": weights})


def _calibrate_weights(weights: np.ndarray, constraints: np.ndarray) -> np.ndarray:
    """Adjust `weights` by the smallest χ² distance that gives each row of `constraints` a mean of 0.

    The factors are bounded, so a constraint that the samples cannot satisfy is met only in part.
    """
    weights = weights / weights.sum()
    for _ in range(_ITERATION_COUNT):
        means = constraints @ weights
        centred = constraints - means[:, None]
        multipliers = np.linalg.lstsq(centred * weights @ centred.T, means)[0]
        weights *= np.clip(1 - multipliers @ centred, 1 / _MAX_WEIGHT_FACTOR, _MAX_WEIGHT_FACTOR)
        weights /= weights.sum()
    return weights
