"""The optical tracer: emit photons at points in a geometry, and count those that enter its sensors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scintloc.detector.solids import Geometry
from scintloc.transport.optical.lanes import LANES_TYPE, trace_in_lanes
from scintloc.transport.optical.photon import ABSORBED, CAPPED, ESCAPED, LOSS_FATE_COUNT
from scintloc.transport.optical.tables import Optics, build_optics, count_sensors


class Fates(NamedTuple):
    """Photon counts per point, by fate. A `capped` photon was still in flight after MAX_FLIGHTS flights."""

    detected: np.ndarray
    absorbed: np.ndarray
    escaped: np.ndarray
    capped: np.ndarray


Driver = Callable[[Optics, np.ndarray, np.ndarray, np.ndarray, int, np.ndarray], None]


def trace_on_cpu(
    optics: Optics, points: np.ndarray, photons: np.ndarray, items: np.ndarray, seed: int, counts: np.ndarray
) -> None:
    trace_in_lanes(optics, points, photons, items, seed, counts, np.zeros(1, LANES_TYPE), np.zeros(1, np.uint64))


def trace_light(
    geometry: Geometry,
    points: np.ndarray,
    photons: int | np.ndarray,
    seed: int,
    items: np.ndarray | None = None,
    driver: Driver = trace_on_cpu,
) -> tuple[np.ndarray, Fates]:
    """Emit photons isotropically from each point, on the calling thread.

    Parameters
    ----------
    geometry : Geometry
        A detector's `geometry`.
    points : array_like, shape (n, 3)
        Emission points, in mm.
    photons : int or array_like, shape (n,)
        The number of photons to emit at each point.
    seed : int
        A point's counts depend only on `seed` and on its entry in `items`.
    items : array_like, shape (n,), default 0 to n − 1
        The index of each point's random stream.
    driver : callable, default `trace_on_cpu`
        The function that launches the kernel.

    Returns
    -------
    counts : ndarray, shape (n, channels)
        The photons that entered each sensor.
    fates : Fates
        The photons of each point that were detected, absorbed, escaped or capped.
    """
    optics = build_optics(geometry)
    points = np.array(points, float, order="C").reshape(-1, 3)
    photon_counts = np.array(np.broadcast_to(photons, len(points)), np.int64)
    items = np.arange(len(points)) if items is None else np.array(items, np.int64)
    counts = np.zeros((len(points), count_sensors(optics) + LOSS_FATE_COUNT), np.int64)
    driver(optics, points, photon_counts, items, seed, counts)
    detected = counts[:, :-LOSS_FATE_COUNT]
    return detected, Fates(detected.sum(axis=1), counts[:, ABSORBED], counts[:, ESCAPED], counts[:, CAPPED])
