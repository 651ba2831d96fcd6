"""The coordinates in which a source's posterior is nearly Gaussian.

A point is (u, v, c) or, with a background, (u, v, c, t):

- (u, v) is Lambert's equal-area projection of the direction, so an isotropic prior is flat.
- The signal's fraction of the counts is f = sech² t.
- If the strength is known, c = −½·ln(m / f), where m is the signal per photon emitted, averaged over azimuth. The
  positions that predict the observed total form a thin, curved surface, on which c is constant. A table converts θ and
  the *level*, −½·ln m, back to ln R. If the strength is unknown there is no such surface, and c = ln R.
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.response.xray import XrayResponse
from scintloc.response.xray_tables.direct import ELEVATIONS
from scintloc.response.xray_tables.grid import compute_elevation, find_node, tilt_to_direction
from scintloc.runtime.jit import device, inline
from scintloc.sources.prior import SourcePrior, compute_occupied_box

MAX_T = 4.0  # a signal of one count in 750
_LEVEL_COUNT, _LOG_DISTANCE_STEP = 200, 0.2
_MIN_SLOPE = 0.4  # of the level against ln R
_EXTRAPOLATION = 1e3  # in ln R


class Domain(NamedTuple):
    """The prior's support, and the table of distances."""

    max_radius_squared: float  # of (u, v)
    min_log_distance: float
    max_log_distance: float
    excluded_box: tuple[float, ...]  # the lowest x, y and z of the detector, then the highest
    first_level: float
    level_step: float
    log_distances: np.ndarray  # (elevations, levels)


class Source(NamedTuple):
    x: float
    y: float
    z: float
    log_distance: float
    jacobian: float  # ∂ ln R / ∂c
    signal_fraction: float
    is_allowed: bool  # by the prior


def create_domain(response: XrayResponse, prior: SourcePrior) -> Domain:
    log_range = math.log(prior.nearest), math.log(prior.furthest)
    low, high = log_range[0] - _LOG_DISTANCE_STEP, log_range[1] + _LOG_DISTANCE_STEP
    log_distances = np.linspace(low, high, 2 + int((high - low) / _LOG_DISTANCE_STEP))
    roots, azimuth_count = np.linspace(-1, 1, ELEVATIONS), 8 if response.detector.absorbers else 1
    rings = tilt_to_direction(
        (roots * np.abs(roots))[:, None], 0.4 + 2 * math.pi * np.arange(azimuth_count) / azimuth_count
    )
    rates = np.array([response.expected(r * rings).sum(axis=2).mean(axis=1) for r in np.exp(log_distances)])
    # Very close to the detector, the rate can stop decreasing with distance. The levels must still increase.
    ramp = _MIN_SLOPE * log_distances[:, None]
    ring_levels = np.minimum.accumulate((-0.5 * np.log(rates + 1e-100) - ramp)[::-1])[::-1] + ramp
    levels = np.linspace(ring_levels.min(), ring_levels.max(), _LEVEL_COUNT)

    def extrapolate(values: np.ndarray) -> list[float]:
        """With a slope of 1, which is the inverse-square law."""
        return [values[0] - _EXTRAPOLATION, *values, values[-1] + _EXTRAPOLATION]

    table = np.array([np.interp(levels, extrapolate(ring), extrapolate(log_distances)) for ring in ring_levels.T])
    box = tuple(np.concatenate(compute_occupied_box(response.detector), dtype=float).tolist())
    return Domain(2 * (1 - math.cos(prior.max_polar)), *log_range, box, levels[0], levels[1] - levels[0], table)


def compute_levels(domain: Domain, positions: np.ndarray) -> np.ndarray:
    """The level of each of `positions` (count, 3), from the table's row for the nearest elevation."""
    table, (x, y, z) = domain.log_distances, positions.T
    slopes = z / (np.abs(z) + np.hypot(x, y))
    rows = np.rint((0.5 + 0.5 * np.sign(slopes) * np.sqrt(np.abs(slopes))) * (len(table) - 1)).astype(int)
    log_distances, columns = np.log(np.linalg.norm(positions, axis=1)), np.empty(len(positions))
    for row in np.unique(rows):
        columns[rows == row] = np.interp(log_distances[rows == row], table[row], np.arange(table.shape[1]))
    return domain.first_level + domain.level_step * columns


@inline
def _interpolate_log_distance(domain: Domain, level: float, sine: float, uz: float) -> tuple[float, float]:
    """ln R and its derivative by `level`. `sine` is sin θ, and `uz` is −cos θ."""
    table = domain.log_distances
    i, di = find_node(compute_elevation(sine, 0.0, uz) * (len(table) - 1), len(table))
    column = (level - domain.first_level) / domain.level_step
    j = find_node(column, table.shape[1])[0]
    low = table[i, j] + di * (table[i + 1, j] - table[i, j])
    rise = table[i, j + 1] + di * (table[i + 1, j + 1] - table[i, j + 1]) - low
    return low + (column - j) * rise, rise / domain.level_step


@device
def decode_point(domain: Domain, has_strength: bool, point: np.ndarray) -> Source:
    square = point[0] * point[0] + point[1] * point[1]
    scale, uz = math.sqrt(max(1.0 - 0.25 * square, 0.0)), 0.5 * square - 1.0
    fraction = 1.0 if len(point) == 3 else 1.0 / math.cosh(min(abs(point[3]), 50.0) + 1e-4) ** 2
    log_distance, jacobian = point[2], 1.0
    if has_strength:
        level = point[2] - 0.5 * math.log(fraction) if fraction < 1.0 else point[2]
        log_distance, jacobian = _interpolate_log_distance(domain, level, scale * math.sqrt(square), uz)
    distance = math.exp(min(max(log_distance, -20.0), 50.0))
    x, y, z, box = distance * scale * point[0], distance * scale * point[1], distance * uz, domain.excluded_box
    is_allowed = (
        square <= domain.max_radius_squared
        and domain.min_log_distance <= log_distance <= domain.max_log_distance
        and (len(point) == 3 or 0.0 <= point[3] <= MAX_T)
        and not (box[0] < x < box[3] and box[1] < y < box[4] and box[2] < z < box[5])
    )
    return Source(x, y, z, log_distance, jacobian, fraction, is_allowed)


@device
def project_point(domain: Domain, has_strength: bool, point: np.ndarray) -> Source:
    """Move `point` into the prior's ranges, and decode it. The source can still be inside the detector."""
    square = point[0] ** 2 + point[1] ** 2
    if square > domain.max_radius_squared * (1.0 - 1e-9):
        for axis in range(2):
            point[axis] *= math.sqrt(domain.max_radius_squared / square) * (1.0 - 1e-9)
    if len(point) == 4:
        point[3] = min(max(point[3], 0.02), MAX_T)
    source = decode_point(domain, has_strength, point)
    for _ in range(7):
        if source.is_allowed:
            break
        clipped = min(max(source.log_distance, domain.min_log_distance + 1e-5), domain.max_log_distance - 1e-5)
        point[2] += (clipped - source.log_distance) / source.jacobian
        source = decode_point(domain, has_strength, point)
    return source
