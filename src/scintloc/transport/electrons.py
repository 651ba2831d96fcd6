"""Condensed-history transport of electrons: continuous energy loss, and one deflection at a random point of a step.

Bremsstrahlung and the electron's own δ-rays are not modelled, so its range has no straggling.
"""

import math
from functools import lru_cache

import numpy as np

from scintloc.physics.electron_stopping import (
    ELECTRON_ENERGIES,
    compute_inverse_transport_length,
    integrate_electron_path,
)
from scintloc.physics.materials import Material
from scintloc.runtime.jit import device, inline
from scintloc.transport.deposits import record_deposit
from scintloc.transport.random import sample_direction, sample_uniform
from scintloc.transport.scene import (
    INFINITY,
    MEDIUM,
    NO_INTERSECTION,
    Scene,
    compute_safety,
    find_next_segment,
    get_crystal_channel,
    get_material,
    intersect_solid,
)
from scintloc.transport.vectors import Vector, advance_position

# Columns of the tables. DRIFT is the mean forward distance at which the remaining energy is deposited. RETAINED is the
# fraction of the energy that remains after a step. RANGE_VISIBLE and STEP_VISIBLE are the visible fractions of the
# energy lost over the range and over a step. SPREAD is the parameter of `_sample_hinge_cosine`.
RANGE, DRIFT, RANGE_VISIBLE, STEP, RETAINED, STEP_VISIBLE, SPREAD = range(7)

_MAX_LOSS_FRACTION = 0.3
_MAX_TRANSPORT_DEPTH = 0.35  # transport mean free paths in a step
_MAX_CRYSTAL_STEP = 2.5  # mm, which bounds the error in the position at which light is produced
_LOCAL_DEPOSIT_RANGE = 1.5  # mm: below this range, an electron that cannot leave its solid becomes one deposit
_RANGE_CUT = 0.002  # mm
_MAX_STEPS = 10_000
_LOG_MIN_ENERGY = math.log(ELECTRON_ENERGIES[0])
_ROWS_PER_LOG = (len(ELECTRON_ENERGIES) - 1) / math.log(ELECTRON_ENERGIES[-1] / ELECTRON_ENERGIES[0])


@lru_cache(maxsize=16)
def build_electron_tables(materials: tuple[Material, ...], step_scale: float = 1.0) -> np.ndarray:
    """(materials, energies, 7), for `Geometry.materials`. `step_scale` multiplies every step length."""
    return np.array([_tabulate_steps(material, step_scale) for material in materials])


def _tabulate_steps(material: Material, step_scale: float) -> np.ndarray:
    length, visible, depth = integrate_electron_path(material)
    max_step = _MAX_CRYSTAL_STEP * step_scale if material.light_yield else math.inf
    final_energy = np.maximum.reduce(
        [
            ELECTRON_ENERGIES * (1 - _MAX_LOSS_FRACTION * step_scale),
            np.interp(depth - _MAX_TRANSPORT_DEPTH * step_scale, depth, ELECTRON_ENERGIES, left=0),
            np.interp(length - max_step, length, ELECTRON_ENERGIES, left=0),
        ]
    )
    step, step_visible, step_depth = (
        total - np.interp(final_energy, ELECTRON_ENERGIES, total, left=0) for total in (length, visible, depth)
    )
    mean_haversine = -np.expm1(-step_depth) / 2  # the mean of (1 − cos θ)/2

    # W = energy × drift obeys dW/ds = energy − W / (transport mean free path), with s measured from the path's end.
    rates, moments = compute_inverse_transport_length(material, ELECTRON_ENERGIES), [0.0]
    for energy, rate, segment in zip(ELECTRON_ENERGIES[1:], rates[1:], np.diff(length), strict=True):
        moments.append((moments[-1] + energy * segment) / (1 + rate * segment))
    columns = length, moments / ELECTRON_ENERGIES, visible / ELECTRON_ENERGIES, step, final_energy / ELECTRON_ENERGIES
    return np.column_stack(
        [*columns, step_visible / (ELECTRON_ENERGIES - final_energy), mean_haversine / (1 - mean_haversine)]
    )


@inline
def _sample_hinge_cosine(stream: np.ndarray, spread: float) -> float:
    """(1 − cos θ)/2 is Beta(1, 1/`spread`): a Gaussian angle for a small `spread`, and isotropic for 1."""
    return 2.0 * math.exp(math.log(sample_uniform(stream)) * spread) - 1.0


@device
def transport_electron(
    scene: Scene,
    tables: np.ndarray,
    stream: np.ndarray,
    deposits: np.ndarray,
    count: int,
    solid: int,
    position: Vector,
    direction: Vector,
    energy: float,
) -> int:
    """Transport an electron from `solid` until it stops or escapes. Returns the new count of `deposits`."""
    for _ in range(_MAX_STEPS):
        material, channel = get_material(scene, solid), get_crystal_channel(scene, solid)
        row = int(min(max((math.log(energy) - _LOG_MIN_ENERGY) * _ROWS_PER_LOG + 0.5, 0.0), tables.shape[1] - 1.0))
        safety, entry = compute_safety(scene, solid, position), tables[material, row]
        if entry[RANGE] < max(min(safety, _LOCAL_DEPOSIT_RANGE), _RANGE_CUT) or row == 0:
            position = advance_position(position, direction, min(entry[DRIFT], safety))
            return record_deposit(deposits, count, channel, position, energy, energy * entry[RANGE_VISIBLE])

        step, travelled, crossed = entry[STEP], 0.0, False
        start, leg = position, step * sample_uniform(stream)
        for deflected in range(2):
            boundary_distance = INFINITY
            if solid == MEDIUM:
                next_region, length = find_next_segment(scene, position, direction)
                if next_region == NO_INTERSECTION:
                    return count
                boundary_distance = length if next_region == MEDIUM else 0.0
            elif travelled + leg > safety:
                (x, y, z), (ux, uy, uz) = position, direction
                boundary_distance = max(intersect_solid(scene, solid, x, y, z, ux, uy, uz)[1], 0.0)
            crossed, leg = boundary_distance <= leg, min(leg, boundary_distance)
            position, travelled = advance_position(position, direction, leg), travelled + leg
            if crossed or deflected:
                break
            direction = sample_direction(stream, direction, _sample_hinge_cosine(stream, entry[SPREAD]))
            leg = step - leg

        loss = energy * (1.0 - entry[RETAINED]) * travelled / step
        midpoint = (start[0] + position[0]) / 2, (start[1] + position[1]) / 2, (start[2] + position[2]) / 2
        count = record_deposit(deposits, count, channel, midpoint, loss, loss * entry[STEP_VISIBLE])
        energy -= loss
        if crossed:
            solid = find_next_segment(scene, position, direction)[0]
            if solid == NO_INTERSECTION:
                break
    return count
