"""Exposures of an array, in Geant4."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.solids import Geometry
from scintloc.response.xray_events import XrayEvents, compute_world_half_size
from scintloc.simulation.engine import Shard
from scintloc.simulation.exposures import ExposureJob
from scintloc.simulation.geant4.engine import SHARD_SECONDS, Geant4Engine, check_shard_count
from scintloc.simulation.geant4.messages import DEPOSIT, LIGHT, ExposureRequest, WorkerSetup

_RUN_SECONDS = 0.02
_PRIMARY_SECONDS = 1.2e-5
_HIT_SECONDS = 1e-4
_PHOTON_SECONDS = 5e-6


def compute_bounding_cones(geometry: Geometry, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each source, the axis and half angle of a cone that contains every solid: 4π for a near source."""
    low, high = geometry.bounds
    axes = _normalise_vectors((low + high) / 2 - sources)
    corners = np.array(list(product(*zip(low, high, strict=True))))
    cosines = np.einsum("sck,sk->sc", _normalise_vectors(corners - sources[:, None]), axes).min(axis=1)
    is_narrow = cosines > 0
    half_angles = np.arccos(np.where(is_narrow, np.minimum(cosines, 1), -1))
    return np.where(is_narrow[:, None], axes, [0.0, 0.0, 1.0]), half_angles


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


@dataclass(frozen=True, eq=False)
class ArrayEngine(Geant4Engine):
    job: ExposureJob
    cone: bool = False
    light: str = "trace"

    @property
    def setup(self) -> WorkerSetup:
        return WorkerSetup(self.job.detector, self.light == "trace", light_fraction=self.light_fraction)

    def get_options(self) -> dict[str, Any]:
        return {"cone": self.cone, "light": self.light}

    @cached_property
    def _cones(self) -> tuple[np.ndarray, np.ndarray]:
        return compute_bounding_cones(self.job.detector.geometry, self.job.sources)

    def estimate_seconds(self) -> np.ndarray:
        """The approximate cost of each exposure."""
        job = self.job
        aimed = job.emitted * np.sin(self._cones[1] / 2) ** 2
        per_aimed = (_HIT_SECONDS + (self.light == "trace") * job.photons_per_xray * _PHOTON_SECONDS) / 2
        return _RUN_SECONDS + (aimed if self.cone else job.emitted) * _PRIMARY_SECONDS + aimed * per_aimed

    def plan_shards(self) -> list[Shard]:
        """Short exposures are grouped into one shard, and a long one is split into parts."""
        loads = self.estimate_seconds() / SHARD_SECONDS
        check_shard_count(loads.sum())
        shards, start = [], 0
        while start < len(loads):
            stop, load = start + 1, loads[start]
            while stop < len(loads) and (load := load + loads[stop]) <= 1:
                stop += 1
            part_count, emitted = math.ceil(loads[start]), self.job.count_primaries(start, stop)
            for part in range(part_count):
                primaries = emitted // part_count + (part < emitted % part_count)
                shards.append(Shard(start, stop, primaries, self.derive_seed(start, part), part, part_count))
            start = stop
        return shards

    def run_shard(self, shard: Shard) -> pd.DataFrame:
        emitted = [shard.primaries] if shard.part_count > 1 else self.job.emitted[shard.start : shard.stop]
        exposures = (
            pd.DataFrame({"item": item, **self.expose(item, photons, self.derive_seed(item, shard.part))})
            for item, photons in enumerate(emitted, shard.start)
        )
        return pd.concat(exposures, ignore_index=True)

    def expose(self, item: int, emitted: int, seed: int) -> XrayEvents:
        """A row per event and pixel, for photons emitted from one of the job's positions."""
        job, source = self.job, self.job.sources[item]
        generator = np.random.default_rng(seed)
        axis, half_angle = self._cones[0][item], float(self._cones[1][item]) if self.cone else math.pi
        aimed = generator.binomial(emitted, math.sin(half_angle / 2) ** 2)
        energies = generator.choice(job.spectrum.energies, aimed, p=job.spectrum.fractions)
        half_size = compute_world_half_size(job.detector, source)
        request = ExposureRequest(seed, half_size, tuple(source), tuple(axis), half_angle, energies)

        event, score, pixel, value = self.send_request(request).scores.T
        pixel_count = job.detector.channel_count
        pairs, pair = np.unique((event * pixel_count + pixel).astype(np.int64), return_inverse=True)
        deposit, light = (np.bincount(pair, value * (score == kind), len(pairs)) for kind in (DEPOSIT, LIGHT))
        if self.light == "off":
            light = generator.poisson(deposit * job.engine.light_per_mev)
        indices = {"event": pairs // pixel_count, "pixel": pairs % pixel_count}
        return indices | {"deposit": deposit.astype(float), "light": light.astype(np.int64)}

    def assemble_rows(self, shard: Shard, results: list[pd.DataFrame]) -> pd.DataFrame:
        job = self.job
        rows = pd.concat(part.assign(event=part["event"] + (index << 32)) for index, part in enumerate(results))
        columns = {name: column.to_numpy() for name, column in rows.items()}
        items = columns.pop("item")
        exposures = (
            [job.engine.read_out({name: values[items == i] for name, values in columns.items()}, (job.seed, i, 0))]
            for i in range(shard.start, shard.stop)
        )
        return job.build_table(shard.start, shard.stop, exposures)
