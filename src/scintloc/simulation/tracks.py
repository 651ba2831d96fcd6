"""Primary particles, and their transport through a detector's plates."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scintloc.detector.plate import PlateDetector
from scintloc.detector.solids import Geometry
from scintloc.physics.particles import Species
from scintloc.response.light_map import PackedLightMaps, add_light
from scintloc.runtime.jit import kernel
from scintloc.transport.deposits import CHANNEL, COLUMN_COUNT, DEPOSIT, VISIBLE, X, Z
from scintloc.transport.ions import IonTables, build_ion_tables, transport_ion
from scintloc.transport.optics import Driver, Fates, trace_light, trace_on_cpu
from scintloc.transport.random import sample_poisson, start_stream
from scintloc.transport.scene import Scene, build_scene
from scintloc.transport.vectors import get_vector

BEAM_PART, _TRANSPORT_PART, _PHOTONS_PART = range(3)
_MARGIN = 0.01  # mm between the solids' bounding box and a track's start
_POINTS_PER_ITEM = 1 << 24  # the range of stream indices reserved for one event's deposits, when light is traced
_COUNTS_PER_CALL = 4_000_000
_NO_MAPS = PackedLightMaps(np.zeros(0, np.float32), np.zeros((0, 6), np.int64), np.zeros((0, 6)))


class Tracks(NamedTuple):
    species: np.ndarray  # (n,) indices into a tuple of Species
    energy: np.ndarray  # (n,) kinetic, at the start
    start: np.ndarray  # (n, 3) outside all solids
    direction: np.ndarray  # (n, 3)


class TransportResult(NamedTuple):
    deposit: np.ndarray  # (n, plates), including the δ-rays
    path: np.ndarray  # (n, plates), of the primary
    visible: np.ndarray  # (n, plates): the deposit after Birks' quenching
    photons: np.ndarray  # (n, channels) that enter each sensor: the mean from a map, or the traced count


def create_tracks(
    detector: PlateDetector, species: np.ndarray, energy: np.ndarray, points: np.ndarray, direction: np.ndarray
) -> Tracks:
    """Tracks that start just outside the detector, on the lines through `points` (n, 3)."""
    low, high = detector.geometry.bounds
    distance = np.full(len(points), np.inf)
    for axis in range(3):
        slope, gap = direction[:, axis], points[:, axis] - np.where(direction[:, axis] > 0, low[axis], high[axis])
        with np.errstate(all="ignore"):
            distance = np.fmin(distance, np.where(np.abs(slope) > 1e-9, gap / slope + _MARGIN / np.abs(slope), np.inf))
    start = points - distance[:, None] * direction
    return Tracks(np.ascontiguousarray(species, np.int64), np.ascontiguousarray(energy, float), start, direction)


@lru_cache(maxsize=8)
def _build_transport_geometry(detector: PlateDetector) -> Geometry:
    """The geometry without coatings that consist of the medium, since those affect only light."""
    medium = detector.medium
    return Geometry(tuple(s for s in detector.geometry.solids if s.role != "coating" or s.material != medium), medium)


def transport_tracks(
    detector: PlateDetector,
    species: Sequence[Species],
    tracks: Tracks,
    seed: int,
    first_item: int = 0,
    maps: PackedLightMaps | None = None,
    step_scale: float = 1.0,
) -> TransportResult:
    """Transport tracks through the detector, on the calling thread. Without `maps`, no light is computed."""
    return _run_transport(detector, tuple(species), tracks, seed, first_item, maps, step_scale, keep_deposits=False)[0]


def list_deposits(
    detector: PlateDetector, species: Sequence[Species], tracks: Tracks, seed: int, first_item: int = 0
) -> tuple[TransportResult, np.ndarray, np.ndarray]:
    """`transport_tracks` without light. Also returns all deposits in event order, and each event's deposit count."""
    return _run_transport(detector, tuple(species), tracks, seed, first_item, None, 1.0, keep_deposits=True)


def trace_track_light(
    detector: PlateDetector,
    species: Sequence[Species],
    tracks: Tracks,
    seed: int,
    first_item: int = 0,
    driver: Driver = trace_on_cpu,
) -> tuple[TransportResult, Fates]:
    """`transport_tracks`, with every photon traced. Also returns the fates of each event's photons."""
    result, deposits, counts = list_deposits(detector, species, tracks, seed, first_item)
    event = np.repeat(np.arange(len(counts)), counts)
    items = (first_item + event) * _POINTS_PER_ITEM + np.arange(len(event)) - (np.cumsum(counts) - counts)[event]
    means = deposits[:, VISIBLE] * get_light_yields(detector)[deposits[:, CHANNEL].astype(int)]
    photon_counts = _sample_photon_counts(means, seed, items, np.zeros(1, np.uint64))
    photons, fates = (np.zeros((len(counts), n), np.int64) for n in (detector.channel_count, len(Fates._fields)))
    chunk_size = _COUNTS_PER_CALL // detector.channel_count
    for chunk in (slice(start, start + chunk_size) for start in range(0, len(event), chunk_size)):
        detected, chunk_fates = trace_light(
            detector.geometry, deposits[chunk, X : Z + 1], photon_counts[chunk], seed, items[chunk], driver
        )
        np.add.at(photons, event[chunk], detected)
        np.add.at(fates, event[chunk], np.column_stack(chunk_fates))
    return result._replace(photons=photons), Fates(*fates.T)


@lru_cache(maxsize=8)
def get_light_yields(detector: PlateDetector) -> np.ndarray:
    return np.array([plate.scintillator.light_yield for plate in detector.plates], float)


def _run_transport(
    detector: PlateDetector,
    species: tuple[Species, ...],
    tracks: Tracks,
    seed: int,
    first_item: int,
    maps: PackedLightMaps | None,
    step_scale: float,
    keep_deposits: bool,
) -> tuple[TransportResult, np.ndarray, np.ndarray]:
    geometry, yields, events = _build_transport_geometry(detector), get_light_yields(detector), len(tracks.energy)
    scene, tables = build_scene(geometry), build_ion_tables(species, geometry.materials, step_scale)
    channels = detector.channel_count if maps else 0
    result = TransportResult(*(np.zeros((events, columns)) for columns in (len(yields),) * 3 + (channels,)))
    tracks = Tracks(*map(np.ascontiguousarray, tracks))
    counts = np.zeros(events if keep_deposits else 0, np.int64)
    deposits = _transport_events(scene, tables, maps or _NO_MAPS, yields, tracks, seed, first_item, result, counts)
    return result, deposits, counts


@kernel
def _transport_events(
    scene: Scene,
    tables: IonTables,
    maps: PackedLightMaps,
    yields: np.ndarray,
    tracks: Tracks,
    seed: int,
    first_item: int,
    result: TransportResult,
    counts: np.ndarray,
) -> np.ndarray:
    """Fill `result`. Unless `counts` is empty, fill it with each event's deposit count, and return all deposits."""
    buffer, stream = np.empty((256, COLUMN_COUNT)), np.empty(1, np.uint64)
    event = stored_count = 0
    while event < len(tracks.energy):
        start_stream(stream, seed, first_item + event, _TRANSPORT_PART)
        position, direction = get_vector(tracks.start, event), get_vector(tracks.direction, event)
        paths, photons, species = result.path[event], result.photons[event], tracks.species[event]
        deposits = buffer[stored_count:]
        count = transport_ion(
            scene, tables, stream, deposits, paths, species, position, direction, tracks.energy[event]
        )
        if count > len(deposits):  # enlarge the buffer, and repeat the event
            old_buffer, buffer = buffer, np.empty((2 * (stored_count + count), COLUMN_COUNT))
            for row in range(stored_count):
                for column in range(COLUMN_COUNT):
                    buffer[row, column] = old_buffer[row, column]
            for plate in range(len(paths)):
                paths[plate] = 0.0
            continue
        for row in range(count):
            plate, visible = int(deposits[row, CHANNEL]), deposits[row, VISIBLE]
            result.deposit[event, plate] += deposits[row, DEPOSIT]
            result.visible[event, plate] += visible
            if len(photons):
                x, y, z = get_vector(deposits, row)
                add_light(maps, plate, x, y, z, visible * yields[plate], photons)
        if len(counts):
            counts[event], stored_count = count, stored_count + count
        event += 1
    return buffer[:stored_count]


@kernel
def _sample_photon_counts(means: np.ndarray, seed: int, items: np.ndarray, stream: np.ndarray) -> np.ndarray:
    photon_counts = np.empty(len(means), np.int64)
    for point in range(len(means)):
        start_stream(stream, seed, items[point], _PHOTONS_PART)
        photon_counts[point] = sample_poisson(stream, means[point])
    return photon_counts
