"""The CPU driver of the tracer. It advances many photons of one solid together, each in its own SIMD lane.

Emission and flight are the same arithmetic in every lane, so they compile to vector instructions. Surface interactions
branch, and are handled one lane at a time. A photon that leaves the solid is transported to its fate by scalar code.
"""

from typing import Any

import numpy as np

from scintloc.runtime.jit import device, inline, kernel
from scintloc.transport.optical.photon import (
    ABSORBED,
    FIRST_SIDE,
    IN_FLIGHT,
    INITIAL_HISTORY,
    MIN_CLOSING_RATE,
    History,
    complete_step,
    compute_closing_rate,
    compute_emission_direction,
    compute_photon_key,
    end_flight,
    find_containing_solid,
    find_neighbour,
    get_prism,
    trace_photon,
    transport_optical_photon,
)
from scintloc.transport.optical.tables import Optics
from scintloc.transport.scene import END_FACE, FIRST_FACE, MEDIUM
from scintloc.transport.vectors import Vector, get_vector

LANES = 200  # they fit the first-level cache, and no two fields lie a power of two apart
_FLOAT_FIELDS = "x", "y", "z", "ux", "uy", "uz", "rate", "loss", "remaining_depth", "s_fraction"
# Fields of one record lie at fixed offsets, which shows the compiler that they cannot overlap.
LANES_TYPE = np.dtype(
    [(name, np.float64, LANES) for name in _FLOAT_FIELDS]
    + [(name, np.int64, LANES) for name in ("face", "flights", "polarising_face", "point", "active")]
    + [("key", np.uint64, LANES)],
    align=True,
)


@inline
def _get_ray(lanes: Any, lane: Any) -> tuple[Vector, Vector]:
    return (lanes.x[lane], lanes.y[lane], lanes.z[lane]), (lanes.ux[lane], lanes.uy[lane], lanes.uz[lane])


@inline
def _set_ray(lanes: Any, lane: Any, position: Vector, direction: Vector) -> None:
    lanes.x[lane], lanes.y[lane], lanes.z[lane] = position
    lanes.ux[lane], lanes.uy[lane], lanes.uz[lane] = direction


@inline
def _set_photon(
    lanes: Any, lane: Any, point: int, key: np.uint64, position: Vector, direction: Vector, history: History
) -> None:
    _set_ray(lanes, lane, position, direction)
    lanes.point[lane], lanes.key[lane] = point, key
    lanes.flights[lane], lanes.remaining_depth[lane], lanes.s_fraction[lane], lanes.polarising_face[lane] = history


@device
def emit_lanes(
    lanes: Any, lane_count: int, new_count: int, point: int, position: Vector, seed: int, item: int, first: int
) -> None:
    """Append `new_count` photons after the first `lane_count` lanes. Their indices start at `first`."""
    for photon in range(new_count):
        key = compute_photon_key(seed, item, first + photon)
        _set_photon(
            lanes,
            np.uint64(lane_count + photon),
            point,
            key,
            position,
            compute_emission_direction(key),
            INITIAL_HISTORY,
        )


@device
def propagate_lanes(optics: Optics, solid: int, lanes: Any, lane_count: int) -> None:
    planes, first = optics.scene.planes, optics.scene.solids[solid, FIRST_FACE]
    last = optics.scene.solids[solid, END_FACE] - first - 1
    for lane in range(lane_count):
        lanes.face[lane], lanes.rate[lane] = -1, MIN_CLOSING_RATE
    for side in range(FIRST_SIDE, last + 1):
        nx, ny, offset = planes[first + side, 0], planes[first + side, 1], planes[first + side, 3]
        for lane in range(lane_count):
            closing = compute_closing_rate(nx, ny, offset, lanes.x[lane], lanes.y[lane], lanes.ux[lane], lanes.uy[lane])
            # Storing a value back unchanged would become a masked store, which AMD's Zen runs many times slower. So
            # `face` counts the sides since the nearest, and the rate passes through `abs`.
            sides_since_nearest, rate = lanes.face[lane], lanes.rate[lane]
            lanes.face[lane], lanes.rate[lane] = (
                0 if closing > rate else sides_since_nearest + 1,
                abs(max(closing, rate)),
            )
    prism = get_prism(optics, solid)
    for lane in range(lane_count):
        position, direction = _get_ray(lanes, lane)
        position, direction, _, lanes.loss[lane], face = end_flight(
            prism, position, direction, last - lanes.face[lane], lanes.rate[lane]
        )
        _set_ray(lanes, lane, position, direction)
        lanes.face[lane] = first + face


@device
def _advance_lanes(
    optics: Optics, solid: int, lanes: Any, lane_count: int, stream: np.ndarray, counts: np.ndarray
) -> int:
    """Do one flight and one interaction per lane. Compact the photons that stay in `solid`, and return their count."""
    propagate_lanes(optics, solid, lanes, lane_count)
    # Black faces absorb many photons, at random. Removing those without a branch avoids branch mispredictions.
    active_count, retained_count, absorbed = 0, 0, np.uint64(counts.shape[1] + ABSORBED)
    for lane in range(lane_count):
        is_absorbed = optics.absorbing_faces[np.uint64(lanes.face[lane])]
        counts[np.uint64(lanes.point[lane]), absorbed] += is_absorbed
        lanes.active[np.uint64(active_count)] = lane
        active_count += 1 - is_absorbed
    for entry in range(active_count):
        lane = lanes.active[entry]
        (position, direction), face, stream[0] = _get_ray(lanes, lane), lanes.face[lane], lanes.key[lane]
        history = lanes.flights[lane], lanes.remaining_depth[lane], lanes.s_fraction[lane], lanes.polarising_face[lane]
        neighbour = find_neighbour(optics, face, position)
        fate, new_solid, direction, history = complete_step(
            optics, stream, solid, face, neighbour, direction, lanes.loss[lane], history
        )
        if fate == IN_FLIGHT and new_solid == solid:
            _set_photon(lanes, np.uint64(retained_count), lanes.point[lane], stream[0], position, direction, history)
            retained_count += 1
            continue
        if fate == IN_FLIGHT:
            fate = transport_optical_photon(optics, stream, new_solid, position, direction, history)
        counts[lanes.point[lane], fate] += 1
    return retained_count


@kernel
def trace_in_lanes(
    optics: Optics,
    points: np.ndarray,
    photons: np.ndarray,
    items: np.ndarray,
    seed: int,
    counts: np.ndarray,
    scratch: np.ndarray,
    stream: np.ndarray,
) -> None:
    """`scratch` is one record of LANES_TYPE. Consecutive points in one solid use the lanes together."""
    lanes, lane_count, lane_solid = scratch[0], 0, MEDIUM
    for point in range(len(points)):
        position = get_vector(points, point)
        solid, emitted = find_containing_solid(optics.scene, position), 0
        if solid == MEDIUM:
            for photon in range(photons[point]):
                counts[point, trace_photon(optics, stream, solid, position, seed, items[point], photon)] += 1
            continue
        while emitted < photons[point]:
            while lane_count == LANES or (lane_count > 0 and solid != lane_solid):
                lane_count = _advance_lanes(optics, lane_solid, lanes, lane_count, stream, counts)
            new_count = min(LANES - lane_count, photons[point] - emitted)
            emit_lanes(lanes, lane_count, new_count, point, position, seed, items[point], emitted)
            lane_count, emitted, lane_solid = lane_count + new_count, emitted + new_count, solid
    while lane_count > 0:
        lane_count = _advance_lanes(optics, lane_solid, lanes, lane_count, stream, counts)
