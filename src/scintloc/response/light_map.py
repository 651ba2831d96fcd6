"""A plate's light map: the probability that a photon emitted at a point enters each sensor."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.response.base import Response
from scintloc.response.light_map_building import build_light_map
from scintloc.runtime.cache import load_or_build_tables
from scintloc.runtime.jit import inline, kernel

FIRST_VALUE, FIRST_CHANNEL, SENSORS, NODES = 0, 1, 2, 3  # columns of LightMaps.layout. NODES is the first of three


@dataclass(frozen=True, eq=False)
class LightMap(Response):
    """A plate's response to scintillation light. Its channels are the sensors, and it has one energy bin.

    Nodes lie at low + index × step, in mm in the plate's own frame, and span its bounding box. There is one node in z
    if the map does not depend on z.
    """

    low: np.ndarray
    step: np.ndarray
    values: np.ndarray  # float32 (nx, ny, nz, sensors)

    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        return self.at(positions).reshape(*np.shape(positions)[:-1], self.values.shape[-1], 1)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The detection probabilities (points, sensors), for one point or a list of points (x, y, z) in mm."""
        points = np.ascontiguousarray(points, float).reshape(-1, 3)
        probabilities = np.zeros((len(points), self.values.shape[-1]))
        _interpolate_points(pack_light_maps([self], [0.0]), points, probabilities)
        return probabilities


class PackedLightMaps(NamedTuple):
    """All of a detector's maps, packed for kernels."""

    values: np.ndarray  # flat, each distinct map once
    layout: np.ndarray  # (plates, 6): see the column names above
    frames: np.ndarray  # (plates, 6): the low corner in the detector's frame, then nodes per mm


@lru_cache(maxsize=32)
def light_map(plate: Plate) -> LightMap:
    """Build a plate's light map, in a few seconds, or load it from the disk cache.

    Parameters
    ----------
    plate : Plate
        The plate. Plates with the same optics have the same cache entry.

    Returns
    -------
    LightMap
    """
    optics = (
        plate.outline,
        plate.thickness,
        plate.face_finishes,
        plate.sensor_patches,
        plate.scintillator.absorption_length,
        [material.refractive_index for material in (plate.scintillator, plate.sensor_window, plate.medium)],
    )
    return LightMap(
        **load_or_build_tables(
            "light-map", repr(optics), lambda: build_light_map(plate), __name__, type(plate).__module__
        )
    )


def load_packed_light_maps(detector: PlateDetector) -> PackedLightMaps:
    return pack_light_maps([light_map(plate) for plate in detector.plates], list(detector.plate_z))


def pack_light_maps(maps: list[LightMap], heights: list[float]) -> PackedLightMaps:
    """Pack the `maps` of plates whose mid-planes are at z = `heights`, in mm."""
    distinct = {id(plate_map): plate_map.values.ravel() for plate_map in maps}
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
    channels = np.cumsum([0, *(plate_map.values.shape[-1] for plate_map in maps)])
    layout = [
        (starts[id(plate_map)], channel, plate_map.values.shape[-1], *plate_map.values.shape[:3])
        for plate_map, channel in zip(maps, channels, strict=False)
    ]
    frames = [
        (*(plate_map.low + np.array([0, 0, z])), *(1 / plate_map.step))
        for plate_map, z in zip(maps, heights, strict=True)
    ]
    return PackedLightMaps(np.concatenate(list(distinct.values())), np.array(layout, np.int64), np.array(frames))


@inline
def _find_cell(maps: PackedLightMaps, plate: int, axis: int, coordinate: float) -> tuple[int, float]:
    """The node below a coordinate, and the fraction of the way to the next."""
    last = maps.layout[plate, NODES + axis] - 1
    position = min(max((coordinate - maps.frames[plate, axis]) * maps.frames[plate, 3 + axis], 0.0), last * (1 - 1e-12))
    return int(position), position - int(position)


@inline
def add_light(maps: PackedLightMaps, plate: int, x: float, y: float, z: float, weight: float, out: np.ndarray) -> None:
    """Add `weight` times a plate's detection probabilities, at a point in the detector's frame, to `out`."""
    values, layout = maps.values, maps.layout
    sensors, layers = layout[plate, SENSORS], layout[plate, NODES + 2]
    stride_y = layers * sensors
    stride_x = layout[plate, NODES + 1] * stride_y
    (i, a), (j, b), (k, c) = _find_cell(maps, plate, 0, x), _find_cell(maps, plate, 1, y), _find_cell(maps, plate, 2, z)
    node = layout[plate, FIRST_VALUE] + i * stride_x + j * stride_y + k * sensors
    for layer in range(min(layers, 2)):
        layer_weight = weight * (c if layer else 1.0 - c)
        w00, w01, w10, w11 = (
            layer_weight * (1 - a) * (1 - b),
            layer_weight * (1 - a) * b,
            layer_weight * a * (1 - b),
            layer_weight * a * b,
        )
        for sensor in range(sensors):
            index = node + layer * sensors + sensor
            # Unsigned indices avoid Numba's test for negative ones.
            out[np.uint64(layout[plate, FIRST_CHANNEL] + sensor)] += (
                w00 * values[np.uint64(index)]
                + w01 * values[np.uint64(index + stride_y)]
                + w10 * values[np.uint64(index + stride_x)]
                + w11 * values[np.uint64(index + stride_x + stride_y)]
            )


@kernel
def _interpolate_points(maps: PackedLightMaps, points: np.ndarray, probabilities: np.ndarray) -> None:
    for point in range(len(points)):
        add_light(maps, 0, points[point, 0], points[point, 1], points[point, 2], 1.0, probabilities[point])
