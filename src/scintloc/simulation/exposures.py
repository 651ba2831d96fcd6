"""Exposures of an array to a point source, one per position."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.io.coordinates import degrees_to_cartesian
from scintloc.io.exposures import SPHERICAL_COLUMNS, read_positions
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.tables import TableLike
from scintloc.physics.spectrum import Spectrum
from scintloc.physics.units import KEV
from scintloc.response.xray_events import XrayEngine, XrayEvents
from scintloc.runtime.errors import InputError
from scintloc.simulation.job import Job

MAX_DISTANCE = 1e5
MAX_TRACKED_PHOTONS = 1e12  # in one run, which is days of CPU time
_TRACKED_PER_BATCH = 1e6
_CHUNKS_PER_PART = 8
_MAX_PARTS = 2000  # of one exposure
_CELLS_PER_BATCH = 1_000_000
_TRACKED_PER_GPU_THREAD = 4
_CPU_CHUNKS_PER_GPU_LAUNCH = 4


class _GpuXrayEngine(XrayEngine):
    def count_chunks(self, source: np.ndarray, emitted: int) -> int:
        return super().count_chunks(source, emitted // _CPU_CHUNKS_PER_GPU_LAUNCH)

    def track_photons(self, setup: tuple, source: np.ndarray, photons: int, key: tuple[int, int, int]) -> np.ndarray:
        from scintloc.transport.xrays.cuda import expose_on_gpu

        thread_count = 1 + int(photons * self.estimate_tracked_fraction(source) / _TRACKED_PER_GPU_THREAD)
        return expose_on_gpu(setup, source, photons, key, thread_count)


@dataclass(frozen=True, eq=False)
class ExposureJob(Job):
    detector: PixelArray
    positions: pd.DataFrame
    spectrum: Spectrum
    per_event: bool = False
    engine_class: type[XrayEngine] = XrayEngine

    @cached_property
    def sources(self) -> np.ndarray:
        return degrees_to_cartesian(*self.positions[list(SPHERICAL_COLUMNS)].to_numpy(float).T)

    @cached_property
    def emitted(self) -> np.ndarray:
        return self.positions["emitted"].to_numpy(np.int64)

    @cached_property
    def engine(self) -> XrayEngine:
        return self.engine_class(self.detector, self.spectrum)

    @cached_property
    def tracked_photons(self) -> np.ndarray:
        """The approximate number of each exposure's photons that the fast engine tracks."""
        return self.emitted * self.engine.estimate_tracked_fraction(self.sources)

    @property
    def photons_per_xray(self) -> float:
        """The mean number of optical photons from an X-ray that is fully absorbed."""
        return (self.spectrum.energies @ self.spectrum.fractions) * (self.detector.scintillator.light_yield or 0)

    @property
    def item_count(self) -> int:
        return len(self.positions)

    @property
    def batch_size(self) -> int:
        time_limit = _TRACKED_PER_BATCH / (self.tracked_photons.clip(max=_TRACKED_PER_BATCH).mean() + 500)
        return max(1, int(min(time_limit, _CELLS_PER_BATCH / self.detector.channel_count)))

    def get_settings(self) -> dict[str, Any]:
        return {"positions": self.positions.to_dict("list"), **self.spectrum.to_options(), "per_event": self.per_event}

    def prepare(self) -> None:
        if (total := self.tracked_photons.sum()) > MAX_TRACKED_PHOTONS:
            raise InputError(f"this would track {total:.1e} photons, above the limit of {MAX_TRACKED_PHOTONS:.0e}")

    def count_primaries(self, start: int, stop: int) -> int:
        return int(self.emitted[start:stop].sum())

    def move_to_gpu(self) -> Job:
        return replace(self, engine_class=_GpuXrayEngine)

    def simulate_items(self, start: int, stop: int) -> pd.DataFrame:
        exposures = (
            self.engine.expose(self.sources[i], int(self.emitted[i]), self.seed, i) for i in range(start, stop)
        )
        return self.build_table(start, stop, exposures)

    def split_long_items(self) -> dict[int, list[int]]:
        self.prepare()
        parts = {}
        for item in np.flatnonzero(self.tracked_photons > _TRACKED_PER_BATCH).tolist():
            edges = self._get_part_edges(item)
            quotient, remainder = divmod(int(self.emitted[item]), edges[-1])
            parts[item] = np.diff([edge * quotient + min(edge, remainder) for edge in edges]).tolist()
        return parts

    def _get_part_edges(self, item: int) -> list[int]:
        """A part is a range of the engine's chunks, each of which has its own random stream."""
        chunk_count = self.engine.count_chunks(self.sources[item], int(self.emitted[item]))
        return [*range(0, chunk_count, max(_CHUNKS_PER_PART, -(-chunk_count // _MAX_PARTS))), chunk_count]

    def run_part(self, item: int, part: int) -> pd.DataFrame:
        engine, source, emitted = self.engine, self.sources[item], int(self.emitted[item])
        keys = ((self.seed, item, chunk) for chunk in range(*self._get_part_edges(item)[part : part + 2]))
        chunks = (engine.read_out(engine.expose_chunk(source, emitted, *key), key) for key in keys)
        return self.build_table(item, item + 1, [chunks])

    def join_parts(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        if self.per_event:
            return _concatenate_hits(parts).reset_index(drop=True)
        label_count = self.positions.shape[1]
        sums = sum(part.iloc[:, label_count:].to_numpy() for part in parts)
        return parts[0].iloc[:, :label_count].join(pd.DataFrame(sums, parts[0].index, parts[0].columns[label_count:]))

    def build_table(self, start: int, stop: int, exposures: Iterable[Iterable[XrayEvents]]) -> pd.DataFrame:
        """The output for items `start` to `stop`. Each of `exposures` is a sequence of chunks, after the readout."""
        labels = self.positions.iloc[start:stop].rename(columns={name: f"true_{name}" for name in SPHERICAL_COLUMNS})
        labels = labels.set_axis(pd.RangeIndex(start, stop))
        if self.per_event:
            frames = (
                _concatenate_hits([_list_hits(item, chunk) for chunk in chunks])
                for item, chunks in enumerate(exposures, start)
            )
            return pd.concat(frames).join(labels, on="exposure").reset_index(drop=True)
        pixel_count = self.detector.channel_count
        sums = np.zeros((stop - start, 2, pixel_count), np.int64)
        for (hits, light), chunks in zip(sums, exposures, strict=True):
            for chunk in chunks:
                pixel = chunk["pixel"][chunk["counted"]]
                hits += np.bincount(pixel, minlength=pixel_count)
                light += np.bincount(pixel, chunk["light"][chunk["counted"]], pixel_count).astype(np.int64)
        names = [f"{quantity}_{pixel}" for quantity in ("hits", "light") for pixel in range(pixel_count)]
        return pd.concat([labels, pd.DataFrame(sums.reshape(stop - start, -1), labels.index, names)], axis=1)


def _list_hits(item: int, events: XrayEvents) -> pd.DataFrame:
    """A row per counted hit. The hits of one X-ray have the same `event`, which counts from 0."""
    hits = {name: values[events["counted"]] for name, values in events.items()}
    columns = {
        "exposure": item,
        "event": np.unique(hits["event"], return_inverse=True)[1],
        "pixel": hits["pixel"],
        "light": hits["light"],
        "energy_kev": hits["energy"] / KEV,
        "true_deposit_kev": hits["deposit"] / KEV,
    }
    return pd.DataFrame(columns)


def _concatenate_hits(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join consecutive parts of one exposure, and number their events consecutively."""
    if len(frames) == 1:
        return frames[0]
    offsets = np.cumsum([0, *(frame["event"].nunique() for frame in frames[:-1])])
    return pd.concat(frame.assign(event=frame["event"] + offset) for frame, offset in zip(frames, offsets, strict=True))


def create_exposure_job(
    detector: PixelArray,
    positions: TableLike,
    *,
    line: Any = None,
    nuclide: str | None = None,
    per_event: bool = False,
    seed: int,
) -> ExposureJob:
    """Validate the source's positions and spectrum, and create the job. The parameters are those of `simulate`."""
    job = ExposureJob(detector, seed, read_positions(positions), resolve_spectrum(detector, line, nuclide), per_event)
    if (distance := job.positions["r_mm"].max()) > MAX_DISTANCE:
        raise InputError(f"a source at {distance:g} mm exceeds the limit of {MAX_DISTANCE / 1000:g} m")
    low, high = detector.geometry.bounds
    for item in np.flatnonzero(np.all((job.sources >= low - 1) & (job.sources <= high + 1), axis=1)):
        if solid := detector.geometry.find_solid(job.sources[item]):
            raise InputError(f"position {item + 1} puts the source inside {solid.name}")
    return job
