"""`calibrate`, for plates and stacks."""

from scintloc.detector.plate import PlateDetector
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import get_source_name
from scintloc.options.calibrate import CalibrateOptions
from scintloc.particles.calibration.procedure import calibrate_plates
from scintloc.particles.calibration.runs import BeamSettings, read_runs
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.errors import InputError


def calibrate_plate(detector: PlateDetector, options: CalibrateOptions) -> PlateCalibration:
    """Fit pedestals, gains, dead and hot channels and the light response, to tagged hits or an unlabelled flood.

    `options.background` is a run with no light. By default, the particles are cosmic muons over the whole plate.
    """
    seed, background = options.seed or 0, options.background
    response = options.response and options.response.strip().lower()
    if response not in (None, "gains", "learned"):
        raise InputError(f"response must be gains or learned, not {response!r}")
    beam = BeamSettings(options.particle, options.energy, options.beam, options.max_zenith, options.region)
    beam.create_beam(detector)  # validates the options before the file is read
    runs, count = read_runs(options.data, detector, seed)
    pedestal_runs = None if background is None else read_runs(background, detector, seed)[0]
    calibration, checks = calibrate_plates(
        detector, runs, pedestal_runs, beam, response, check=options.report is not None, workers=options.workers
    )
    settings = {**beam._asdict(), "response": response, "file": get_source_name(options.data), "events": count}
    settings["background"] = None if background is None else get_source_name(background)
    calibration.record.update(build_provenance("calibrate", detector, seed=seed, settings=settings))
    if options.out is not None:
        calibration.save(options.out)
    if options.report is not None:
        from scintloc.report.particles.calibration import write_calibration_report

        write_calibration_report(options.report, calibration, checks)
    return calibration
