"""The calibration of a real plate or stack: its light maps, its electronics, and their uncertainty."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.io.printable import Printable, Summary
from scintloc.io.stored import StoredFile, read_stored_file
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import LightMap, PackedLightMaps, light_map, pack_light_maps
from scintloc.runtime.errors import InputError

# The file's keys, in the order of the fields of `LightMap` and of `Sipms`. Renaming a field must not change them.
_MAP_KEYS = {"map{}_low": np.float64, "map{}_step": np.float64, "map{}_values": np.float32}
_SIPM_KEYS = ("efficiency", "dark", "branching", "cells", "gain", "pedestal", "noise", "threshold", "adc_max")


@dataclass(frozen=True, eq=False, repr=False)
class PlateCalibration(Printable):
    """Replaces the light maps and the electronics of the description.

    Where μ photons are expected, a channel detects μ (1 + spread × a normal deviate), independently of the others:
    `spread` is the calibration's uncertainty, combined with any scatter that counting statistics do not explain.
    `scale_error` is the relative uncertainty that is common to a plate's channels, which affects only deposit and LET.
    """

    detector: PlateDetector
    maps: tuple[LightMap, ...]  # one per plate, on the grid of the description's map
    sipms: Sipms
    masked: np.ndarray  # (channels,): True for a dead or hot channel, whose reading is ignored
    spread: np.ndarray  # (channels,)
    scale_error: np.ndarray  # (plates,)
    record: dict[str, Any] = field(default_factory=dict)  # provenance
    diagnostics: dict[str, Any] = field(default_factory=dict)  # `summary`, and the columns of `channels` and `held_out`

    @classmethod
    def from_description(cls, detector: PlateDetector) -> PlateCalibration:
        """The calibration that equals the description, with no uncertainty."""
        maps, count = tuple(light_map(plate) for plate in detector.plates), detector.channel_count
        sipms = Sipms.from_electronics(detector.channel_electronics)
        return cls(detector, maps, sipms, np.zeros(count, bool), np.zeros(count), np.zeros(len(maps)))

    @property
    def light_maps(self) -> PackedLightMaps:
        return pack_light_maps(list(self.maps), list(self.detector.plate_z))

    def summary(self) -> list[str]:
        """Return sentences on what was fitted and what was assumed."""
        return list(self.diagnostics.get("summary", ()))

    def table(self) -> pd.DataFrame:
        """Return a row per channel, with its state, pedestal, noise and gain."""
        return pd.DataFrame(self.diagnostics.get("channels"))

    @property
    def held_out(self) -> pd.DataFrame:
        """Metrics before and after calibration, on events that were excluded from the fit."""
        return pd.DataFrame(self.diagnostics.get("held_out"))

    def format_summary(self) -> Summary:
        return self.summary(), {"Channels": self.table(), "On held-out data": self.held_out}

    @cached_property
    def key(self) -> str:
        """A hash of everything that affects results, for caches and provenance."""
        digest = hashlib.sha256(self.detector.fingerprint.encode())
        for array in self._get_arrays().values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def to_nominal(self, readings: np.ndarray) -> np.ndarray:
        """Convert `readings` (events, channels) to those of the description's electronics, for the same light.

        A masked channel gives NaN. A saturated one gives `adc_max`, or NaN if the description has none.
        """
        actual, nominal = self.sipms, Sipms.from_electronics(self.detector.channel_electronics)
        signal = (readings - actual.pedestal) * (nominal.gain * nominal.efficiency / (actual.gain * actual.efficiency))
        converted = np.where(
            readings == 0, 0.0, np.clip(nominal.pedestal + signal * self.light_ratio, 0, nominal.adc_max)
        )
        saturated = np.where(np.isfinite(nominal.adc_max), nominal.adc_max, np.nan)
        return np.where(self.masked, np.nan, np.where(readings >= actual.adc_max, saturated, converted))

    @cached_property
    def light_ratio(self) -> np.ndarray:
        """For each channel, the mean of the description's map over the mean of the calibrated map."""
        pairs = zip(self.detector.plates, self.maps, strict=True)
        ratios = [light_map(plate).values.mean((0, 1, 2)) / fitted.values.mean((0, 1, 2)) for plate, fitted in pairs]
        return np.concatenate(ratios, dtype=float)

    def _get_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"masked": self.masked, "spread": self.spread, "scale_error": self.scale_error}
        for index, plate_map in enumerate(self.maps):
            keys = (key.format(index) for key in _MAP_KEYS)
            arrays.update(zip(keys, (plate_map.low, plate_map.step, plate_map.values), strict=True))
        return arrays | dict(zip(_SIPM_KEYS, self.sipms, strict=True))

    def save(self, path: str | Path) -> None:
        """Write the file that the option `calibration` reads."""
        StoredFile("calibration", self.record, {"findings": self.diagnostics}, self._get_arrays()).save(path)


def load_plate_calibration(source: str | Path | PlateCalibration | None, detector: PlateDetector) -> PlateCalibration:
    """Load a calibration, and check that it was made for `detector`. None gives the nominal calibration."""
    if source is None:
        return PlateCalibration.from_description(detector)
    if not isinstance(source, str | Path):
        if not isinstance(source, PlateCalibration) or source.detector.fingerprint != detector.fingerprint:
            raise InputError(f"the calibration was made for another detector, not for this {detector.name}")
        return source
    stored = read_stored_file(source, "calibration")
    stored.require_detector(detector)
    try:
        arrays = stored.arrays
        maps = tuple(
            LightMap(*(arrays[key.format(index)].astype(dtype) for key, dtype in _MAP_KEYS.items()))
            for index in range(len(detector.plates))
        )
        *electronics, spread, scale_error = (
            arrays[key].astype(float) for key in (*_SIPM_KEYS, "spread", "scale_error")
        )
        fields = arrays["masked"].astype(bool), spread, scale_error, stored.record, dict(stored.header["findings"])
        calibration = PlateCalibration(detector, maps, Sipms(*electronics), *fields)
        _validate_arrays(calibration)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{source} is damaged, or is not a plate's calibration ({error})") from None
    return calibration


def _validate_arrays(calibration: PlateCalibration) -> None:
    """Kernels index these arrays without bounds checks."""
    detector, sipms = calibration.detector, calibration.sipms
    per_channel = (*sipms, calibration.masked, calibration.spread)
    valid = all(array.shape == (detector.channel_count,) and not np.isnan(array).any() for array in per_channel)
    valid &= calibration.scale_error.shape == (len(detector.plates),) and bool((sipms.gain > 0).all())
    for plate, plate_map in zip(detector.plates, calibration.maps, strict=True):
        low, step, values = plate_map.low, plate_map.step, plate_map.values
        valid &= low.shape == step.shape == (3,) and values.ndim == 4 and values.shape[-1] == len(plate.sensors)
        valid &= min(values.shape[:2]) > 1 and values.min() >= 0 and step.min() > 0
        valid &= all(np.isfinite(array).all() for array in (low, step, values))
    if not valid:
        raise ValueError("its tables do not fit the detector")
