"""Charged particles through a plate or a stack, in Geant4."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.response.light_map import light_map
from scintloc.simulation.engine import Shard
from scintloc.simulation.geant4.engine import SHARD_SECONDS, Geant4Engine, check_shard_count
from scintloc.simulation.geant4.messages import DEPOSIT, LIGHT, PATH, BeamRequest, WorkerSetup
from scintloc.simulation.particles import ParticleJob
from scintloc.simulation.tracks import Tracks, TransportResult

_CROSSING_SECONDS = 2e-4
_PHOTON_SECONDS = 2e-5
_MIN_STOPPING_POWER = 0.2  # MeV/mm per g/cm³, for unit charge
_LIGHT_SPACING = 1.0  # mm between the points along a step at which the map is read


@dataclass(frozen=True, eq=False)
class PlateEngine(Geant4Engine):
    job: ParticleJob

    @property
    def setup(self) -> WorkerSetup:
        job = self.job
        return WorkerSetup(
            job.detector, job.light == "trace", job.beam.species, job.light == "map", self.light_fraction
        )

    def prepare(self) -> None:
        super().prepare()
        if self.job.light == "map":
            for plate in self.job.detector.plates:
                light_map(plate)

    def plan_shards(self) -> list[Shard]:
        job, squared_charge = self.job, self.job.beam.mean_squared_charge
        seconds = len(job.detector.plates) * _CROSSING_SECONDS * (1 + squared_charge / 4)
        if job.light == "trace":
            plate_yields = (
                p.thickness * p.scintillator.density * (p.scintillator.light_yield or 0) for p in job.detector.plates
            )
            seconds += sum(plate_yields) * _MIN_STOPPING_POWER * squared_charge * _PHOTON_SECONDS
        size = max(1, int(SHARD_SECONDS / seconds))
        check_shard_count(job.events / size)
        ranges = ((start, min(start + size, job.events)) for start in range(0, job.events, size))
        return [Shard(start, stop, stop - start, self.derive_seed(start)) for start, stop in ranges]

    def run_shard(self, shard: Shard) -> pd.DataFrame:
        tracks = self.job.generate_tracks(shard.start, shard.stop)
        return self.job.build_table(shard.start, tracks, self.transport_tracks(tracks, shard.seed))

    def transport_tracks(self, tracks: Tracks, seed: int) -> TransportResult:
        """The result of `tracks.transport_tracks`, from Geant4. It does not score `visible`, which is NaN."""
        detector, event_count = self.job.detector, len(tracks.energy)
        reply = self.send_request(BeamRequest(seed, float(np.abs(tracks.start).max()) + 1, *tracks))
        totals = np.zeros((3, event_count, detector.channel_count))
        event, score, channel = reply.scores[:, :3].astype(int).T
        totals[score, event, channel] = reply.scores[:, 3]
        deposit, path = totals[[DEPOSIT, PATH], :, : len(detector.plates)]
        is_mapped = self.job.light == "map"
        photons = _compute_mapped_light(detector, reply.steps, event_count) if is_mapped else totals[LIGHT]
        return TransportResult(deposit, path, np.full_like(deposit, np.nan), photons)


def _compute_mapped_light(detector: PlateDetector, steps: np.ndarray, event_count: int) -> np.ndarray:
    """The photons (events, channels) that Geant4's steps are expected to send into each sensor."""
    photons = np.zeros((event_count, detector.channel_count))
    plates = zip(detector.plates, detector.plate_z, detector.channel_slices, strict=True)
    for index, (plate, z, channels) in enumerate(plates):
        plate_steps = steps[steps[:, 1] == index]
        event, _, deposit, length = plate_steps[:, :4].T
        start, end = plate_steps[:, 4:7], plate_steps[:, 7:]
        # Birks' law, step by step, as Geant4 applies it.
        visible = deposit / (1 + plate.scintillator.birks * deposit / np.where(length > 0, length, np.inf))
        counts = 1 + (length / _LIGHT_SPACING).astype(int)
        step = np.repeat(np.arange(len(plate_steps)), counts)
        fraction = (np.arange(len(step)) - (np.cumsum(counts) - counts)[step] + 0.5) / counts[step]
        probabilities = light_map(plate).at(start[step] + fraction[:, None] * (end - start)[step] - [0, 0, z])
        emitted = (visible / counts)[step] * plate.scintillator.light_yield
        np.add.at(photons[:, channels], event[step].astype(int), emitted[:, None] * probabilities)
    return photons
