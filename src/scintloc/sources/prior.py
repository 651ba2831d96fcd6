"""The prior on a source's position, and the strength that a table of exposures specifies."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.io.columns import read_optional_column
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import Exposures
from scintloc.physics.spectrum import Spectrum
from scintloc.physics.units import ANGLE, LENGTH
from scintloc.response.xray_tables.lookup import MAX_TABLE_DISTANCE, MIN_TABLE_DISTANCE
from scintloc.runtime.errors import InputError

DEFAULT_MAX_DISTANCE = 5000.0
DEFAULT_FALSE_ALARM = 0.01


@dataclass(frozen=True)
class SourcePrior:
    """Directions are isotropic up to `max_polar` (rad), and ln R is uniform from `nearest` to `furthest` (mm)."""

    nearest: float
    furthest: float
    max_polar: float

    def draw_sources(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Draw source positions, as (count, 3) in mm."""
        uniforms = generator.random((3, count))
        theta = np.arccos(1 - uniforms[1] * (1 - math.cos(self.max_polar)))
        distance = self.nearest * (self.furthest / self.nearest) ** uniforms[0]
        return np.column_stack(to_cartesian(distance, theta, 2 * math.pi * uniforms[2]))


def compute_occupied_box(detector: PixelArray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corners of the box that no source can be in: the array and any absorbers near it."""
    boxes = detector.geometry.boxes
    array_boxes = boxes[: len(boxes) - len(detector.absorbers)]
    near_boxes = boxes[np.abs(boxes).max(axis=1) <= 2 * np.abs(array_boxes).max()]
    return near_boxes[:, :3].min(axis=0), near_boxes[:, 3:].max(axis=0)


def is_outside_detector(detector: PixelArray, positions: np.ndarray) -> np.ndarray:
    """Whether each of `positions` (count, 3) is outside the detector's occupied box."""
    low, high = compute_occupied_box(detector)
    return np.any((positions <= low) | (positions >= high), axis=1)


def parse_source_prior(detector: PixelArray, distance: Any = None, max_polar: str | None = None) -> SourcePrior:
    """Parse a `distance` range, like `100mm:1m` or a pair, and a `max_polar` angle, like `80deg`.

    The default is the front hemisphere, from just in front of the detector to 5 m.
    """
    face_distance = -float(compute_occupied_box(detector)[0][2])
    nearest, furthest = max(face_distance + min(*detector.size, 10.0), MIN_TABLE_DISTANCE), DEFAULT_MAX_DISTANCE
    if distance is not None:
        ends = distance.split(":") if isinstance(distance, str) else list(np.atleast_1d(distance))
        if len(ends) != 2:
            raise InputError(f"distance is a range, like 100mm:1m, not {distance!r}")
        nearest, furthest = max(LENGTH.parse(ends[0]), MIN_TABLE_DISTANCE), LENGTH.parse(ends[1])
        if not max(nearest, face_distance) < furthest <= MAX_TABLE_DISTANCE:
            raise InputError(
                f"distance {distance!r} must rise, and end between the detector's face and "
                f"{MAX_TABLE_DISTANCE / 1000:g} m"
            )
    polar = math.pi / 2 if max_polar is None else ANGLE.parse(max_polar)
    if not 0 < polar <= math.pi * (1 + 1e-9):
        raise InputError(f"max_polar must be above 0 and at most 180deg, not {max_polar}")
    return SourcePrior(nearest, furthest, min(polar, math.pi))


def compute_photons_emitted(exposures: Exposures, spectrum: Spectrum) -> np.ndarray:
    """The photons emitted in each row: `emitted`, or else activity × live time. NaN if the strength is unknown."""
    emitted = exposures.emitted.copy()
    uses_activity = ~np.isnan(exposures.activity)
    if uses_activity.any():
        per_decay = spectrum.get_photons_per_decay()
        uses_activity &= np.isnan(emitted)
        reject_rows(exposures, uses_activity & np.isnan(exposures.live_time), "activity_bq needs live_time_s as well")
        emitted[uses_activity] = (exposures.activity * exposures.live_time * per_decay)[uses_activity]
    is_invalid = exposures.counts.any(axis=1) & (emitted <= 0)
    reject_rows(exposures, is_invalid, "the source emitted nothing: leave the cell empty if the strength is unknown")
    return emitted


def compute_strength_errors(exposures: Exposures) -> np.ndarray:
    """The relative error of each row's activity, from `activity_sigma_bq`."""
    if "activity_sigma_bq" not in exposures.other_columns.columns:
        return np.zeros(len(exposures))
    sigma = np.nan_to_num(read_optional_column(exposures.other_columns, "activity_sigma_bq"))
    reject_rows(exposures, (sigma > 0) & ~(exposures.activity > 0), "activity_sigma_bq needs activity_bq as well")
    return sigma / np.where(sigma > 0, exposures.activity, 1.0)


def compute_decays_per_photon(spectrum: Spectrum) -> float:
    """The decays per photon emitted, or NaN if the spectrum's lines have no yields."""
    return 1 / spectrum.get_photons_per_decay() if spectrum.per_decay else math.nan


def reject_rows(exposures: Exposures, is_invalid: np.ndarray, reason: str) -> None:
    """Raise an InputError that names the first row in `is_invalid`, if there is one."""
    if is_invalid.any():
        raise InputError(f"row {exposures.other_columns.index[np.argmax(is_invalid)] + 1}: {reason}")
