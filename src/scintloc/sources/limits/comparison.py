"""Compare the accuracy of arrays under the options of `limit`."""

import math

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.io.findings import Limits, concat_labelled
from scintloc.io.spectra import resolve_spectrum
from scintloc.options.limit import LimitOptions
from scintloc.options.parsing import parse_positive
from scintloc.physics.spectrum import Spectrum
from scintloc.physics.units import ACTIVITY, ANGLE, LENGTH, RATE, TIME
from scintloc.response.xray import xray_response
from scintloc.response.xray_tables.lookup import MAX_TABLE_DISTANCE, MIN_TABLE_DISTANCE
from scintloc.runtime.errors import InputError
from scintloc.sources.limits.field_of_view import create_field_of_view, describe_field_of_view, round_to_two_digits
from scintloc.sources.limits.study import POLAR_BAND_COUNT, TIME_STEP_COUNT, ArrayStudy, Scenario, study_array
from scintloc.sources.limits.trials import ArrayTrials
from scintloc.sources.prior import SourcePrior, compute_occupied_box

MAX_DISTANCES = 12
_DEFAULT_TRIAL_COUNT, _DEFAULT_DISTANCE_COUNT = 3000, 5
_DEFAULT_ACTIVITY, _DEFAULT_EMISSION, _DEFAULT_TIME, _DEFAULT_TARGET = 1e6, 1e5, 10.0, math.radians(2)


def compare_arrays(arrays: dict[str, PixelArray], options: LimitOptions) -> tuple[Limits, dict[str, ArrayStudy]]:
    """Return the result of `limit`, and the study of each array."""
    trial_count = options.get_trial_count(_DEFAULT_TRIAL_COUNT)
    spectrum = resolve_spectrum(next(iter(arrays.values())), options.line, options.nuclide)
    emission = _parse_emission(spectrum, options)
    time = parse_positive(options.time, TIME, "time", 1e9) or _DEFAULT_TIME
    scenario = Scenario(emission, time, parse_positive(options.target, ANGLE, "target", math.pi / 6) or _DEFAULT_TARGET)
    background = 0.0 if options.background is None else RATE.parse(options.background)
    if background < 0:
        raise InputError(f"the background rate must not be negative, but is {options.background}")
    prior, distances = _select_distances(arrays, options)
    row_count = (POLAR_BAND_COUNT + TIME_STEP_COUNT) * len(distances)
    trials_per_row = min(max(trial_count // row_count, 4), trial_count // 20)
    studies = {}
    for name, array in arrays.items():
        response = xray_response(array, spectrum)
        trials = ArrayTrials(response, prior, options.unknown_activity, background / emission, options.workers)
        studies[name] = study_array(trials, distances, scenario, trials_per_row, options.seed)

    reach = concat_labelled({name: study.reach for name, study in studies.items()}, "detector")
    reach.insert(1, "photons_per_s", reach.pop("strength") * emission)
    activity = ""
    if spectrum.per_decay:
        reach.insert(1, "activity_bq", reach["photons_per_s"] / spectrum.get_photons_per_decay())
        activity = f"{emission / spectrum.get_photons_per_decay():.3g} Bq, "
    target = f"{math.degrees(scenario.target):.3g}°"
    notes = [
        f"Source: {spectrum.name}, {activity}{emission:.3g} photons/s into 4π, counted for {time:g} s. "
        f"Its strength is {'unknown' if options.unknown_activity else 'known'}. "
        + (f"Background: {background:g} counts/s, flat and fitted." if background else "No background."),
        f"Prior: {describe_field_of_view(prior)}.",
        "Mean errors of direction and of distance. bound is the Cramér–Rao bound. error is the posterior's, on "
        f"simulated counts ({POLAR_BAND_COUNT * trials_per_row} exposures per distance): use it for planning.",
        f"time_needed_s and reach_mm are for a mean direction error of {target}. They are empty if it is not met.",
    ]
    by_distance = concat_labelled({name: study.by_distance for name, study in studies.items()}, "detector")
    tables = {
        f"By distance, in {time:g} s": by_distance.drop(columns="time_s"),
        f"How far for {target} in {time:g} s": reach,
    }
    all_angles = {"theta_low_deg": 0.0, "theta_high_deg": math.degrees(prior.max_polar)}
    maps = {
        name: pd.concat([study.by_polar_band, study.by_time.assign(**all_angles)]) for name, study in studies.items()
    }
    return Limits(notes, tables, concat_labelled(maps, "detector"), trial_count), studies


def _parse_emission(spectrum: Spectrum, options: LimitOptions) -> float:
    """Return the photons per second into 4π."""
    if options.activity is not None and options.emission is not None:
        raise InputError("give an activity or an emission, not both")
    if options.activity is not None and not spectrum.per_decay:
        raise InputError(
            f"an activity counts decays, but {spectrum.name} has no yield per decay: give a nuclide, "
            "lines with yields like 11.6keV:0.0026, or --emission in photons per second"
        )
    if options.emission is not None or not spectrum.per_decay:
        return parse_positive(options.emission, RATE, "emission", 1e18) or _DEFAULT_EMISSION
    activity = parse_positive(options.activity, ACTIVITY, "activity", 1e18) or _DEFAULT_ACTIVITY
    return activity * spectrum.get_photons_per_decay()


def _select_distances(arrays: dict[str, PixelArray], options: LimitOptions) -> tuple[SourcePrior, list[float]]:
    """Return one prior for all the arrays, and the distances to study within it."""
    priors = (create_field_of_view(array, options, compute_occupied_box(array)) for array in arrays.values())
    prior = max(priors, key=lambda candidate: candidate.nearest)
    if options.at is None:
        centres = np.geomspace(prior.nearest, prior.furthest, 2 * _DEFAULT_DISTANCE_COUNT + 1)[1::2]
        return prior, sorted({float(np.clip(round_to_two_digits(r), prior.nearest, prior.furthest)) for r in centres})
    distances = sorted(
        {parse_positive(text, LENGTH, "at", MAX_TABLE_DISTANCE) for text in np.array(options.at, object, ndmin=1)}
    )
    if not 1 <= len(distances) <= MAX_DISTANCES:
        raise InputError(f"give from 1 to {MAX_DISTANCES} distances, not {len(distances)}")
    if options.distance is None:
        nearest, furthest = min(prior.nearest, distances[0] / 1.25), max(prior.furthest, distances[-1] * 1.25)
        prior = SourcePrior(max(nearest, MIN_TABLE_DISTANCE), min(furthest, MAX_TABLE_DISTANCE), prior.max_polar)
    if distances[0] < prior.nearest or distances[-1] > prior.furthest:
        raise InputError(f"--at must lie within the range of distances, {prior.nearest:g} to {prior.furthest:g} mm")
    return prior, distances
