"""The energy that an array's readout measures for a light pulse."""

import math

import numpy as np

from scintloc.runtime.jit import kernel
from scintloc.transport.random import sample_normal, start_stream

_READOUT_PART_OFFSET = 1 << 40  # above the stream parts that transport uses


@kernel
def sample_measured_energy(
    light: np.ndarray, light_per_mev: float, variance_per_energy: float, key: tuple[int, int, int]
) -> np.ndarray:
    """E = light / `light_per_mev`, plus Gaussian noise for the variance that exceeds the light's Poisson variance."""
    stream, energy = np.empty(1, np.uint64), np.empty(len(light))
    start_stream(stream, key[0], key[1], key[2] + _READOUT_PART_OFFSET)
    excess_variance = variance_per_energy - 1.0 / light_per_mev
    for row in range(len(light)):
        energy[row] = light[row] / light_per_mev
        if excess_variance > 0.0:
            energy[row] = max(0.0, energy[row] + sample_normal(stream) * math.sqrt(excess_variance * energy[row]))
    return energy
