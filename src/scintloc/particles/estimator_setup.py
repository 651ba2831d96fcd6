"""The argument that `Reconstructor` passes to an estimator's `fit`."""

from dataclasses import dataclass

from scintloc.detector.plate import PlateDetector
from scintloc.options.reconstruct import ReconstructorOptions
from scintloc.particles.prior import EventPrior
from scintloc.response.plate_calibration import PlateCalibration


@dataclass(frozen=True, eq=False)
class EventSetup:
    """The loaded detector, the parsed prior, the calibration (None if there is none), and the options as passed."""

    detector: PlateDetector
    prior: EventPrior
    calibration: PlateCalibration | None
    options: ReconstructorOptions
