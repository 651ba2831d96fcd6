"""Fixed inputs and initial parameter values for plate calibration."""

from dataclasses import replace

import numpy as np

from scintloc.detector.plate import Plate
from scintloc.particles.calibration import channels
from scintloc.particles.calibration.grid import CorrectionGrid
from scintloc.particles.calibration.runs import BeamSettings, Run, compute_trimmed_mean, simulate_transport
from scintloc.particles.geometry import get_bounds, is_inside
from scintloc.particles.posterior.samples import simulate_readings
from scintloc.particles.prior import parse_event_prior
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.errors import InputError

MIN_EVENTS = 50
COARSE_FIT_EVENTS = 2500
_READOUT_STREAM = 7


class UnusablePlateError(InputError):
    """The run has no usable signal from this plate. The other plates of a stack can still be calibrated."""


class CalibrationInputs:
    """One plate's selected events, integration grid and initial calibration.

    `run` holds the events with a particle: only the tagged ones, if there are at least `MIN_EVENTS`. `light_factor` is
    the ratio of the plate's light at its position in a stack to its light in isolation.
    """

    def __init__(
        self, plate: Plate, run: Run, pedestal_run: Run | None, options: BeamSettings, light_factor: float
    ) -> None:
        if np.isnan(run.readings).all():
            raise UnusablePlateError("all of its readings are empty")
        self.plate, self.options = plate, options
        self._beam, self._light_factor = options.create_beam(plate), light_factor
        self.grid = CorrectionGrid(plate, parse_event_prior(region=options.region).get_region_on(plate))
        self.pedestal_source = "the pedestal run" if pedestal_run else "the events that missed it"
        dark_readings = pedestal_run.readings if pedestal_run else channels.select_dark_events(run.readings)
        self.dark_level = None if dark_readings is None else channels.estimate_pedestals(dark_readings)

        nominal = PlateCalibration.from_description(plate)
        adc_max = nominal.sipms.adc_max
        adc_max = np.where(np.isfinite(adc_max), adc_max, channels.estimate_adc_limit(run.readings))
        initial = self.replace_electronics(nominal, adc_max=adc_max)
        noisy = initial.sipms.noise > 5 * np.median(initial.sipms.noise)
        expected = self.simulate_run(initial, COARSE_FIT_EVENTS, None).readings
        readings = _select_lit_events(run, initial, noisy).readings
        self.channel_states = channels.classify_channels(readings, expected, initial.sipms)
        initial = replace(initial, masked=np.array(self.channel_states) != "ok")
        if initial.masked.all():
            raise UnusablePlateError("no sensor responds to light")

        run = _select_lit_events(run, initial, initial.masked)
        has_tag = ~np.isnan(run.tags).all(axis=1)
        self.is_tagged = bool(has_tag.sum() >= MIN_EVENTS)
        self.run = self._select_on_plate(run.take(has_tag)) if self.is_tagged else run.remove_tags()
        self.has_deposits = bool(np.sum(self.run.deposits > 0) >= MIN_EVENTS)
        self.assumes_muons = options.is_default and not self.has_deposits
        if self.has_deposits:
            self._match_deposits(nominal)
        initial = self._estimate_gains(self._estimate_gains(initial))
        thresholds = channels.estimate_thresholds(self.run.readings, initial.sipms)
        self.initial_calibration = self.replace_electronics(initial, threshold=thresholds)

    def replace_electronics(self, calibration: PlateCalibration, **fields: np.ndarray) -> PlateCalibration:
        """Replace `fields` of the electronics, and adjust pedestal and noise to preserve a measured dark level."""
        sipms = calibration.sipms._replace(**fields)
        if self.dark_level is not None:
            (level, noise), zeros = self.dark_level, np.zeros(len(sipms.gain))
            dark_counts = sipms._replace(pedestal=zeros, noise=zeros)
            electronic_noise = np.sqrt(np.maximum(noise**2 - dark_counts.compute_variance(zeros), 0))
            sipms = sipms._replace(
                pedestal=np.where(np.isnan(level), sipms.pedestal, level - dark_counts.compute_mean(zeros)),
                noise=np.where(np.isnan(level), sipms.noise, electronic_noise),
            )
        return replace(calibration, sipms=sipms)

    def simulate_run(self, calibration: PlateCalibration, count: int, template: Run | None) -> Run:
        """Simulate `count` events under `calibration`, on the tagged tracks of `template`, and keep the lit ones."""
        transport, tags = simulate_transport(self.plate, calibration.light_maps, self._beam, count, template)
        readings = simulate_readings(calibration, transport.photons * self._light_factor, _READOUT_STREAM)
        run = Run(readings, tags, np.full((count, 3), np.nan), transport.deposit[:, 0])
        return run.take(channels.is_lit(readings, calibration.sipms, calibration.masked))

    def _select_on_plate(self, run: Run) -> Run:
        outline = self.plate.outline
        points = np.where(np.isnan(run.tags), np.mean(outline, axis=0), run.tags)
        inside = is_inside(outline, points, self.plate.thickness)
        if inside.mean() < 0.8:
            low, high = get_bounds(outline)
            raise InputError(
                f"{1 - inside.mean():.0%} of the tagged positions lie off the plate, which spans x from {low[0]:g} to "
                f"{high[0]:g} mm and y from {low[1]:g} to {high[1]:g} mm. Give true_x_mm and true_y_mm in that frame"
            )
        return run.take(inside)

    def _match_deposits(self, nominal: PlateCalibration) -> None:
        simulated = self.simulate_run(nominal, 4 * COARSE_FIT_EVENTS, self.run)
        self._light_factor = compute_trimmed_mean(self.run.deposits) / compute_trimmed_mean(simulated.deposits)
        if self.options.is_default and self._light_factor > 3 and self.plate.scintillator.birks:
            raise InputError(
                "the true deposits are too large for muons, and quenching depends on the particle: give --particle"
            )

    def _estimate_gains(self, calibration: PlateCalibration) -> PlateCalibration:
        """Scale each gain by the ratio of the measured to the simulated interdecile range."""
        unlimited = self.replace_electronics(calibration, adc_max=calibration.sipms.adc_max + np.inf)
        measured = channels.compute_ranges(self.run.readings)
        simulated = channels.compute_ranges(self.simulate_run(unlimited, COARSE_FIT_EVENTS, self.run).readings)
        valid = (measured > 0) & (simulated > 0) & ~calibration.masked
        ratios = np.divide(measured, simulated, where=valid, out=np.ones(len(measured)))
        ratios[~valid] = np.median(ratios[valid]) if valid.any() else 1.0
        return self.replace_electronics(calibration, gain=calibration.sipms.gain * ratios)


def _select_lit_events(run: Run, calibration: PlateCalibration, masked: np.ndarray) -> Run:
    lit = channels.is_lit(run.readings, calibration.sipms, masked)
    if lit.sum() < MIN_EVENTS:
        raise UnusablePlateError(f"{lit.sum()} events have light above the pedestal, and a fit needs {MIN_EVENTS}")
    return run.take(lit)
