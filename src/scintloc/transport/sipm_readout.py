"""Sample SiPM readings from the model in physics/sipm.py."""

import math

import numpy as np

from scintloc.physics.sipm import Sipms
from scintloc.runtime.jit import device, kernel
from scintloc.transport.random import sample_binomial, sample_normal, sample_poisson, sample_uniform, start_stream

_READOUT_PART = 3
_MAX_EXACT_AVALANCHES = 32


@device
def _sample_fired_cells(stream: np.ndarray, avalanches: int, cells: float) -> float:
    """The number of cells hit at least once: exact for small counts, else normal with the exact mean and variance."""
    if avalanches <= _MAX_EXACT_AVALANCHES or cells <= _MAX_EXACT_AVALANCHES:
        fired = 0.0
        for _ in range(avalanches):
            fired += 1.0 if sample_uniform(stream) * cells >= fired else 0.0
            if fired >= cells:
                break
        return fired
    empty = cells * math.exp(avalanches * math.log1p(-1.0 / cells))
    variance = empty * (1.0 - empty + (cells - 1.0) * math.exp(avalanches * math.log1p(-1.0 / (cells - 1.0))))
    occupied = cells - empty + sample_normal(stream) * math.sqrt(max(variance - 1 / 12, 0.0))
    return min(float(math.floor(occupied + 0.5)), cells, float(avalanches))


@device
def _sample_reading(stream: np.ndarray, sipms: Sipms, channel: int, photons: float, expected: bool) -> float:
    efficiency, dark, cells = sipms.efficiency[channel], sipms.dark[channel], sipms.cells[channel]
    if expected:
        avalanches = sample_poisson(stream, photons * efficiency + dark)
    else:
        avalanches = sample_binomial(stream, int(photons), efficiency) if efficiency < 1.0 else int(photons)
        avalanches += sample_poisson(stream, dark)
    generation = avalanches if sipms.branching[channel] > 0.0 else 0
    while generation > 0:
        generation = sample_poisson(stream, generation * sipms.branching[channel])
        avalanches += generation
    signal = sipms.gain[channel] * (_sample_fired_cells(stream, avalanches, cells) if cells < math.inf else avalanches)
    if sipms.noise[channel] > 0.0:
        signal += sipms.noise[channel] * sample_normal(stream)
    if sipms.threshold[channel] > 0.0 and signal < sipms.threshold[channel]:
        return 0.0
    reading = sipms.pedestal[channel] + signal
    if sipms.adc_max[channel] < math.inf:
        return min(max(float(math.floor(reading + 0.5)), 0.0), sipms.adc_max[channel])
    return reading


@kernel
def _read_events(
    sipms: Sipms,
    photons: np.ndarray,
    expected: bool,
    seed: int,
    first_item: int,
    readings: np.ndarray,
    stream: np.ndarray,
) -> None:
    for event in range(len(photons)):
        start_stream(stream, seed, first_item + event, _READOUT_PART)
        for channel in range(photons.shape[1]):
            readings[event, channel] = _sample_reading(stream, sipms, channel, photons[event, channel], expected)


def sample_sipm_readings(
    sipms: Sipms, photons: np.ndarray, seed: int, first_item: int = 0, *, expected: bool
) -> np.ndarray:
    """Readings (events, channels) for the `photons` that enter each sensor: counts, or means if `expected` is set."""
    photons = np.ascontiguousarray(photons, float)
    readings = np.empty_like(photons)
    _read_events(sipms, photons, expected, seed, first_item, readings, np.zeros(1, np.uint64))
    return readings
