"""X-ray events in an array from the fast engine, and the readout that converts them to hits."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.physics.photons import build_photon_tables
from scintloc.physics.spectrum import Spectrum
from scintloc.response.pixel_light import get_primary_light, load_pixel_light
from scintloc.transport.electrons import build_electron_tables
from scintloc.transport.readout import sample_measured_energy
from scintloc.transport.scene import build_scene
from scintloc.transport.xrays.source import EVENT_COLUMNS, Emitter, expose_on_cpu

XrayEvents = dict[str, np.ndarray]  # EVENT_COLUMNS, a row per event and pixel

_MIN_WORLD_HALF_SIZE = 1500.0
_TRACKED_PER_CHUNK = 300_000


def compute_world_half_size(detector: PixelArray, source: np.ndarray) -> float:
    """Half the side of the cube of medium, in mm: 1.5 m, or more to contain the source and the solids."""
    return max(_MIN_WORLD_HALF_SIZE, 1.5 * math.hypot(*source), 1.5 * float(np.abs(detector.geometry.bounds).max()))


class XrayEngine:
    """The transport tables for one array and one spectrum. It is thread-safe."""

    def __init__(self, detector: PixelArray, spectrum: Spectrum, thinning: float = 0.01) -> None:
        self.detector = detector
        self.light = load_pixel_light(detector)
        low, high = detector.geometry.bounds
        sphere = np.array([*(low + high) / 2, np.linalg.norm(high - low) / 2])
        self.emitter = Emitter(spectrum.energies, np.cumsum(spectrum.fractions), sphere, thinning)
        self.scene = build_scene(detector.geometry)
        self.tables = build_photon_tables(detector.geometry.materials)
        self.electrons = build_electron_tables(detector.geometry.materials)

    @cached_property
    def light_per_mev(self) -> float:
        """The readout's energy scale: a pixel's own light, averaged over its crystal."""
        return max(float(get_primary_light(self.light.per_mev).mean()), 1e-30)

    def estimate_tracked_fraction(self, sources: np.ndarray) -> np.ndarray:
        """The approximate fraction of the emitted photons that the engine must track."""
        sphere = self.emitter.sphere
        return sphere[3] ** 2 / np.maximum(
            4 * np.sum((sources - sphere[:3]) ** 2, axis=-1) - 3 * sphere[3] ** 2, sphere[3] ** 2
        )

    def count_chunks(self, source: np.ndarray, emitted: int) -> int:
        """The number of chunks in an exposure. Chunks bound the memory, and each has its own random stream."""
        return 1 + int(emitted * self.estimate_tracked_fraction(source) / _TRACKED_PER_CHUNK)

    def expose_chunk(self, source: np.ndarray, emitted: int, seed: int, item: int, chunk: int) -> XrayEvents:
        chunk_count = self.count_chunks(source, emitted)
        photons = emitted // chunk_count + (chunk < emitted % chunk_count)
        setup = (
            self.scene,
            self.tables,
            self.electrons,
            self.light,
            self.emitter,
            compute_world_half_size(self.detector, source),
        )
        columns = zip(EVENT_COLUMNS, self.track_photons(setup, source, photons, (seed, item, chunk)).T, strict=True)
        return {name: column if name == "deposit" else column.astype(np.int64) for name, column in columns}

    def track_photons(self, setup: tuple, source: np.ndarray, photons: int, key: tuple[int, int, int]) -> np.ndarray:
        """Track `photons` on the CPU and return rows of EVENT_COLUMNS. If the buffer is too small, run again."""
        row_count = 1000 + 2 * int(photons * self.estimate_tracked_fraction(source))
        arguments: tuple = (*setup, source, photons, key)
        while True:
            rows = np.empty((row_count, len(EVENT_COLUMNS)))
            row_count = expose_on_cpu(*arguments, rows)  # type: ignore[call-arg]
            if row_count <= len(rows):
                return rows[:row_count]

    def expose(self, source: np.ndarray, emitted: int, seed: int, item: int) -> Iterator[XrayEvents]:
        """Yield the events of each chunk, after the readout."""
        for chunk in range(self.count_chunks(source, emitted)):
            yield self.read_out(self.expose_chunk(source, emitted, seed, item, chunk), (seed, item, chunk))

    def read_out(self, events: XrayEvents, key: tuple[int, int, int]) -> XrayEvents:
        """Add `energy`, as measured, and `counted`: whether there was light, at an energy that the readout accepts."""
        readout = self.detector.readout
        energy = sample_measured_energy(events["light"], self.light_per_mev, readout.variance_per_energy, key)
        low, high = readout.accepted_range
        return events | {"energy": energy, "counted": (events["light"] > 0) & (energy >= low) & (energy <= high)}
