"""The calibrated parameters of each channel of an array, or of a network of arrays or single crystals.

    reading = pedestal + gain · (efficiency · response · photons emitted + background · live time)

Hits have a gain of 1 and no pedestal. Summed light has an efficiency of 1: its gain does not change the X-ray count.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.inference.poisson import compute_shrunk_ratio
from scintloc.io.arrays import QUANTITIES
from scintloc.io.columns import format_names
from scintloc.io.exposures import Exposures, Quantity
from scintloc.io.printable import Printable, Summary
from scintloc.io.stored import StoredFile, read_stored_file
from scintloc.io.surveys import format_label, read_labels
from scintloc.runtime.errors import InputError

DEFAULT_SCALE_ERROR = 0.1  # the relative error of an unmeasured efficiency
STATES = ("ok", "dead", "hot", "masked")
OK, DEAD, HOT, MASKED = range(4)
SIGNAL, CROSS_TERM, BACKGROUND = range(3)  # last axis of `covariance`
LIVE_TIME_TOLERANCE = 0.02  # live times within this fraction of each other cannot separate a pedestal from a background
# The file's keys, in the order of the fields of ArrayCalibration. They do not change when a field is renamed.
_ARRAY_KEYS = ("state", "efficiency", "gain", "pedestal", "background", "covariance")
_SCALAR_KEYS = ("scale_error", "level_error", "noise", "pivot_time", "rate_variance", "pedestal_time")
_KEYS = ("quantity", "labels", *_ARRAY_KEYS, *_SCALAR_KEYS, "record", "held_out", "notes")
_JEFFREYS_SHAPE = 0.5  # of the gamma prior on a Poisson mean
_RANGE_PATTERN = re.compile(r"(\d+)\s*[-–]\s*(\d+)")


@dataclass(frozen=True, eq=False, repr=False)
class ArrayCalibration(Printable):
    """The result of `calibrate` for an array or a network. Each array has the shape (detectors, channels).

    Attributes
    ----------
    quantity : {"hits", "light", "adc"}
        The calibrated quantity.
    labels : tuple of str
        The detectors' labels. Empty for a single detector.
    state : ndarray
        Each channel's index in `STATES`.
    efficiency, gain, pedestal : ndarray
        The terms of reading = pedestal + gain · (efficiency · signal + background · live time).
    background : ndarray
        Per second. If `level_error` is infinite, only its pattern is used.
    covariance : ndarray, shape (detectors, channels, 3)
        The relative variance of a channel's signal, its covariance with the background, and the background's variance.
    scale_error, level_error : float
        The relative errors common to all the signal, and to all the background.
    read_variance : float
        The variance of reading / gain with no source, in addition to that of the background.
    pivot_time, rate_variance : float
        At a live time t, `read_variance` increases by `rate_variance` · (t − `pivot_time`)².
    pedestal_time : float
        The live time of all the runs, in s, if the pedestals include the background. Otherwise NaN.
    record : dict or None
        The provenance. None if nothing was fitted.
    held_out : pandas.DataFrame
        Metrics on held-out runs, before and after calibration.
    notes : tuple of str
        The sentences of `summary`.
    """

    quantity: Quantity
    labels: tuple[str, ...]
    state: np.ndarray
    efficiency: np.ndarray
    gain: np.ndarray
    pedestal: np.ndarray
    background: np.ndarray
    covariance: np.ndarray
    scale_error: float
    level_error: float = math.inf
    read_variance: float = 0.0
    pivot_time: float = 0.0
    rate_variance: float = 0.0
    pedestal_time: float = math.nan
    record: dict[str, Any] | None = None
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()

    @property
    def live(self) -> np.ndarray:
        return self.state == OK

    @property
    def factor_name(self) -> str:
        """The name of the factor that was fitted to each channel. The other one is 1."""
        return "efficiency" if self.quantity == "hits" else "gain"

    def summary(self) -> list[str]:
        """Return sentences that state what was fitted and what was assumed."""
        return list(self.notes)

    def table(self) -> pd.DataFrame:
        """Return a row per channel, with its parameters, their errors in per cent, and its state."""
        detector, channel = np.indices(self.state.shape).reshape(2, -1)
        errors = 100 * np.sqrt(np.where(self.live[..., None], np.abs(self.covariance), np.nan))
        timed = self.record and self.record["settings"].get("timed")
        columns = {
            "detector": np.array(self.labels)[detector] if self.labels else None,
            "channel": channel if channel.any() or not self.labels else None,
            self.factor_name: self.efficiency * self.gain,
            f"{self.factor_name}_error_%": errors[..., SIGNAL],
            "pedestal": self.pedestal if self.quantity == "adc" else None,
            "background_per_s": self.background if timed else None,
            "background_error_%": errors[..., BACKGROUND] if timed else None,
            "state": np.array(STATES)[self.state],
        }
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items() if values is not None})

    def format_summary(self) -> Summary:
        return self.summary(), {"Channels": self.table(), "On held-out data": self.held_out}

    def convert_readings(self, readings: np.ndarray, detectors: np.ndarray | int = 0) -> np.ndarray:
        """Convert `readings` to hits or to scintillation photons. `detectors` is each row's detector index."""
        return readings if self.quantity == "hits" else (readings - self.pedestal[detectors]) / self.gain[detectors]

    def compute_noise_floor(self, dispersion: float, times: np.ndarray) -> np.ndarray:
        """The offset to add to a channel's counts and background, so that their Poisson variance includes read noise.

        It also keeps the counts from being negative.
        """
        variance = self.read_variance + self.rate_variance * (np.nan_to_num(times) - self.pivot_time) ** 2
        return np.maximum(variance / dispersion, 2 * np.sqrt(variance))

    def compute_uncertain_time(self, times: np.ndarray) -> np.ndarray:
        """The live time to whose background `level_error` applies."""
        return np.maximum(times, self.pivot_time - times)

    def has_calibrated_level(self, times: np.ndarray) -> np.ndarray:
        """Whether the background's level, and not only its pattern, is calibrated for each of these live times."""
        usable = (
            times > 0
            if math.isnan(self.pedestal_time)
            else np.abs(times / self.pedestal_time - 1) < LIVE_TIME_TOLERANCE
        )
        return usable & (self.level_error < math.inf)

    def select_detectors(self, labels: tuple[str, ...], origin: str) -> ArrayCalibration:
        """Select a row for each of a table's detector `labels`, in their order."""
        if self._is_single_detector(labels):
            return replace(self, labels=labels)
        if self.record is None and not self.labels:
            # Single crystals of one description differ by a factor that is common to their signal and background.
            covariance = self.covariance + DEFAULT_SCALE_ERROR**2 * (self.state.shape[1] == 1)
            return replace(self, covariance=covariance)._take_rows(labels, [0] * len(labels))
        if not labels:
            raise InputError(f"the calibration is of {len(self.labels)} detectors, so {origin} needs a detector column")
        if missing := [label for label in labels if label not in self.labels]:
            detail = f"it has {format_names(self.labels)}" if self.labels else "its runs had no detector column"
            raise InputError(
                f"{origin} has the detector {format_names(missing)}, but the calibration does not: {detail}"
            )
        return self._take_rows(labels, [self.labels.index(label) for label in labels])

    def _is_single_detector(self, labels: tuple[str, ...]) -> bool:
        """Whether there are no labels to match: the table and the calibration have at most one between them."""
        return len(labels) + len(self.labels) <= 1

    def _take_rows(self, labels: tuple[str, ...], rows: list[int]) -> ArrayCalibration:
        arrays: dict[str, Any] = {name: old[rows] for name, old in vars(self).items() if isinstance(old, np.ndarray)}
        return replace(self, labels=labels, **arrays)

    def select_matching_rows(self, runs: Exposures, origin: str) -> tuple[Exposures, np.ndarray]:
        """Select the rows of `runs` that belong to these detectors, and return them with their detector indices."""
        codes, labels = read_labels(runs.other_columns, "detector", origin)
        if self._is_single_detector(labels):
            return runs, codes
        if not labels:
            raise InputError(f"there are {len(self.labels)} detectors, so {origin} needs a detector column")
        detectors = pd.Index(self.labels).get_indexer(pd.Index(labels))[codes]
        if not len(rows := np.flatnonzero(detectors >= 0)):
            raise InputError(f"{origin} has none of the detectors {format_names(self.labels)}")
        return runs.take(rows), detectors[rows]

    def apply_mask(self, mask: Any) -> ArrayCalibration:
        """Exclude the channels in `mask`, like `3,17,40-45`, or detectors by label if each has one channel."""
        if mask is None:
            return self
        state = self.state.copy()
        by_label = state.shape[1] == 1
        names = self.labels if by_label else tuple(map(str, range(state.shape[1])))
        indices = {name: index for index, name in enumerate(names)}
        for item in _split_mask(mask):
            match = None if item in indices else _RANGE_PATTERN.fullmatch(item)
            first, last = map(int, match.groups()) if match else (0, -1)
            selected = [str(number) for number in range(first, min(last, first + len(names)) + 1)] or [item]
            if any(name not in indices for name in selected):
                valid = f"detectors are {format_names(names) or 'not labelled'}"
                valid = valid if by_label else f"channels are 0 to {names[-1]}"
                raise InputError(f"cannot mask {item[:40]!r}: the {valid}. Write the mask like 3,17,40-45")
            (state if by_label else state.T)[[indices[name] for name in selected]] = MASKED
        if not (state == OK).any():
            raise InputError("the mask leaves no channel")
        return replace(self, state=state)

    def estimate_background(
        self, signal: np.ndarray, times: np.ndarray, dispersion: float, drift: float = 0.0
    ) -> ArrayCalibration:
        """Estimate the background from the summed `signal` of source-free runs and each detector's live time, or NaN.

        `drift` is the relative variation of the level between runs.
        """
        timed, live = np.isfinite(times).all(), self.live
        observed = np.maximum(signal[live], 0.0)
        exposure = (self.efficiency * (times[:, None] if timed else 1.0))[live]
        total = observed.sum() + _JEFFREYS_SHAPE * dispersion
        expected = total * exposure / exposure.sum()
        # The pattern is proportional to the efficiency, except where the runs deviate by more than their noise.
        ratio = compute_shrunk_ratio(observed, exposure, dispersion)
        shrinkage = min(np.std(ratio) / max(np.std(observed / expected), 1e-30), 1.0)
        background, covariance = np.zeros(live.shape), self.covariance.copy()
        background[live] = self.efficiency[live] * ratio * total / (exposure @ ratio)
        covariance[..., CROSS_TERM] = 0.0
        covariance[live, BACKGROUND] = np.minimum(shrinkage * dispersion / (expected * ratio), 1.0)
        covariance[..., BACKGROUND] += drift**2 * (live.shape[1] == 1)
        level_error = math.hypot(math.sqrt(dispersion / total), drift) if timed else math.inf
        return replace(self, background=background, covariance=covariance, level_error=level_error)

    def save(self, path: str | Path) -> None:
        """Write the calibration to the file `path`."""
        header = {key: getattr(self, item.name) for key, item in zip(_KEYS, fields(self), strict=True)}
        header["held_out"] = self.held_out.to_dict("list")
        arrays = {key: header.pop(key) for key in _ARRAY_KEYS}
        StoredFile("calibration", header.pop("record") or {}, header, arrays).save(path)


def _split_mask(mask: Any) -> list[str]:
    if isinstance(mask, str):
        mask = re.split(r"[,;]|(?<=\d)\s+(?=\d)", mask)
    return [text for item in (mask if isinstance(mask, Iterable) else [mask]) if (text := format_label(item))]


def compute_systematic_variance(covariance: np.ndarray, signal: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The variance of signal + background that a calibration's relative `covariance` implies."""
    variance = covariance[..., SIGNAL] * signal**2 + covariance[..., BACKGROUND] * background**2
    return variance + 2 * covariance[..., CROSS_TERM] * signal * background


def estimate_excess_scatter(totals: np.ndarray, expected: np.ndarray, dispersion: float) -> float:
    """The relative scatter of `totals` about `expected` beyond counting noise, or 0 unless χ² is 4σ too high."""
    usable = expected > 10 * dispersion
    if (degrees_of_freedom := int(usable.sum()) - 1) < 2:
        return 0.0
    excess = np.sum((totals - expected)[usable] ** 2 / (dispersion * expected[usable])) - degrees_of_freedom
    if excess < 4 * math.sqrt(2 * degrees_of_freedom):
        return 0.0
    return math.sqrt(excess * dispersion / expected[usable].sum())


def create_nominal_calibration(detector: PixelArray, quantity: Quantity) -> ArrayCalibration:
    """The calibration of a detector that matches its description, with a flat background of unknown level."""
    ones = np.ones((1, detector.channel_count))
    state = np.zeros(ones.shape, np.int8)
    return ArrayCalibration(
        quantity, (), state, ones, ones, 0 * ones, ones, np.zeros((*ones.shape, 3)), DEFAULT_SCALE_ERROR
    )


def load_array_calibration(source: str | Path | ArrayCalibration, detector: PixelArray) -> ArrayCalibration:
    """Read a calibration file, or accept a calibration, and check that it was fitted to `detector`."""
    if isinstance(source, ArrayCalibration):
        if source.record:
            StoredFile("calibration", source.record, {}, {}).require_detector(detector)
        return source
    if not isinstance(source, str | Path):
        raise InputError(f"the calibration must be a file, or what calibrate returned for {detector.name}")
    stored = read_stored_file(source, "calibration")
    try:
        stored.require_detector(detector)
        header = stored.header
        arrays = [np.asarray(stored.arrays[key], float) for key in _ARRAY_KEYS]
        labels = tuple(map(str, header["labels"]))
        shape = (max(len(labels), 1), detector.channel_count)
        if not (
            [values.shape for values in arrays] == [shape] * 5 + [(*shape, 3)]
            and all(np.isfinite(values).all() for values in arrays)
            and header["quantity"] in QUANTITIES
            and np.isin(arrays[0], range(len(STATES))).all()
        ):
            raise KeyError("its channels")
        values: list[Any] = [arrays[0].astype(np.int8), *arrays[1:], *(float(header[key]) for key in _SCALAR_KEYS)]
        values += stored.record, pd.DataFrame(header["held_out"]), tuple(header["notes"])
        return ArrayCalibration(header["quantity"], labels, *values)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged, or is not the calibration of an array ({error})") from None
