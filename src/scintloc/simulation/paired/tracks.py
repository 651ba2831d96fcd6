"""The same tracks through a plate or a stack in both engines."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.simulation.geant4.plate_engine import PlateEngine
from scintloc.simulation.paired.runs import (
    MAX_TABLE_ROWS,
    MIN_DEPOSIT,
    REPLICAS,
    Batch,
    Budget,
    Pair,
    PairedResult,
    PairedSums,
    collect_deposits,
    collect_light,
    select_deposits,
)
from scintloc.simulation.particles import ParticleJob
from scintloc.simulation.tracks import Tracks, TransportResult, get_light_yields, transport_tracks

_TRACED_PHOTONS_PER_PLATE = 400
_TRACKS_PER_BATCH = 400
_TRACED_TRACKS_PER_BATCH = 20
_POSITION_BINS = 3  # along x and along y: the groups of tracks whose light patterns are compared


def run_paired_tracks(job: ParticleJob, reference: PlateDetector, budget: Budget) -> PairedResult:
    """`job` uses mapped light, as do Geant4's steps in the deposit run. Geant4 builds `reference`."""
    detector, plates = job.detector, job.detector.plates

    def transport_fast(start: int, stop: int) -> tuple[Tracks, TransportResult]:
        """The arrays of the result have a first axis of replicas."""
        tracks, seeds = job.generate_tracks(start, stop), (job.seed ^ (1 + replica) for replica in range(REPLICAS))
        replicas = (transport_tracks(detector, job.beam.species, tracks, seed, start, job.maps) for seed in seeds)
        return tracks, TransportResult(*map(np.array, zip(*replicas, strict=True)))

    photons_per_track = transport_fast(0, _TRACKS_PER_BATCH)[1].visible[0].mean(axis=0) @ get_light_yields(reference)
    light_fraction = min(1.0, _TRACED_PHOTONS_PER_PLATE * len(plates) / max(float(photons_per_track), 1.0))
    deposit_engine = PlateEngine(replace(job, detector=reference))
    light_engine = PlateEngine(replace(job, detector=reference, light="trace"), light_fraction=light_fraction)
    deposit_engine.prepare()
    batch_size = max(_TRACED_TRACKS_PER_BATCH, int(_TRACKS_PER_BATCH / (1 + job.beam.mean_squared_charge / 4)))
    tables: dict[int, list[pd.DataFrame]] = {}

    def sum_channels(fast: np.ndarray, geant4: np.ndarray) -> np.ndarray:
        return np.column_stack([fast.mean(axis=0).sum(axis=1), geant4.sum(axis=1)])

    def run_deposit_batch(index: int) -> Batch:
        start, stop = index * batch_size, (index + 1) * batch_size
        tracks, fast = transport_fast(start, stop)
        geant4 = deposit_engine.transport_tracks(
            deposit_engine.job.generate_tracks(start, stop), deposit_engine.derive_seed(index)
        )
        if start < MAX_TABLE_ROWS:
            first_replica = TransportResult(*(values[0] for values in fast))
            tables[index] = [job.build_table(start, tracks, result) for result in (first_replica, geant4)]
        return select_deposits(Pair(fast.deposit, geant4.deposit)) | {
            "hits": sum_channels(fast.deposit > MIN_DEPOSIT, geant4.deposit > MIN_DEPOSIT),
            "deposit": sum_channels(fast.deposit, geant4.deposit),
            "light": sum_channels(fast.photons, geant4.photons),
        }

    def run_light_batch(index: int) -> Batch:
        start, stop = index * _TRACED_TRACKS_PER_BATCH, (index + 1) * _TRACED_TRACKS_PER_BATCH
        tracks, fast = transport_fast(start, stop)
        geant4 = light_engine.transport_tracks(
            light_engine.job.generate_tracks(start, stop), light_engine.derive_seed(index, 1)
        )
        # Scaling each plate's light to Geant4's deposit there removes the Landau fluctuations from the pattern.
        deposit, geant4_photons = fast.deposit.mean(axis=0), geant4.photons / light_fraction
        scale = np.divide(geant4.deposit, deposit, out=np.zeros_like(deposit), where=deposit > 0)
        expected = fast.photons.mean(axis=0) * scale.repeat([len(plate.sensors) for plate in plates], axis=1)
        return {
            "deposit": sum_channels(fast.deposit, geant4.deposit),
            "light": sum_channels(fast.photons, geant4_photons),
            "fast": expected,
            "geant4": geant4_photons,
            "entry": tracks.start[:, :2],
        }

    deposit_run = collect_deposits(run_deposit_batch, batch_size, budget)
    light_run = collect_light(run_light_batch, _TRACED_TRACKS_PER_BATCH, budget)
    fast_hits, geant4_hits = deposit_run["hits"].T
    column, row = (np.argsort(np.argsort(values)) * _POSITION_BINS // len(values) for values in light_run["entry"].T)
    return PairedResult(
        job,
        PairedSums(fast_hits, geant4_hits, np.ones(len(fast_hits))),
        deposit_run,
        light_run,
        pattern=Pair(light_run["fast"], light_run["geant4"]),
        groups=row * _POSITION_BINS + column,
        tables=Pair(*(pd.concat([tables[i][side] for i in sorted(tables)], ignore_index=True) for side in (0, 1))),
        event_name="particles",
        event_count=len(fast_hits),
        traced_count=len(row),
        light_fraction=light_fraction,
        has_quenching=any(plate.scintillator.birks for plate in plates + reference.plates),
    )
