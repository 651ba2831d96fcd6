"""Diagnostics of a plate's calibration: a table of channels, a summary, and a check on held-out events."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scintloc.detector.plate import Plate
from scintloc.io.events import Events
from scintloc.particles.calibration.fit import FitState
from scintloc.particles.calibration.inputs import CalibrationInputs
from scintloc.particles.calibration.runs import Run
from scintloc.particles.posterior.estimator import PosteriorEstimator
from scintloc.particles.prior import parse_event_prior
from scintloc.physics.sipm import Sipms
from scintloc.response.plate_calibration import PlateCalibration

_HELD_OUT_EFFORT = 0.1


def build_channel_table(calibration: PlateCalibration, states: list[str], gain_errors: np.ndarray) -> pd.DataFrame:
    """`relative_gain` is the reading per photon over the description's, normalised to a mean of 1 in each plate."""
    sipms, nominal = calibration.sipms, Sipms.from_electronics(calibration.detector.channel_electronics)
    live = np.where(calibration.masked, np.nan, 1.0)
    relative_gain = live * sipms.gain * sipms.efficiency / (nominal.gain * nominal.efficiency)
    for channels in calibration.detector.channel_slices:
        if not calibration.masked[channels].all():
            relative_gain[channels] /= np.nanmean(relative_gain[channels])
    return pd.DataFrame(
        {
            "channel": calibration.detector.channel_names,
            "state": states,
            "pedestal": sipms.pedestal,
            "noise": sipms.noise,
            "gain": live * sipms.gain,
            "efficiency": live * sipms.efficiency,
            "relative_gain": relative_gain,
            "relative_gain_error": relative_gain * gain_errors,
            "spread": live * calibration.spread,
        }
    )


def summarise_fit(inputs: CalibrationInputs, state: FitState, calibration: PlateCalibration) -> list[str]:
    """Sentences on what was fitted and what was assumed."""
    events = "tagged hits, leaving out any with no tag" if inputs.is_tagged else "unlabelled events"
    lines = [f"Fitted to {len(inputs.run.readings):,} {events}."]
    if "optics" in state.prior_widths or "shape" in state.prior_widths:
        change = inputs.grid.compute_log_correction(state.blocks)[:, ~calibration.masked].std()
        assumption = "" if inputs.is_tagged else ", assuming a uniform flood"
        lines.append(
            f"The light response was learned{assumption}. It differs from the description's by {change:.1%} rms."
        )
    else:
        lines.append("The light response is the description's.")
    if "flux" in state.prior_widths:
        lines.append("The flood is uneven, and its density was fitted too.")
    if inputs.dark_level is not None:
        lines.append(f"Pedestals and noise come from {inputs.pedestal_source}.")
    elif "pedestal" in state.prior_widths:
        lines.append("The description's pedestals did not fit, and were refitted. A pedestal run gives better ones.")
    else:
        lines.append("Pedestals and noise are the description's, and were not measured: give --background for that.")
    if not np.array_equal(calibration.sipms.adc_max, Sipms.from_electronics(inputs.plate.channel_electronics).adc_max):
        lines.append(f"Readings saturate at {calibration.sipms.adc_max.min():g}.")
    if state.excess_scatter > 0.005:
        lines.append(
            f"Signals scatter by {state.excess_scatter:.1%} more than the simulation's, which widens the error bars."
        )
    basis = "the true deposits" if inputs.has_deposits else "the specified particles"
    if inputs.assumes_muons:
        basis = "the events being " + ("muons" if inputs.options.max_zenith else "cosmic muons")
    return [*lines, f"The energy scale is based on {basis}, and is uncertain by {calibration.scale_error[0]:.0%}."]


class HeldOutCheck(NamedTuple):
    """Events that were excluded from a calibration's fit, reconstructed without the calibration and with it."""

    plate: Plate
    run: Run
    before: pd.DataFrame
    after: pd.DataFrame

    @classmethod
    def from_run(
        cls, inputs: CalibrationInputs, calibration: PlateCalibration, run: Run, workers: int | None
    ) -> HeldOutCheck:
        options = inputs.options
        prior = parse_event_prior(options.particle, options.energy, options.max_zenith, options.region)
        before, after = (
            PosteriorEstimator(candidate, prior, _HELD_OUT_EFFORT, workers).predict(
                Events.from_readings(run.readings), workers
            )
            for candidate in (PlateCalibration.from_description(inputs.plate), calibration)
        )
        return cls(inputs.plate, run, before, after)

    def compare_metrics(self) -> pd.DataFrame:
        metrics = {"before": self._compute_metrics(self.before), "after": self._compute_metrics(self.after)}
        return pd.DataFrame(metrics, dtype=float).dropna(how="all").reset_index(names="figure")

    def _compute_metrics(self, hits: pd.DataFrame) -> dict[str, float]:
        # The distance uses only the coordinates that are tagged.
        distances = ((hits[["x_mm", "y_mm"]] - self.run.tags) ** 2).sum(axis=1, min_count=1) ** 0.5
        deposit_ratios = hits["deposit_mev"] / np.where(self.run.deposits > 0, self.run.deposits, np.nan)
        return {
            "position RMSE, mm": np.sqrt((distances**2).mean()),
            "90% radius holds the tag, %": 100 * (distances <= hits["radius_mm"])[distances.notna()].mean(),
            "median radius, mm": hits["radius_mm"].median(),
            "status ok, %": 100 * (hits["status"] == "ok").mean(),
            "mean x, mm": hits["x_mm"].mean(),
            "mean y, mm": hits["y_mm"].mean(),
            "median deposit, MeV": hits["deposit_mev"].median(),
            "median deposit error, %": 100 * (deposit_ratios - 1).abs().quantile(0.5),
        }
