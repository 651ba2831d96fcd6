"""Deposit and LET with their intervals, including the effect of quenching when the particle is unspecified.

Light measures the visible energy. If the prior specifies the particle and its energy, the networks learn the true
energy directly. Otherwise an average over species would undercover some of them, so the networks learn the visible
energy, and the interval is widened to span the quenching of every particle that could produce that much light.
"""

import numpy as np

from scintloc.learning.conformal import INTERVAL_LEVELS
from scintloc.learning.quantile_network import QuantileTarget

# Path lengths peak at normal incidence. For an unspecified particle, a plate's LET interval is widened to cover that.
WIDE_LEVELS = (0.5, 0.04, 0.985)
_QUENCHING_LEVELS = (0.5, 0.02, 0.98)
_MAX_BINS = 40
_MAX_LOG_QUENCHING_RANGE = np.log(3.0)  # above this range between particles, only a lower limit is reported


def create_interval_targets(
    values: np.ndarray, baseline: np.ndarray, levels: tuple[float, ...] = INTERVAL_LEVELS
) -> list[QuantileTarget]:
    """The regression targets for the median and the two ends, as ln(`values`) − `baseline`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.log(values) - baseline
    return [QuantileTarget(log_ratio, level) for level in levels]


def build_quenching_table(log_let: np.ndarray, deposit: np.ndarray, target_energy: np.ndarray) -> np.ndarray:
    """(4, bins): the estimated ln(LET), then the median, low and high quantile of ln(deposit / target_energy).

    An event is excluded if its `log_let` or its `target_energy` is NaN.
    """
    usable = np.flatnonzero((target_energy > 0) & np.isfinite(log_let))
    if np.array_equal(deposit[usable], target_energy[usable]):
        return np.zeros((4, 1))
    bins = np.array_split(usable[np.argsort(log_let[usable])], min(_MAX_BINS, len(usable) // 200 + 1))
    table = np.transpose(
        [
            (np.median(log_let[rows]), *np.quantile(np.log(deposit[rows] / target_energy[rows]), _QUENCHING_LEVELS))
            for rows in bins
        ]
    )
    # Quenching increases with the light, so each end includes the adjacent bin, to be valid across the whole bin.
    table[2, 1:] = np.minimum(table[2, 1:], table[2, :-1])
    table[3, :-1] = np.maximum(table[3, :-1], table[3, 1:])
    return table


def compute_intervals(
    log_quantiles: np.ndarray, log_let: np.ndarray, quenching: np.ndarray, unbounded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The value, low and high end (3, events), corrected for quenching, and whether each has only its low end."""
    if quenching[1:].any():
        log_factors = np.array([np.interp(log_let, quenching[0], row) for row in quenching[1:]], np.float32)
        max_log_let = quenching[0, quenching[3] - quenching[2] > _MAX_LOG_QUENCHING_RANGE].min(initial=np.inf)
        log_quantiles, unbounded = log_quantiles + log_factors, unbounded | (log_let >= max_log_let)
    value, low, high = np.exp(np.minimum(log_quantiles, 60))
    low, high = np.minimum(low, value), np.maximum(high, value)
    return np.array([np.where(unbounded, np.nan, value), low, np.where(unbounded, np.nan, high)]), unbounded
