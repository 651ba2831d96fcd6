"""`calibrate`, for an array or a network of detectors."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.io.exposures import Exposures, read_exposures
from scintloc.io.provenance import build_provenance
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.surveys import join_exposures, read_labels
from scintloc.io.tables import get_source_name
from scintloc.options.calibrate import CalibrateOptions
from scintloc.physics.units import parse_fraction
from scintloc.response.array_calibration import ArrayCalibration, create_nominal_calibration
from scintloc.response.dead_time import parse_timing
from scintloc.response.xray import xray_response
from scintloc.runtime.errors import InputError
from scintloc.sources.calibration.channels import calibrate_channels
from scintloc.sources.calibration.check import (
    build_baseline,
    compute_channel_ratios,
    compute_held_out_metrics,
    split_runs,
)
from scintloc.sources.calibration.runs import build_background_runs, build_source_runs
from scintloc.sources.estimator_setup import get_fitted_quantity
from scintloc.sources.prior import compute_strength_errors
from scintloc.sources.survey.prior import Plane


def calibrate_array(detector: PixelArray, options: CalibrateOptions) -> ArrayCalibration:
    """The held-out metrics come from a fit to part of the runs. The calibration itself is fitted to all of them."""
    origin, spectrum = get_source_name(options.data), resolve_spectrum(detector, options.line, options.nuclide)
    timing = parse_timing(detector, options.dead_time, options.channel_dead_time)
    plane = Plane.parse(options.plane) if options.plane else None
    table = join_exposures(read_exposures(options.data, detector, options.quantity, allow_adc=True), origin)
    if table.quantity == "adc" and timing.has_dead_time:
        raise InputError("raw readings do not give the number of hits: subtract the dead time from live_time_s")
    source_error = np.hypot(
        parse_fraction(options.scale_error or 0, "scale_error"), compute_strength_errors(table).max()
    )
    detectors, labels = read_labels(table.other_columns, "detector", origin)
    initial = (
        create_nominal_calibration(detector, table.quantity).select_detectors(labels, origin).apply_mask(options.mask)
    )
    response = xray_response(detector, spectrum, get_fitted_quantity(table.quantity))
    signal_per_hit = {"hits": 1.0, "light": response.dispersion, "adc": np.inf}[table.quantity]

    def correct_dead_time(exposures: Exposures, detectors: np.ndarray, name: str) -> Exposures:
        exposures, statuses = timing.correct_exposures(exposures, signal_per_hit, name, initial.live[detectors])
        if len(rows := np.flatnonzero(statuses != "")):
            warnings.warn(f"{name}, row {rows[0] + 1}: a channel's rate is high enough for pile-up", stacklevel=2)
        return exposures

    table = correct_dead_time(table, detectors, origin)
    runs, background_name = build_source_runs(table, detectors, response, plane, origin), None
    if options.background is not None:
        background_name = get_source_name(options.background)
        background = join_exposures(read_exposures(options.background, detector, table.quantity), background_name)
        background, detectors = initial.select_matching_rows(background, background_name)
        background = correct_dead_time(background, detectors, background_name)
        runs = runs.concatenate(build_background_runs(background, detectors, background_name))
    if not runs.readings[runs.has_source].any():
        raise InputError(f"{origin} has no counts")
    if len(missing := np.setdiff1d(np.flatnonzero(initial.live.any(axis=1)), runs.detectors[runs.has_source])):
        raise InputError(f"{origin} has no run of detector {labels[missing[0]]} with a source")

    settings = {
        **spectrum.to_options(),
        **{name: getattr(options, name) for name in ("plane", "mask", "dead_time", "channel_dead_time")},
        "scale_error": source_error,
        "background": background_name,
        "timed": bool(np.isfinite(runs.times).any()),
    }
    initial = replace(initial, record=build_provenance("calibrate", detector, settings=settings))
    calibration = calibrate_channels(initial, runs, response, source_error)
    trial, ratios, note = None, {}, "There are too few runs to hold any out for a check."
    if split := split_runs(runs, table, plane, origin):
        with suppress(InputError):  # too few training runs
            trial = calibrate_channels(initial, split.training_runs, response, source_error)
    if split and trial:
        metrics, note = {}, f"Held out for the check: {split.description}."
        for stage, tested in {"before": build_baseline(trial, initial), "after": trial}.items():
            metrics[stage] = compute_held_out_metrics(tested, split, response, options.plane, origin)
            ratios[stage] = compute_channel_ratios(tested, split.test_runs)
        calibration = replace(calibration, held_out=pd.DataFrame(metrics).rename_axis("figure").reset_index())
    calibration = replace(calibration, notes=(*calibration.notes, note))
    if options.out is not None:
        calibration.save(options.out)
    if options.report is not None:
        from scintloc.report.sources.calibration import write_calibration_report

        write_calibration_report(options.report, detector, calibration, ratios)
    return calibration
