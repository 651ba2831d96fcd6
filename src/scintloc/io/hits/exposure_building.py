"""Counting hits into an array's exposures, by time slice and energy window."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.io.columns import compute_batch_size
from scintloc.io.hits.channel_map import UNMAPPED
from scintloc.io.hits.run import HitRun
from scintloc.io.hits.sorting import merge_sorted
from scintloc.physics.units import KEV
from scintloc.runtime.errors import InputError

MAX_EMPTY_CELLS = 10**9  # in the slices between two consecutive hits


def build_exposures(detector: PixelArray, run: HitRun) -> Iterator[pd.DataFrame]:
    """Return the run as one exposure, or one per time slice, or for a growing file one per block that is read."""
    _check_energy_cut(detector, run)
    streams = [_weight_hits(stream, detector, run) for stream in run.read_streams()]
    if run.settings.time_slice is None or run.is_growing:
        return _sum_blocks(chain(*streams), detector.channel_count, run.is_growing)
    if "time" not in run.fields:
        raise InputError(f"{run.origin} needs a time with its unit, like time_s, to be cut into slices")
    slice_ns = round(run.settings.time_slice * 1e9)
    return _sum_slices(merge_sorted(streams, "time", run.origin), detector.channel_count, slice_ns, run.origin)


def _check_energy_cut(detector: PixelArray, run: HitRun) -> None:
    """The response counts the hits inside the readout's energy window, so the same cut must apply to the list."""
    has_scale = ~np.isnan(run.channel_map.energies_per_count)
    if has_scale.any() and not has_scale.all():
        raise InputError(f"the channel map has no energy_per_count for pixel {has_scale.argmin()}, but has for others")
    if "counts" in run.fields:
        return
    has_amplitudes, amplitude_window = "amplitude" in run.fields, run.settings.amplitude_window
    if amplitude_window and not has_amplitudes:
        raise InputError(f"{run.origin} has no amplitudes for amplitude_window to select")
    can_cut = "energy_kev" in run.fields or has_scale.all() or amplitude_window
    if detector.readout.energy_window and has_amplitudes and not can_cut:
        raise InputError(
            f"{detector.name} has an energy_window, but {run.origin} holds raw amplitudes. "
            "Set energy_per_count in the channel map, or acquisition.amplitude_window"
        )


def _weight_hits(stream: Iterator[pd.DataFrame], detector: PixelArray, run: HitRun) -> Iterator[pd.DataFrame]:
    """Yield each hit's `pixel` and `weight`, and the `time` and `end` of its interval. A rejected hit has weight 0."""
    low, high = detector.readout.accepted_range
    channel_map, pixel_count = run.channel_map, detector.channel_count
    period = 0
    for hits in stream:
        targets = hits["target"].to_numpy()
        pixels, is_accepted = np.maximum(targets, 0), targets != UNMAPPED
        if "amplitude" in hits and run.settings.amplitude_window:
            is_accepted &= hits["amplitude"].between(*run.settings.amplitude_window).to_numpy()
        if "energy_kev" in hits:
            is_accepted &= hits["energy_kev"].between(low / KEV, high / KEV).to_numpy()
        elif "amplitude" in hits and not np.isnan(channel_map.energies_per_count[0]):
            signals = hits["amplitude"].to_numpy() - channel_map.pedestals[pixels]
            energies = signals * channel_map.energies_per_count[pixels]
            is_accepted &= (energies >= low) & (energies <= high)
        # A board may read every channel at each trigger. Counted as hits, the pedestals would look like a flood field.
        is_testable = pixel_count >= 4 and {"trigger", "amplitude"} <= run.fields and len(hits) >= 3 * pixel_count
        if is_testable and is_accepted.sum() > 0.9 * pixel_count * hits["trigger"].nunique():
            raise InputError(
                f"{run.origin} reads nearly every pixel at every trigger, so most readings are pedestals. Set "
                "acquisition.amplitude_window, or energy_per_count in the channel map and readout.threshold"
            )
        columns = {"pixel": pixels, "weight": is_accepted * (hits["counts"].to_numpy() if "counts" in hits else 1)}
        if "time" in hits:
            times = hits["time"].to_numpy()
            # A counter is read at the end of its period.
            if "counts" in hits and not period and len(steps := np.diff(np.unique(times))):
                period = int(np.median(steps))
            columns |= {"time": times - period, "end": times}
        yield pd.DataFrame(columns, copy=False)


def _build_table(counts: np.ndarray, starts: np.ndarray | None, stops: np.ndarray | None) -> pd.DataFrame:
    table = pd.DataFrame(counts.astype(np.int64)).add_prefix("hits_")
    if starts is None or stops is None:
        return table
    times = {"time_s": starts / 1e9, "live_time_s": np.where(stops > starts, (stops - starts) / 1e9, np.nan)}
    return pd.concat([pd.DataFrame(times), table], axis=1)


def _sum_blocks(blocks: Iterator[pd.DataFrame], pixel_count: int, is_growing: bool) -> Iterator[pd.DataFrame]:
    counts = np.zeros((1, pixel_count))
    start = stop = None
    for hits in blocks:
        counts += np.bincount(hits["pixel"], hits["weight"], pixel_count)
        if "time" in hits:
            first, last = hits["time"].to_numpy().min(keepdims=True), hits["end"].to_numpy().max(keepdims=True)
            start = first if start is None else start if is_growing else np.minimum(start, first)
            stop = last if stop is None else np.maximum(stop, last)
        # Hits that add no time are carried into the next block, so that every row has a live time.
        if is_growing and (start is None or stop > start):
            yield _build_table(counts, start, stop)
            counts, start = np.zeros_like(counts), stop
    if not is_growing or counts.any():
        yield _build_table(counts, start, stop)


def _sum_slices(blocks: Iterator[pd.DataFrame], pixel_count: int, slice_ns: int, origin: str) -> Iterator[pd.DataFrame]:
    """Slices start at the first hit. The last one ends at the last hit, so its live time is shorter."""
    step = compute_batch_size(pixel_count)
    start, open_slice, open_counts = None, 0, np.zeros(pixel_count)
    for hits in blocks:
        start = hits["time"].iat[0] if start is None else start
        slices, end = (hits["time"].to_numpy() - start) // slice_ns, hits["end"].iat[-1]
        if (gap := int(np.diff(slices, prepend=open_slice).max())) * max(pixel_count, 100) > MAX_EMPTY_CELLS:
            raise InputError(f"{origin} has {gap:,} consecutive empty slices: a time is wrong, or time_slice too short")
        cells, weights, low = slices * pixel_count + hits["pixel"].to_numpy(), hits["weight"].to_numpy(), 0
        while low < len(slices):
            last_slice = min(open_slice + step, slices[-1])
            high = int(np.searchsorted(slices, last_slice, side="right"))
            cell_count = (last_slice - open_slice + 1) * pixel_count
            counts = np.bincount(cells[low:high] - open_slice * pixel_count, weights[low:high], cell_count)
            counts = counts.reshape(-1, pixel_count).astype(float)
            counts[0] += open_counts
            starts = start + np.arange(open_slice, last_slice) * slice_ns
            yield _build_table(counts[:-1], starts, starts + slice_ns)
            open_slice, open_counts, low = last_slice, counts[-1], high
    if start is not None:
        yield _build_table(open_counts[None], np.array([start + open_slice * slice_ns]), np.array([end]))
