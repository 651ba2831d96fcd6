"""The coordinates of the X-ray tables. They need only square roots, and are densest where the response varies most."""

import math

import numpy as np

from scintloc.runtime.jit import inline


@inline
def compute_tilt(x: float, y: float, z: float) -> float:
    """−1 on the −z axis, 0 in the array's plane and +1 on the +z axis; nearly linear in the angle."""
    return z / (abs(z) + math.sqrt(x * x + y * y) + 1e-30)


@inline
def compute_elevation(x: float, y: float, z: float) -> float:
    """0 to 1 as the tilt runs from −1 to 1, stretched near the plane, where windows and neighbours occlude quickly."""
    slope = compute_tilt(x, y, z)
    return 0.5 + 0.5 * math.copysign(math.sqrt(abs(slope)), slope)


@inline
def compute_azimuth(x: float, y: float) -> float:
    """0 on the x axis and 1 on the y axis, the same in each quadrant."""
    return abs(y) / (abs(x) + abs(y) + 1e-30)


@inline
def find_node(position: float, nodes: int) -> tuple[int, float]:
    """Split a `position` on nodes 0, 1, … into a node index and the fraction beyond it, clamped to the ends."""
    position = min(max(position, 0.0), nodes - 1.000001)
    node = int(position)
    return node, position - node


def tilt_to_direction(slope: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Unit vectors, on the last axis, from the tilt `slope` and the azimuthal `angle`."""
    radial = 1 - np.abs(slope)
    vectors = np.stack(np.broadcast_arrays(radial * np.cos(angle), radial * np.sin(angle), slope), axis=-1)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def build_quadrant_directions(elevations: int, azimuths: int) -> np.ndarray:
    """The unit vectors (elevations, azimuths, 3) at the nodes of elevation and azimuth, for x, y ≥ 0."""
    root = np.linspace(-1, 1, elevations)
    fraction = np.linspace(0, 1, azimuths)
    return tilt_to_direction((root * np.abs(root))[:, None], np.arctan2(fraction, 1 - fraction))


def build_lattice(count: int) -> np.ndarray:
    """A rank-1 lattice (count, 3) in the unit cube. The first two axes are most uniform for a Fibonacci `count`."""
    index = np.arange(count)
    step = round(count * (math.sqrt(5) - 1) / 2)
    return np.column_stack(
        [(index + 0.5) / count, (index * step % count + 0.5) / count, (index + 0.5) * math.sqrt(2) % 1]
    )
