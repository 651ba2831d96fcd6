"""Grouping hits into a plate's events, by trigger number or by a coincidence window."""

import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.io.columns import compute_batch_size
from scintloc.io.hits.channel_map import UNMAPPED
from scintloc.io.hits.lists import SATURATION_FLAGS
from scintloc.io.hits.run import HitRun
from scintloc.io.hits.sorting import merge_sorted
from scintloc.runtime.errors import InputError

DEFAULT_WINDOW = 100e-9
_MAX_TRIGGER_SPAN_NS = 10**6


def build_events(detector: PlateDetector, run: HitRun) -> Iterator[pd.DataFrame]:
    """Yield a row for each event with a hit on a sensor. A sensor with no hit reads 0."""
    window = run.settings.window
    by_trigger = "trigger" in run.fields and window is None
    if "amplitude" not in run.fields:
        raise InputError(f"{run.origin} has no amplitudes, which a plate's events need: name that column amplitude")
    if not by_trigger and "time" not in run.fields:
        raise InputError(f"{run.origin} needs a column trigger, or a time with its unit like time_ns, to make events")
    key = "trigger" if by_trigger else "time"
    window_ns = 0 if by_trigger else round((DEFAULT_WINDOW if window is None else window) * 1e9)
    streams = [(hits[hits["target"] != UNMAPPED] for hits in stream) for stream in run.read_streams()]
    step = compute_batch_size(detector.channel_count)
    warning_counts: Counter[str] = Counter()
    last_event = None  # it may continue in the next block
    for block in merge_sorted(streams, key, run.origin):
        hits = block if last_event is None else pd.concat([last_event, block])
        starts = find_event_starts(hits[key].to_numpy(), window_ns)
        last_event = hits.iloc[starts[-1] :]
        for index in range(0, len(starts) - 1, step):
            edges = starts[index : index + step + 1]
            yield _build_batch(
                hits.iloc[edges[0] : edges[-1]], edges[:-1] - edges[0], detector, run, by_trigger, warning_counts
            )
    if last_event is not None:
        yield _build_batch(last_event, np.zeros(1, np.int64), detector, run, by_trigger, warning_counts)

    messages = []
    if count := warning_counts["repeated"]:
        messages.append(f"{count:,} times, a sensor was hit twice in one event. Those readings are left empty")
    if count := warning_counts["saturated"]:
        messages.append(
            f"{count:,} hits are flagged as saturated, and are left empty. "
            "With adc_max in the electronics, they would serve as lower bounds"
        )
    if not by_trigger and detector.channel_count > 1 and 2 * warning_counts["single_sensor"] > warning_counts["events"]:
        messages.append(f"most events have a hit on only one sensor. The window, {window_ns:,} ns, may be too short")
    for message in messages:
        warnings.warn(f"{run.origin}: {message}", stacklevel=1)


def find_event_starts(keys: np.ndarray, window: int) -> np.ndarray:
    """Return the index of each event's first hit. An event has every hit whose key is within `window` of that one."""
    is_start = np.append(True, np.diff(keys) > window)
    is_boundary = np.append(is_start, True)
    frontier = np.flatnonzero(is_start) if window else np.empty(0, np.int64)
    # Only a chain of hits that is longer than the window needs another iteration.
    while len(frontier):
        frontier = np.searchsorted(keys, keys[frontier] + window, side="right")
        frontier = frontier[~is_boundary[frontier]]
        is_start[frontier] = True
    return np.flatnonzero(is_start)


def _build_batch(
    hits: pd.DataFrame,
    starts: np.ndarray,
    detector: PlateDetector,
    run: HitRun,
    by_trigger: bool,
    warning_counts: Counter[str],
) -> pd.DataFrame:
    """Return the events that begin at the hits `starts`, and update `warning_counts`."""
    event_count, channel_count = len(starts), detector.channel_count
    events = np.repeat(np.arange(event_count), np.diff(starts, append=len(hits)))
    targets, amplitudes = hits["target"].to_numpy(), hits["amplitude"].to_numpy()
    on_sensor = targets < channel_count
    cells, values = (events * channel_count + targets)[on_sensor], amplitudes[on_sensor]
    if "flags" in hits:
        is_saturated = hits["flags"].to_numpy()[on_sensor] & SATURATION_FLAGS > 0
        adc_max = np.array([electronics.adc_max or np.nan for electronics in detector.channel_electronics])
        values[is_saturated] = adc_max[targets[on_sensor][is_saturated]]
        warning_counts["saturated"] += np.isnan(values[is_saturated]).sum()
    hit_counts = np.bincount(cells, minlength=event_count * channel_count).reshape(event_count, channel_count)
    readings = np.zeros(hit_counts.size)
    readings[cells] = values
    readings = np.where(hit_counts > 1, np.nan, readings.reshape(hit_counts.shape))
    multiplicity = np.count_nonzero(hit_counts, axis=1)
    warning_counts["events"] += np.sum(multiplicity > 0)
    warning_counts["single_sensor"] += np.sum(multiplicity == 1)
    warning_counts["repeated"] += int(np.sum(hit_counts > 1))

    columns: dict[str, np.ndarray] = {}
    if "time" in hits:
        times = hits["time"].to_numpy()
        start_times = np.minimum.reduceat(times, starts)
        columns["time_s"] = start_times / 1e9
        if by_trigger and (is_long := np.maximum.reduceat(times, starts) - start_times > _MAX_TRIGGER_SPAN_NS).any():
            raise InputError(
                f"{run.origin}: the hits of trigger {hits['trigger'].iat[starts[is_long.argmax()]]} are over 1 ms "
                "apart. Keep each run in its own file. If the boards trigger separately, set acquisition.window"
            )
    if by_trigger:
        columns["trigger"] = hits["trigger"].to_numpy()[starts]
    if "flags" in hits:
        columns["flags"] = np.bitwise_or.reduceat(hits["flags"].to_numpy(), starts)
    # A true coordinate is defined where all the tagging counters that fired agree on it.
    is_tag = ~on_sensor & (amplitudes >= run.settings.tag_threshold)
    for axis, coordinates in zip("xy", np.transpose(run.channel_map.tag_positions), strict=False):
        if not np.isnan(coordinates).all():
            low, high = np.full((2, event_count), np.nan)
            tagged = events[is_tag], coordinates[targets[is_tag] - channel_count]
            np.fmin.at(low, *tagged)
            np.fmax.at(high, *tagged)
            columns[f"true_{axis}_mm"] = np.where(low == high, low, np.nan)
    table = pd.concat([pd.DataFrame(columns), pd.DataFrame(readings, columns=list(detector.channel_names))], axis=1)
    return table[multiplicity > 0]
