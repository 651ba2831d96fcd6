"""A calibration run on one plate: reading a measured run, and simulating one with the same tracks."""

import math
from typing import NamedTuple

import numpy as np

from scintloc.detector.plate import PlateDetector
from scintloc.io.columns import read_optional_column
from scintloc.io.coordinates import degrees_to_cartesian
from scintloc.io.events import read_events
from scintloc.io.tables import TableLike, estimate_row_count, get_source_name
from scintloc.response.light_map import PackedLightMaps
from scintloc.runtime.progress import show_progress
from scintloc.simulation.beams import Beam, create_beam
from scintloc.simulation.tracks import TransportResult, create_tracks, transport_tracks

_MAX_READINGS, _EVENT_LIMIT_RANGE = 400_000, (5000, 50_000)
_SEED = 0xCA1_1B2A7E


class Run(NamedTuple):
    """Events on one plate, with NaN for each missing label."""

    readings: np.ndarray
    tags: np.ndarray  # (events, 2): x and y on the plate's mid-plane
    directions: np.ndarray  # (events, 3)
    deposits: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Run:
        return Run(*(field[rows] for field in self))

    def resize(self, count: int) -> Run:
        """The first `count` events, repeated cyclically if there are fewer."""
        return self.take(np.arange(count) % len(self.tags))

    def remove_tags(self) -> Run:
        return self._replace(tags=self.tags * np.nan)


def read_runs(source: TableLike, detector: PlateDetector, seed: int) -> tuple[list[Run], int]:
    """One run per plate, in random order, and the event count of `source`. A large source is sampled uniformly."""
    origin, rng = get_source_name(source), np.random.default_rng(seed)
    limit = np.clip(_MAX_READINGS // max(len(plate.sensors) for plate in detector.plates), *_EVENT_LIMIT_RANGE)
    labels = ["x_mm", "y_mm", "theta_deg", "phi_deg", *(f"{prefix}deposit_mev" for prefix in detector.plate_prefixes)]
    # The columns are a random priority, the labels and the readings.
    reservoir, count = np.empty((0, 1 + len(labels) + detector.channel_count)), 0
    with show_progress("Reading the run", estimate_row_count(source)) as advance:
        for batch in read_events(source, detector):
            truth = [
                read_optional_column(batch.other_columns, f"true_{name}", origin, allow_negative=True)
                for name in labels
            ]
            # Tagged events are much more informative, so they sort first.
            priority = rng.random(len(batch)) + np.isnan(truth[:2]).all(axis=0)
            rows = np.column_stack([priority, *truth, batch.readings])
            rows = np.concatenate([reservoir, rows if len(reservoir) < limit else rows[priority < reservoir[-1, 0]]])
            reservoir, count = rows[np.argsort(rows[:, 0])[:limit]], count + len(batch)
            advance(len(batch))
    _, tags, angles, deposits, readings = np.hsplit(reservoir, [1, 3, 5, 1 + len(labels)])
    directions = degrees_to_cartesian(1.0, *angles.T)
    runs = []
    for z, channels, deposit in zip(detector.plate_z, detector.channel_slices, deposits.T, strict=True):
        shift = z * directions[:, :2] / directions[:, 2:] if z else 0.0
        runs.append(Run(readings[:, channels], tags + shift, directions, deposit))
    return runs, count


class BeamSettings(NamedTuple):
    """The particles of a run, as the options of `simulate` give them. The default is cosmic muons."""

    particle: str | None
    energy: str | None
    beam: str | None
    max_zenith: str | None
    region: str | None

    @property
    def is_default(self) -> bool:
        return self.particle is None and self.beam is None

    def create_beam(self, detector: PlateDetector) -> Beam:
        particle, energy, beam = self.particle, self.energy, self.beam
        if self.is_default:
            particle, beam = "mu-", None if self.max_zenith else "cosmic"
        if energy is None and (particle or "").strip().lower().startswith("mu"):
            energy = "4 GeV"
        return create_beam(detector, beam, particle, energy, self.max_zenith, self.region)


def simulate_transport(
    detector: PlateDetector, maps: PackedLightMaps | None, beam: Beam, count: int, template: Run | None = None
) -> tuple[TransportResult, np.ndarray]:
    """Transport `count` particles of `beam`, and return their tags too. Labels in `template` override the beam's."""
    tracks, tags = beam.generate_tracks(detector, _SEED, 0, count), np.full((count, 2), np.nan)
    if template is not None:
        _, tags, directions, _ = template.resize(count)
        points = tracks.start - tracks.direction * (tracks.start[:, 2:] / tracks.direction[:, 2:])
        points[:, :2] = np.where(np.isnan(tags), points[:, :2], tags)
        directions = np.where(np.isnan(directions).any(axis=1, keepdims=True), tracks.direction, directions)
        tracks = create_tracks(detector, tracks.species, tracks.energy, points, np.ascontiguousarray(directions))
    return transport_tracks(detector, beam.species, tracks, _SEED, 0, maps), tags


def compute_trimmed_mean(values: np.ndarray) -> float:
    """The geometric interquartile mean of the positive values, which is robust to Landau tails and grazing tracks."""
    logs = np.sort(np.log(values[values > 0]))
    return math.exp(logs[len(logs) // 4 : len(logs) - len(logs) // 4].mean()) if len(logs) else math.nan
