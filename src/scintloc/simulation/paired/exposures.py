"""The same exposures of an array in both engines."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.response.xray_events import XrayEvents
from scintloc.runtime.errors import InputError
from scintloc.simulation.exposures import ExposureJob
from scintloc.simulation.geant4.array_engine import ArrayEngine
from scintloc.simulation.paired.runs import (
    REPLICAS,
    Batch,
    Budget,
    Pair,
    PairedResult,
    PairedSums,
    collect_deposits,
    collect_light,
    concatenate_batches,
    select_deposits,
)

_PILOT_PHOTONS = (10**5, 10**6)
_HITS_PER_EXPOSURE = 200
_TRACED_HITS_PER_EXPOSURE = 25
_TRACED_PHOTONS_PER_HIT = 100


def run_paired_exposures(job: ExposureJob, reference: PixelArray, budget: Budget) -> PairedResult:
    """Cycle through the job's positions, one exposure per batch. Geant4 builds `reference`, and emits into 4π."""
    fast, position_count, pixel_count = job.engine, job.item_count, job.detector.channel_count
    deposit_engine = ArrayEngine(replace(job, detector=reference), light="off")
    light_fraction = min(1.0, _TRACED_PHOTONS_PER_HIT / deposit_engine.job.photons_per_xray)
    light_engine = replace(deposit_engine, light="trace", light_fraction=light_fraction)
    deposit_engine.prepare()
    # Counts are stored for every pixel of every exposure, so a large array uses fewer, longer exposures.
    hits_per_exposure = max(_HITS_PER_EXPOSURE, pixel_count // 8)
    emitted_per_hit = [_estimate_emitted_per_hit(job, item) for item in range(position_count)]

    def expose_fast(index: int, emitted: int, replica: int) -> XrayEvents:
        source = job.sources[index % position_count]
        return concatenate_batches(list(fast.expose(source, emitted, job.seed, index * 2 * REPLICAS + replica)))

    def count_hits(events: XrayEvents, key: tuple[int, int, int]) -> np.ndarray:
        """In both engines, each deposit produces the pixel's mean light, to which the readout is then applied."""
        light = np.random.default_rng(key).poisson(events["deposit"] * fast.light_per_mev)
        return np.bincount(events["pixel"][fast.read_out({"light": light}, key)["counted"]], minlength=pixel_count)

    def run_deposit_batch(index: int) -> Batch:
        emitted = round(hits_per_exposure * emitted_per_hit[index % position_count])
        runs = [expose_fast(index, emitted, replica) for replica in range(REPLICAS)]
        runs.append(deposit_engine.expose(index % position_count, emitted, deposit_engine.derive_seed(index)))
        counts = np.array([count_hits(events, (job.seed, index, run)) for run, events in enumerate(runs)])
        deposits = Pair(np.concatenate([events["deposit"] for events in runs[:-1]]), runs[-1]["deposit"])
        return select_deposits(deposits) | {
            "emitted": [emitted],
            "hits": np.array([[counts[:-1].mean(axis=0), counts[-1], counts[0]]], np.float32),
            "deposit": [[deposits.fast.sum() / REPLICAS, deposits.geant4.sum()]],
        }

    def run_light_batch(index: int) -> Batch:
        emitted = round(_TRACED_HITS_PER_EXPOSURE * emitted_per_hit[index % position_count])
        fast_events = expose_fast(index, emitted * REPLICAS, REPLICAS)
        geant4_events = light_engine.expose(index % position_count, emitted, light_engine.derive_seed(index, 1))
        return {
            "deposit": [[fast_events["deposit"].sum(), geant4_events["deposit"].sum()]],
            "light": [[fast_events["light"].sum(), geant4_events["light"].sum() / light_fraction]],
            "hits": [np.count_nonzero(geant4_events["deposit"])],
        }

    deposit_run = collect_deposits(run_deposit_batch, hits_per_exposure, budget)
    light_run = collect_light(run_light_batch, _TRACED_HITS_PER_EXPOSURE, budget)
    emitted = deposit_run["emitted"]
    mean_hits, geant4_hits, first_replica_hits = deposit_run["hits"].transpose(1, 0, 2).astype(float)
    groups = np.arange(len(emitted)) % position_count
    truth = job.positions.iloc[groups].add_prefix("true_").drop(columns="true_emitted").reset_index(drop=True)
    counts = (pd.DataFrame(hits).add_prefix("hits_") for hits in (first_replica_hits, geant4_hits))
    return PairedResult(
        job,
        PairedSums(mean_hits.sum(axis=1), geant4_hits.sum(axis=1), emitted),
        deposit_run,
        light_run,
        pattern=Pair(mean_hits, geant4_hits),
        groups=groups,
        tables=Pair(*map(truth.assign(emitted=emitted).join, counts)),
        event_name="hits",
        event_count=int(geant4_hits.sum()),
        traced_count=int(light_run["hits"].sum()),
        light_fraction=light_fraction,
    )


def _estimate_emitted_per_hit(job: ExposureJob, item: int) -> float:
    for emitted in _PILOT_PHOTONS:
        chunks = job.engine.expose(job.sources[item], emitted, job.seed ^ 1, item)
        if (hits := sum(np.count_nonzero(chunk["deposit"][chunk["counted"]]) for chunk in chunks)) >= 100:
            return emitted / hits
    raise InputError(
        f"from position {item + 1}, {emitted:,} photons give {hits} hits: too few for a comparison with Geant4. "
        "Give --positions closer to the detector, or a line that reaches it and passes its readout"
    )
