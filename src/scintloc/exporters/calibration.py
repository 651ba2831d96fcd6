"""Combine a model with a calibration, so that its exported inputs are the instrument's raw values."""

from functools import singledispatch
from typing import Any

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.plate import PlateDetector
from scintloc.runtime.errors import InputError


@singledispatch
def embed_calibration(detector: Description, model: Any, calibration: Any) -> tuple[Any, str]:
    """Return a model of raw values, and a hash of `calibration`, which is a file or a loaded calibration."""
    raise InputError(f"a calibration cannot be exported for a detector of kind {detector.kind}")


@embed_calibration.register
def _embed_array_calibration(detector: PixelArray, model: Any, calibration: Any) -> tuple[Any, str]:
    from scintloc.exporters.calibrated_array import CalibratedArray
    from scintloc.response.array_calibration import load_array_calibration

    calibrated = CalibratedArray(model, load_array_calibration(calibration, detector))
    return calibrated, calibrated.key


@embed_calibration.register
def _embed_plate_calibration(detector: PlateDetector, model: Any, calibration: Any) -> tuple[Any, str]:
    from scintloc.response.plate_calibration import load_plate_calibration

    loaded = load_plate_calibration(calibration, detector)
    return model.with_calibration(loaded), loaded.key
