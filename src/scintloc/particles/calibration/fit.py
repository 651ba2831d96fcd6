"""One iteration of a plate's calibration, and the uncertainty of its result.

The likelihood treats a track as a point, so each fit to the measured run is repeated on a run simulated with the
current calibration. Only the difference between the two fits updates the calibration. Oblique tracks, δ-rays and the
grid spacing bias both fits equally, and so cancel.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scintloc.particles.calibration.grid import OPTICS_TERM_COUNT, Blocks
from scintloc.particles.calibration.inputs import MIN_EVENTS, CalibrationInputs
from scintloc.particles.calibration.likelihood import (
    SCATTER_PRIOR_MEAN,
    SCATTER_PRIOR_WIDTH,
    BlockFit,
    PhotonSample,
    PriorWidths,
    fit_blocks,
)
from scintloc.particles.calibration.runs import Run
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.errors import InputError

_MIN_SIMULATED_EVENTS = 4000
_SIGNIFICANCE_SIGMAS = 3.0
# Relative uncertainty of the light per MeV: of the simulation alone, and with an unknown angular distribution.
_SCALE_ERROR, _DEFAULT_BEAM_SCALE_ERROR = 0.02, 0.10


@dataclass(frozen=True)
class FitState:
    """Until `add_uncertainty`, the calibration's `spread` is only the scatter that the simulation does not explain."""

    calibration: PlateCalibration
    blocks: Blocks  # the accumulated corrections to the map and the flux
    prior_widths: PriorWidths  # of the free blocks
    fits: tuple[BlockFit, ...] = ()  # of the last iteration: to the measured run, then to the simulated run

    @classmethod
    def from_inputs(cls, inputs: CalibrationInputs) -> FitState:
        blocks = {name: np.zeros(size) for name, size in inputs.grid.block_sizes.items()}
        return cls(inputs.initial_calibration, blocks, {"gain": 3.0, "scatter": SCATTER_PRIOR_WIDTH})

    def free_blocks(self, prior_widths: Mapping[str, float]) -> FitState:
        return replace(self, prior_widths={**self.prior_widths, **prior_widths})

    @property
    def excess_scatter(self) -> float:
        return float(self.calibration.spread.max())

    def compute_variances(self) -> np.ndarray:
        """The relative variance of a median signal, as (fits, 2): the counting term, then the constant term."""
        counting_variance = self.fits[0].sample.compute_relative_variance()
        return np.exp(np.array([fit.blocks["scatter"][:2] for fit in self.fits]) * (1, 2)) * (counting_variance, 1)


def refine_fit(inputs: CalibrationInputs, state: FitState, run: Run) -> FitState:
    grid, calibration = inputs.grid, state.calibration
    measured, simulated = _create_samples(inputs, state, run)
    if state.fits:
        log_light, scatters = state.fits[1].blocks["gain"], [fit.blocks["scatter"] for fit in state.fits]
    else:
        median_log_light = np.log(simulated.median_photons) - np.median(grid.log_map[:, ~calibration.masked])
        log_light, scatters = np.full(len(calibration.masked), median_log_light), [SCATTER_PRIOR_MEAN] * 2
    truth = {**state.blocks, "gain": log_light, "scatter": SCATTER_PRIOR_MEAN}
    reference = fit_blocks(grid, simulated, truth | {"scatter": scatters[1]}, truth, state.prior_widths)
    # The priors are centred on the description, shifted by the bias of the fit to the simulated run.
    prior_means = {name: reference.blocks[name] - block for name, block in state.blocks.items()}
    prior_means["scatter"] = SCATTER_PRIOR_MEAN
    fit = fit_blocks(grid, measured, {**reference.blocks, "scatter": scatters[0]}, prior_means, state.prior_widths)

    change = {name: fit.blocks[name] - reference.blocks[name] for name in truth}
    blocks = {**state.blocks, **{name: truth[name] + change[name] for name in ("optics", "shape", "flux")}}
    # Where cells saturate, the reading changes by a smaller factor than the light.
    sipms, photons = calibration.sipms, np.full(len(log_light), measured.median_photons)
    signal = sipms._replace(pedestal=0 * photons, dark=0 * photons).compute_mean
    calibration = inputs.replace_electronics(
        replace(calibration, maps=(grid.correct_map(blocks),)),
        gain=sipms.gain * np.where(calibration.masked, 1.0, signal(photons * np.exp(change["gain"])) / signal(photons)),
        pedestal=sipms.pedestal + change["pedestal"] * signal(photons),
    )
    return FitState(calibration, blocks, state.prior_widths, (fit, reference))


def _create_samples(inputs: CalibrationInputs, state: FitState, run: Run) -> list[PhotonSample]:
    """The samples of the measured run and of a simulation of it."""
    calibration, grid, template = state.calibration, inputs.grid, run
    count = max(len(run.readings), _MIN_SIMULATED_EVENTS)
    if "flux" in state.prior_widths:
        rng = np.random.default_rng(0)
        nodes = rng.choice(grid.nodes, count, p=grid.compute_hit_density(state.blocks))
        template = run.resize(count)._replace(tags=nodes + rng.uniform(-0.5, 0.5, nodes.shape) * grid.step)
    simulated = inputs.simulate_run(calibration, count, template)
    samples = [
        PhotonSample.from_readings(source.readings, source.tags, calibration.sipms, calibration.masked)
        for source in (run, simulated if inputs.is_tagged else simulated.remove_tags())
    ]
    if min(len(sample.photons) for sample in samples) < MIN_EVENTS // 2:
        raise InputError("nearly every event has its sensors saturated, unread or below their threshold")
    return samples


def match_scatter(inputs: CalibrationInputs, state: FitState, *, fit_efficiency: bool = False) -> FitState:
    """Assign the scatter that the simulated run lacks to `spread`.

    With `fit_efficiency`, the part that scales like counting noise is assigned to a lower efficiency instead. The two
    parts are separable only once the simulated run has as much scatter as the measured run.
    """
    measured, simulated = variances = state.compute_variances()
    covariances = np.array([fit.get_covariance("scatter")[:2, :2] for fit in state.fits])
    error = np.sqrt(np.einsum("fa,fab,fb->", variances * (1, 2), covariances, variances * (1, 2)))
    difference = measured.sum() - simulated.sum()
    if abs(difference) < _SIGNIFICANCE_SIGMAS * error and not state.excess_scatter:
        return state
    excess_variance, ratio = difference + state.excess_scatter**2, measured[0] / simulated[0]
    if not fit_efficiency or abs(np.log(ratio)) < _SIGNIFICANCE_SIGMAS * np.sqrt(covariances[:, 0, 0].sum()):
        ratio = 1.0
    # The bounds keep the excess variance above 0 and the efficiency below 1.
    sipms = state.calibration.sipms
    ratio = max(min(ratio, 1 + excess_variance / simulated[0]), sipms.efficiency.max(), 0.3)
    spread = np.full(len(sipms.gain), np.sqrt(max(excess_variance - (ratio - 1) * simulated[0], 0.0)))
    calibration = inputs.replace_electronics(
        state.calibration, efficiency=sipms.efficiency / ratio, gain=sipms.gain * ratio
    )
    return replace(state, calibration=replace(calibration, spread=spread))


def add_uncertainty(inputs: CalibrationInputs, state: FitState) -> tuple[PlateCalibration, np.ndarray]:
    """The calibration with its own uncertainty included, and each gain's error relative to the plate's mean gain."""
    fit, reference = state.fits
    live, terms = ~state.calibration.masked, inputs.grid.shape_terms[::11]
    identity, live_count = np.eye(len(live)), live.sum()
    # The derivative of ln(light) by each parameter, as (nodes, channels, parameters).
    jacobian = np.zeros((*terms.shape[:2], len(fit.covariance)))
    jacobian[:, :, fit.slices["gain"]] = identity
    gain_jacobian = jacobian[0] - jacobian[0, live].mean(axis=0)
    if "optics" in fit.slices:
        jacobian[:, :, fit.slices["optics"]] = terms[:, :, -OPTICS_TERM_COUNT:]
    if "shape" in fit.slices:
        jacobian[:, :, fit.slices["shape"]] = (terms[:, :, None] * identity[:, :, None]).reshape(*terms.shape[:2], -1)
    common_mode = jacobian[:, live].mean(axis=1, keepdims=True)
    covariance = (1 + len(fit.sample.photons) / len(reference.sample.photons)) * fit.covariance

    def propagate_variance(rows: np.ndarray) -> np.ndarray:
        return np.sum((rows @ covariance) * rows, axis=-1)

    # Subtracting the common mode reduces the variance of independent errors by the inverse of this factor.
    variance = propagate_variance(jacobian - common_mode).mean(axis=0) * live_count / max(live_count - 1, 1)
    if not inputs.is_tagged and live_count > 2:
        # A flood does not constrain a divergence-free displacement of the hits, which keeps it uniform. That is one of
        # the K − 1 functions that set the light fractions. No polynomial is exactly divergence-free, so the covariance
        # omits this mode: its variance is set to that of the other functions.
        correction = np.einsum("jkb,kb->jk", terms, state.blocks["shape"].reshape(len(live), -1))[:, live]
        variance += correction.var(axis=1, ddof=1).mean() / (live_count - 1)
    has_unknown_angles = inputs.assumes_muons and inputs.options.max_zenith is None
    scale_error = np.hypot(
        np.sqrt(propagate_variance(common_mode).mean()),
        [_DEFAULT_BEAM_SCALE_ERROR if has_unknown_angles else _SCALE_ERROR],
    )
    spread = np.where(live, np.sqrt(variance + state.excess_scatter**2), 0.0)
    calibration = replace(state.calibration, spread=spread, scale_error=scale_error)
    return calibration, np.where(live, np.sqrt(propagate_variance(gain_jacobian)), np.nan)
