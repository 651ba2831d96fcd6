"""An isotropic point source, simulated without transporting the photons that cannot reach the detector.

Photons emitted towards the detector's bounding sphere are transported individually; their number is binomial. Any other
photon matters only if the medium scatters it into that sphere. One such history has the weight W, which grows as the
square of its impact parameter. At each of its collisions, it sends an integer number of photons towards the sphere,
with the correct mean. Every photon that arrives has weight 1, so counts have the statistics of an analogue simulation.
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.physics.photons import FLUORESCENCE, MIN_PHOTON_ENERGY, RAYLEIGH, TOTAL, PhotonTables
from scintloc.runtime.jit import device, inline, kernel
from scintloc.transport import deposits
from scintloc.transport.interpolation import find_fractional_index, interpolate_table
from scintloc.transport.random import (
    sample_binomial,
    sample_direction,
    sample_exponential,
    sample_poisson,
    sample_uniform,
    start_stream,
)
from scintloc.transport.scene import Scene
from scintloc.transport.vectors import Vector, advance_position, dot
from scintloc.transport.xrays.laws import (
    ABSORPTION,
    compute_phase_function,
    sample_cosine,
    sample_outgoing_energy,
    select_process,
)
from scintloc.transport.xrays.photon import (
    BUFFER_ROWS,
    DEPOSIT,
    MEAN_LIGHT,
    NO_PIXEL,
    PIXEL,
    PixelLight,
    Workspace,
    World,
    transport_photon,
)

# A row per event and pixel. `first_pixel` is that of `transport_photon`, or NO_PIXEL after a weighted history.
EVENT_COLUMNS = ("event", "pixel", "deposit", "light", "line", "first_pixel")
_BAND_ANGLE_RATIO = 1.5
_TRIALS_PER_STERADIAN = 0.5


class Emitter(NamedTuple):
    energies: np.ndarray
    cumulative_fractions: np.ndarray  # the cumulative fractions of the lines, of which the last is 1
    sphere: np.ndarray  # centre and radius of the bounding sphere of all solids
    excess_variance: float  # the variance that weighting may add, relative to the counts' own. 0 disables weighting


class EventBuffer(NamedTuple):
    rows: np.ndarray  # EVENT_COLUMNS
    counts: np.ndarray  # the row count and the event count, which keep increasing when `rows` is full


@inline
def _compute_bounding_cone(sphere: np.ndarray, position: Vector) -> tuple[Vector, float, float]:
    """The direction and distance to the sphere's centre, and the versine (1 − cos) of the half-angle it subtends."""
    dx, dy, dz = sphere[0] - position[0], sphere[1] - position[1], sphere[2] - position[2]
    distance = math.sqrt(dx * dx + dy * dy + dz * dz)
    if distance <= sphere[3]:
        return (0.0, 0.0, 1.0), distance, 2.0
    sine_squared = (sphere[3] / distance) ** 2
    return (dx / distance, dy / distance, dz / distance), distance, sine_squared / (1.0 + math.sqrt(1.0 - sine_squared))


@inline
def _record_event(workspace: Workspace, row_count: int, line: int, first_pixel: int, events: EventBuffer) -> None:
    """Sample the light in each of the tally's `row_count` pixels, and append the event's rows."""
    tally, (rows, counts) = workspace.tally, events
    if row_count == 0 and first_pixel > NO_PIXEL:
        tally[0, PIXEL], tally[0, DEPOSIT], tally[0, MEAN_LIGHT], row_count = first_pixel, 0.0, 0.0, 1
    for entry in range(row_count):
        photons = sample_poisson(workspace.stream, tally[entry, MEAN_LIGHT])
        row = counts[0]
        if row < len(rows):
            rows[row, 0], rows[row, 1], rows[row, 2] = counts[1], tally[entry, PIXEL], tally[entry, DEPOSIT]
            rows[row, 3], rows[row, 4], rows[row, 5] = photons, line, first_pixel
        counts[0] += 1
    if row_count:
        counts[1] += 1


@device
def _transport_weighted_history(
    world: World,
    emitter: Emitter,
    workspace: Workspace,
    events: EventBuffer,
    position: Vector,
    direction: Vector,
    line: int,
    index: float,
    weight: float,
) -> None:
    """Transport `weight` photons that miss the sphere and survive their first collision, at `position`."""
    tables, stream, energy = world.photon_tables, workspace.stream, emitter.energies[line]
    variate = sample_uniform(stream) * interpolate_table(tables.mu, 0, index, FLUORESCENCE)
    while max(abs(position[0]), max(abs(position[1]), abs(position[2]))) < world.half_size:
        process = select_process(tables, 0, index, variate)
        if process == ABSORPTION:
            return
        axis, _, versine = _compute_bounding_cone(emitter.sphere, position)
        solid_angle = 2.0 * math.pi * versine
        trials = int(weight * solid_angle * _TRIALS_PER_STERADIAN) + 1
        for _trial in range(trials):
            outgoing = sample_direction(stream, axis, 1.0 - versine * sample_uniform(stream))
            cosine = min(1.0, dot(direction, outgoing))
            mean = weight * solid_angle / trials * compute_phase_function(tables, 0, process, energy, index, cosine)
            for _copy in range(int(mean + sample_uniform(stream))):
                copy_energy = sample_outgoing_energy(tables, stream, 0, process, energy, index, cosine)
                if copy_energy >= MIN_PHOTON_ENERGY:
                    copy_index = find_fractional_index(tables.energy, copy_energy)
                    row_count = transport_photon(world, workspace, position, outgoing, copy_energy, copy_index)[0]
                    _record_event(workspace, row_count, line, NO_PIXEL, events)

        cosine = sample_cosine(tables, stream, 0, process, energy)
        direction = sample_direction(stream, direction, cosine)
        energy = sample_outgoing_energy(tables, stream, 0, process, energy, index, cosine)
        if energy < MIN_PHOTON_ENERGY or dot(direction, axis) >= 1.0 - versine:
            return  # the loop above has accounted for the photons that are scattered towards the sphere
        if process != RAYLEIGH:
            index = find_fractional_index(tables.energy, energy)
        mu = interpolate_table(tables.mu, 0, index, TOTAL)
        position = advance_position(position, direction, sample_exponential(stream) / mu)
        variate = sample_uniform(stream) * mu


@device
def _compute_max_weight(excess_variance: float, mu: float, scattering_mu: float, distance: float) -> float:
    """A second collision near the detector sends correlated photons, which adds a variance of about τ²·√W / 10."""
    depth = scattering_mu * min(distance, 1.0 / mu)
    return max(1.0, (10.0 * excess_variance) ** 2 / max(depth, 1e-6) ** 4)


@device
def emit_photons(
    world: World, emitter: Emitter, workspace: Workspace, events: EventBuffer, source: np.ndarray, emitted: int
) -> None:
    """Emit photons into 4π from the position `source`, and append the resulting events."""
    tables, stream, position = world.photon_tables, workspace.stream, (source[0], source[1], source[2])
    axis, distance, versine = _compute_bounding_cone(emitter.sphere, position)
    remaining, cumulative = sample_binomial(stream, emitted, 0.5 * versine), 0.0
    for line in range(len(emitter.energies)):
        energy, fraction = emitter.energies[line], emitter.cumulative_fractions[line] - cumulative
        index = find_fractional_index(tables.energy, energy)
        is_last = line == len(emitter.energies) - 1
        photons = remaining if is_last else sample_binomial(stream, remaining, min(1.0, fraction / (1.0 - cumulative)))
        remaining, cumulative = remaining - photons, emitter.cumulative_fractions[line]
        for _ in range(photons):
            direction = sample_direction(stream, axis, 1.0 - versine * sample_uniform(stream))
            row_count, first_pixel = transport_photon(world, workspace, position, direction, energy, index)
            _record_event(workspace, row_count, line, first_pixel, events)

        # All other directions, in bands of the angle from the axis.
        mu = interpolate_table(tables.mu, 0, index, TOTAL)
        scattering_mu = interpolate_table(tables.mu, 0, index, FLUORESCENCE)
        collision_probability = -math.expm1(-mu * (distance + 2.0 * world.half_size))
        scatter_probability = collision_probability * scattering_mu / mu
        max_weight = _compute_max_weight(emitter.excess_variance, mu, scattering_mu, distance)
        inner_angle = math.acos(1.0 - versine)
        while inner_angle < math.pi:
            outer_angle = min(math.pi, _BAND_ANGLE_RATIO * inner_angle)
            impact_parameter = distance * math.sin(min(inner_angle, 0.5 * math.pi)) / emitter.sphere[3]
            weight = min(max(0.5 * impact_parameter * impact_parameter, 1.0), max_weight)
            max_cosine, span = math.cos(inner_angle), math.cos(inner_angle) - math.cos(outer_angle)
            for _ in range(sample_poisson(stream, emitted * fraction * 0.5 * span * scatter_probability / weight)):
                direction = sample_direction(stream, axis, max_cosine - span * sample_uniform(stream))
                step = -math.log1p(-collision_probability * sample_uniform(stream)) / mu
                vertex = advance_position(position, direction, step)
                _transport_weighted_history(world, emitter, workspace, events, vertex, direction, line, index, weight)
            inner_angle = outer_angle


@kernel
def expose_on_cpu(
    scene: Scene,
    tables: PhotonTables,
    electrons: np.ndarray,
    light: PixelLight,
    emitter: Emitter,
    world_half_size: float,
    source: np.ndarray,
    emitted: int,
    key: tuple[int, int, int],
    rows: np.ndarray,
) -> int:
    """The CPU driver. Returns the number of rows that the events need, which can exceed len(rows)."""
    stream, counts = np.empty(1, np.uint64), np.empty(2, np.int64)
    workspace = Workspace(stream, np.empty((BUFFER_ROWS, 3)), np.empty((BUFFER_ROWS, deposits.COLUMN_COUNT)))
    counts[0] = counts[1] = 0
    start_stream(stream, key[0], key[1], key[2])
    world = World(scene, tables, electrons, light, world_half_size)
    emit_photons(world, emitter, workspace, EventBuffer(rows, counts), source, emitted)
    return counts[0]
