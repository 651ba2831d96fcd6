"""Calibrate a plate, or each plate of a stack."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.particles.calibration.diagnostics import HeldOutCheck, build_channel_table, summarise_fit
from scintloc.particles.calibration.fit import add_uncertainty, match_scatter, refine_fit
from scintloc.particles.calibration.inputs import COARSE_FIT_EVENTS, MIN_EVENTS, CalibrationInputs, UnusablePlateError
from scintloc.particles.calibration.runs import BeamSettings, Run, compute_trimmed_mean, simulate_transport
from scintloc.particles.calibration.selection import fit_plate
from scintloc.physics.sipm import Sipms
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress

_HELD_OUT_FRACTION, _MAX_HELD_OUT_EVENTS = 0.2, 2000
_LIGHT_FACTOR_BUDGET = 300_000  # a particle costs 8 plus its squared charge
_MAX_EXCESS_SCATTER = 0.5


class _PlateResult(NamedTuple):
    calibration: PlateCalibration
    channel_states: list[str]
    gain_errors: np.ndarray
    summary: list[str]
    check: HeldOutCheck | None = None


def calibrate_plates(
    detector: PlateDetector,
    runs: list[Run],
    pedestal_runs: list[Run] | None,
    options: BeamSettings,
    response: str | None,
    *,
    check: bool = False,
    workers: int | None = None,
) -> tuple[PlateCalibration, dict[str, HeldOutCheck]]:
    """Some events are held out until the last iteration. With `check`, they are reconstructed before it."""
    results, is_stack = {}, detector.measures_tracks
    light_factors = _compute_light_factors(detector, options, runs[0]) if is_stack else [1.0]
    with show_progress("Calibrating", len(runs)) as advance:
        for index, (plate, run) in enumerate(zip(detector.plates, runs, strict=True)):
            name = f"Plate {index}" if is_stack else detector.name
            pedestal_run = pedestal_runs[index] if pedestal_runs else None
            try:
                inputs = CalibrationInputs(plate, run, pedestal_run, options, light_factors[index])
                results[name] = _calibrate_plate(inputs, response, check, workers)
            except InputError as error:
                if not (is_stack and isinstance(error, UnusablePlateError)):
                    raise InputError(f"cannot calibrate {name}: {error}") from None
                warnings.warn(f"{name} is masked: {error}", stacklevel=2)
                masked, count = PlateCalibration.from_description(plate), len(plate.sensors)
                masked.masked[:] = True
                results[name] = _PlateResult(masked, ["dead"] * count, np.full(count, np.nan), [f"Masked: {error}."])
            advance(1)
    calibration, checks = _merge_results(detector, results), {name: r.check for name, r in results.items() if r.check}
    if checks:
        table = pd.concat(item.compare_metrics().assign(events=len(item.after), plate=n) for n, item in checks.items())
        calibration.diagnostics["held_out"] = (table if is_stack else table.drop(columns="plate")).to_dict("list")
    return calibration, checks


def _compute_light_factors(stack: PlateDetector, options: BeamSettings, run: Run) -> list[float]:
    """Each plate's light over its light in isolation: ions slow down, and oblique tracks miss the outer plates."""
    count = max(int(_LIGHT_FACTOR_BUDGET / (8 + options.create_beam(stack).mean_squared_charge)), COARSE_FIT_EVENTS)
    has_directions = not np.isnan(run.directions).all()

    def simulate_light(detector: PlateDetector) -> np.ndarray:
        transport, _ = simulate_transport(detector, None, options.create_beam(detector), count)
        light = transport.visible / np.where(transport.path > 0, transport.path if has_directions else 1.0, np.nan)
        return np.array([compute_trimmed_mean(column) for column in light.T])

    isolated = {plate: simulate_light(plate)[0] for plate in set(stack.plates)}
    return np.nan_to_num(simulate_light(stack) / [isolated[plate] for plate in stack.plates], nan=1.0).tolist()


def _calibrate_plate(inputs: CalibrationInputs, response: str | None, check: bool, workers: int | None) -> _PlateResult:
    run, count = inputs.run, len(inputs.run.readings)
    held_out_count = max(min(int(_HELD_OUT_FRACTION * count), _MAX_HELD_OUT_EVENTS, count - MIN_EVENTS), 0)
    state = fit_plate(inputs, run.take(slice(held_out_count, None)), response)
    held_out = None
    if check and held_out_count:
        held_out = HeldOutCheck.from_run(inputs, add_uncertainty(inputs, state)[0], run.resize(held_out_count), workers)
    state = match_scatter(inputs, refine_fit(inputs, state, run), fit_efficiency=True)
    if not state.excess_scatter < _MAX_EXCESS_SCATTER:
        raise InputError(
            "its readings do not follow any light response near the description's. "
            "Check which sensor is on which channel, and that the tags are this plate's"
        )
    calibration, errors = add_uncertainty(inputs, state)
    return _PlateResult(calibration, inputs.channel_states, errors, summarise_fit(inputs, state, calibration), held_out)


def _merge_results(detector: PlateDetector, results: dict[str, _PlateResult]) -> PlateCalibration:
    plates, states, gain_errors, summaries, _ = zip(*results.values(), strict=True)
    sipms = Sipms(*np.hstack([plate.sipms for plate in plates]))
    masked, spread, scale_error = (
        np.concatenate([getattr(plate, name) for plate in plates]) for name in ("masked", "spread", "scale_error")
    )
    merged = PlateCalibration(detector, tuple(plate.maps[0] for plate in plates), sipms, masked, spread, scale_error)
    if merged.masked.all():
        raise InputError(f"cannot calibrate {detector.name}: no plate has enough events with light")
    channel_table = build_channel_table(merged, np.concatenate(states).tolist(), np.concatenate(gain_errors))
    summary = [f"{name}: {' '.join(result.summary)}" for name, result in results.items()]
    merged.diagnostics.update(
        channels=channel_table.to_dict("list"), summary=summary if len(plates) > 1 else summaries[0]
    )
    return merged
