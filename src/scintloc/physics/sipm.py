"""The model of a silicon photomultiplier and its electronics: the mean reading, its variance, and the inverse.

Each photon starts an avalanche with probability `efficiency`, and dark counts add more. Each avalanche triggers a
Poisson number of others, with mean λ = −ln(1 − crosstalk). The avalanches are distributed uniformly over the cells,
and a cell fires at most once.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_SATURATION_SIGMAS = 3.0


class Sipms(NamedTuple):
    """One value per channel in each field. The methods take arrays whose last axis is the channel."""

    efficiency: np.ndarray
    dark: np.ndarray  # mean dark counts in the gate
    branching: np.ndarray  # λ
    cells: np.ndarray  # inf where there is no saturation
    gain: np.ndarray
    pedestal: np.ndarray
    noise: np.ndarray
    threshold: np.ndarray
    adc_max: np.ndarray  # inf where the reading is not digitised

    @classmethod
    def from_electronics(cls, electronics: Iterable[Any]) -> Sipms:
        """Collect the parameters of a description's `channel_electronics`."""
        rows = [
            (
                channel.efficiency,
                channel.dark_rate * channel.gate,
                -np.log1p(-channel.crosstalk),
                channel.cells or np.inf,
                channel.gain,
                channel.pedestal,
                channel.noise,
                channel.threshold,
                channel.adc_max or np.inf,
            )
            for channel in electronics
        ]
        return cls(*np.array(rows, float).T.copy())

    def _compute_occupancy(self, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean avalanches A, the mean fired cells N (1 − exp(−A/N)), and the unfired fraction of the N cells."""
        avalanches = (self.efficiency * photons + self.dark) / (1 - self.branching)
        per_cell = np.maximum(avalanches / self.cells, 1e-300)
        return avalanches, avalanches * (-np.expm1(-per_cell) / per_cell), np.exp(-per_cell)

    def compute_mean(self, photons: np.ndarray) -> np.ndarray:
        """pedestal + gain × fired cells, for a mean of `photons` entering, before the threshold and ADC clipping."""
        return self.pedestal + self.gain * self._compute_occupancy(photons)[1]

    def compute_variance(self, photons: np.ndarray) -> np.ndarray:
        """The variance of that reading, including the Poisson variance of the photons."""
        avalanches, fired, unfired = self._compute_occupancy(photons)
        excess = avalanches * ((1 - self.branching) ** -2 - 1)
        rounding = np.isfinite(self.adc_max) / 12
        return self.gain**2 * (fired * unfired + excess * unfired**2) + self.noise**2 + rounding

    def estimate_photons(self, reading: np.ndarray) -> np.ndarray:
        """Invert the mean reading. The result is negative below the dark level, and infinite if all cells fired."""
        fired = (reading - self.pedestal) / self.gain
        occupancy = np.minimum(fired / self.cells, 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            avalanches = fired * np.where(occupancy == 0, 1.0, -np.log1p(-occupancy) / occupancy)
        return (avalanches * (1 - self.branching) - self.dark) / self.efficiency

    def is_saturated(self, reading: np.ndarray) -> np.ndarray:
        """Whether `reading` is only a lower bound: the ADC is at full scale, or all cells may have fired."""
        margin = _SATURATION_SIGMAS * np.hypot(self.noise, self.gain)
        return (reading >= self.adc_max) | (reading >= self.pedestal + self.gain * self.cells - margin)
