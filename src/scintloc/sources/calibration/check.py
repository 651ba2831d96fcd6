"""Evaluate a calibration on held-out runs, and compare it with the nominal detector."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scintloc.io.coordinates import compute_angle_between, to_spherical
from scintloc.io.exposures import CARTESIAN_COLUMNS, Exposures
from scintloc.io.surveys import is_survey
from scintloc.options.locate import LocatorOptions
from scintloc.response.array_calibration import ArrayCalibration
from scintloc.response.xray import XrayResponse
from scintloc.sources.calibration.channels import predict_runs
from scintloc.sources.calibration.runs import Runs, read_true_positions, sum_groups
from scintloc.sources.locator import Locator
from scintloc.sources.survey.data import read_run_indices
from scintloc.sources.survey.prior import Plane

HELD_OUT_FRACTION = 0.2
_MAX_EXPOSURES, _MAX_SURVEYS = 200, 12  # that are located


@dataclass(frozen=True, eq=False)
class Split:
    """The runs to fit and the runs to test on. `test_table` has the rows of `test_runs`."""

    training_runs: Runs
    test_runs: Runs
    test_table: Exposures
    description: str


def split_runs(runs: Runs, table: Exposures, plane: Plane | None, origin: str) -> Split | None:
    """Split by source position if there are five or more, else by run, else by thinning the hits.

    `runs` starts with the rows of `table`. Returns None if no split is possible.
    """
    source_rows = np.flatnonzero(runs.has_source)
    frame = table.other_columns.iloc[source_rows]
    position_indices = np.unique(read_true_positions(frame, plane, origin), axis=0, return_inverse=True)[1]
    by_position = position_indices.max() >= 4
    groups = pd.factorize(position_indices if by_position else read_run_indices(frame, origin))[0]
    if (count := groups.max() + 1) >= 3:
        test_groups = np.random.default_rng(0).permutation(count)[: max(round(HELD_OUT_FRACTION * count), 1)]
        test_rows = source_rows[np.isin(groups, test_groups)]
        training = runs.take(np.setdiff1d(np.arange(len(runs)), test_rows))
        if set(training.detectors[training.has_source]) == set(runs.detectors[source_rows]):
            unit = "source positions" if by_position else "runs, at positions that the fit has seen"
            return Split(
                training, runs.take(test_rows), table.take(test_rows), f"{len(test_groups):,} of {count:,} {unit}"
            )
    if table.quantity != "hits":
        return None
    # Binomial thinning splits a Poisson count into two independent Poisson counts.
    fraction = HELD_OUT_FRACTION
    thinned = np.random.default_rng(0).binomial(runs.readings.astype(np.int64), fraction).astype(float)
    training, test = (
        replace(runs, readings=readings, signal=runs.signal * weight, times=runs.times * weight)
        for readings, weight in ((runs.readings - thinned, 1 - fraction), (thinned, fraction))
    )
    test, table = test.take(source_rows), table.take(source_rows)
    table = replace(table, counts=test.readings, emitted=table.emitted * fraction, live_time=test.times)
    return Split(training, test, table, f"a random {fraction:.0%} of the hits")


def build_baseline(calibration: ArrayCalibration, initial: ArrayCalibration) -> ArrayCalibration:
    """`initial`, with the median background of `calibration`, and for raw readings its median pedestal and gain."""
    background, gain, pedestal = (
        np.full(values.shape, np.median(values[calibration.live]))
        for values in (calibration.background, calibration.gain, calibration.pedestal)
    )
    gain = gain if calibration.quantity == "adc" else initial.gain
    return replace(
        initial, background=background, gain=gain, pedestal=pedestal, read_variance=calibration.read_variance
    )


def compute_channel_ratios(calibration: ArrayCalibration, runs: Runs) -> np.ndarray:
    """The ratio of observed to expected counts in each live channel."""
    observed, signal, background = predict_runs(calibration, runs)
    observed, expected = (
        sum_groups(runs.detectors, values, len(calibration.state)) for values in (observed, signal + background)
    )
    return observed / np.where(expected > 0, expected, np.nan)


def compute_held_out_metrics(
    calibration: ArrayCalibration, split: Split, response: XrayResponse, plane: str | None, origin: str
) -> dict[str, float]:
    """How well the channels are predicted at the true position, and how well `Locator` then recovers that position."""
    deviations = compute_channel_ratios(calibration, split.test_runs) - 1
    metrics = {"RMS of seen / expected − 1 over the channels (%)": 100 * np.sqrt(np.nanmean(deviations**2))}
    table, surveyed = split.test_table, is_survey(split.test_table.other_columns)
    if calibration.state.size == 1 and not surveyed:
        return metrics
    run_indices = read_run_indices(table.other_columns, origin)
    rows = np.flatnonzero(run_indices < (_MAX_SURVEYS if surveyed else _MAX_EXPOSURES))
    table = table.take(rows)
    if not plane and surveyed and "true_z_mm" not in table.other_columns and "true_x_mm" in table.other_columns:
        plane = "z=0mm"
    options = LocatorOptions(response.detector, line=response.spectrum, calibration=calibration)
    locator = Locator.from_options(replace(options, plane=plane, shape="point") if surveyed else options)
    # The table is already corrected for dead time.
    results = locator.predict_batch(
        replace(table, other_columns=table.other_columns.drop(columns="real_time_s", errors="ignore")), origin
    )
    first_rows = np.unique(run_indices[rows], return_index=True)[1]
    truth = read_true_positions(table.other_columns.iloc[first_rows], Plane.parse(plane) if plane else None, origin)
    errors = pd.Series(np.linalg.norm(results[list(CARTESIAN_COLUMNS)].to_numpy(float) - truth, axis=1)).dropna()
    metrics["median position error (mm)"] = errors.median()
    if not surveyed:
        theta, phi = np.radians(results[["theta_deg", "phi_deg"]].to_numpy(float).T)
        errors = pd.Series(np.degrees(compute_angle_between(theta, phi, *to_spherical(*truth.T)[1:]))).dropna()
        metrics["median direction error (deg)"] = errors.median()
    radii = results["radius_mm" if surveyed else "cone_deg"].to_numpy()
    metrics["truth inside the 90% region (%)"] = 100 * (errors <= radii[errors.index]).mean()
    metrics["status ok (%)"] = 100 * np.mean(results["status"] == "ok")
    return metrics
