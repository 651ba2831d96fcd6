"""Convert sensor readings to incident photons, and derive the statuses that depend on the readings alone."""

from typing import NamedTuple

import numpy as np

from scintloc.particles.results import Status
from scintloc.physics.sipm import Sipms

_SIGNAL_THRESHOLD_SIGMAS = 5.0


class Light(NamedTuple):
    photons: np.ndarray  # (events, sensors). A saturated sensor has its lower bound, and an unread one 0
    status: np.ndarray  # (events,): ok, saturated, no signal or unread


def compute_saturation_level(sipms: Sipms) -> np.ndarray:
    """The lowest reading that counts as saturated."""
    all_cells_fired = sipms.pedestal + sipms.gain * sipms.cells - 3 * np.hypot(sipms.noise, sipms.gain)
    return np.minimum(sipms.adc_max, np.maximum(all_cells_fired, sipms.pedestal + sipms.gain * sipms.cells / 2))


def compute_noise_photons(sipms: Sipms) -> np.ndarray:
    """Each sensor's standard deviation in the dark, in photons."""
    per_photon = sipms.gain * sipms.efficiency / (1 - sipms.branching)
    return np.sqrt(sipms.compute_variance(np.zeros(len(per_photon)))) / per_photon


def convert_readings(sipms: Sipms, readings: np.ndarray) -> Light:
    """Convert one plate's readings. An event has a signal if its sum is significantly above dark counts and noise.

    It uses only the array operations that `export` can trace.
    """
    saturation, unread = compute_saturation_level(sipms), np.isnan(readings)
    # A sensor below its threshold reads 0, which is not a negative signal.
    empty = unread | ((readings == 0) & (sipms.threshold > 0))
    photons = np.where(empty, 0.0, sipms.estimate_photons(np.minimum(readings, saturation)))
    # Dark counts are few and non-Gaussian, so the threshold allows for one more.
    one_dark_count = np.max((sipms.dark > 0) / sipms.efficiency)
    threshold = _SIGNAL_THRESHOLD_SIGMAS * np.linalg.norm(compute_noise_photons(sipms)) + one_dark_count
    status = np.where((readings >= saturation).any(axis=-1), int(Status.SATURATED), int(Status.OK))
    status = np.where(photons.sum(axis=-1) <= threshold, int(Status.NO_SIGNAL), status)
    return Light(np.maximum(photons, 0.0), np.where(unread.any(axis=-1), int(Status.UNREAD), status))
