"""`calibrate`: measure how a real detector differs from its description."""

from functools import singledispatch
from typing import TYPE_CHECKING

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import PlateDetector
from scintloc.io.paths import check_outputs
from scintloc.options.base import accept_options
from scintloc.options.calibrate import ArrayCalibrationOptions, CalibrateOptions, PlateCalibrationOptions
from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    from scintloc.response.array_calibration import ArrayCalibration
    from scintloc.response.plate_calibration import PlateCalibration

type Calibration = ArrayCalibration | PlateCalibration


@accept_options(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> ArrayCalibration | PlateCalibration:
    """Fit pedestals, gains or efficiencies, dead and hot channels, the background and the absolute scale.

    For an array or a network of detectors, `data` holds exposures to a source at known positions (`true_` columns).
    For plates it holds events, tagged or from a flood.

    Returns
    -------
    ArrayCalibration or PlateCalibration
        The `calibration` option of `locate` or `reconstruct`, as is the file `out`. Its `table()` has a row per
        channel, `summary()` describes the fit, and `held_out` holds the results on held-out data.
    """
    description = load_detector(options.detector)
    inputs = options.detector, options.data, options.background, options.line
    check_outputs(*inputs, report=options.report, files=[options.out])
    return calibrate_detector(description, options)


@singledispatch
def calibrate_detector(detector: Description, options: CalibrateOptions) -> Calibration:
    """Fit a calibration, and write `options.out` and `options.report`. Each kind registers its implementation."""
    raise InputError(f"{detector.name} is of kind {detector.kind}, which cannot be calibrated")


@calibrate_detector.register(PixelArray)
def _calibrate_array(detector: PixelArray, options: CalibrateOptions) -> Calibration:
    options.reject(f"{detector.name} is of kind {detector.kind}", PlateCalibrationOptions)
    from scintloc.api.calibrate_array import calibrate_array

    return calibrate_array(detector, options)


@calibrate_detector.register(PlateDetector)
def _calibrate_plate(detector: PlateDetector, options: CalibrateOptions) -> Calibration:
    options.reject(f"{detector.name} is of kind {detector.kind}", ArrayCalibrationOptions)
    from scintloc.api.calibrate_plate import calibrate_plate

    return calibrate_plate(detector, options)
