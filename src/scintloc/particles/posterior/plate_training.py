"""Fit a single plate's posterior to events simulated from its prior."""

from dataclasses import replace

import numpy as np

from scintloc.learning.conformal import COVERAGE, INTERVAL_LEVELS
from scintloc.learning.numpy_backend import BATCH_SIZE, run_network
from scintloc.learning.quantile_network import FlagTarget, QuantileTarget, fit_quantile_network
from scintloc.particles.geometry import create_grid, is_inside
from scintloc.particles.posterior.energy_loss import (
    WIDE_LEVELS,
    build_quenching_table,
    create_interval_targets,
)
from scintloc.particles.posterior.features import PlateFeatures, create_encoder
from scintloc.particles.posterior.networks import MAX_TRAINING_VALUES, fit_position_network, require_light, scale_steps
from scintloc.particles.posterior.plate import LET, PlateSolver, build_summary_inputs
from scintloc.particles.posterior.samples import EventSimulator, corrupt_light, simulate_readings
from scintloc.particles.prior import EventPrior
from scintloc.particles.results import Status
from scintloc.response.plate_calibration import PlateCalibration

_MAX_EVENTS, _SIMULATION_BUDGET = 500_000, 4e6
_POSITION_STEPS, _SUMMARY_STEPS = 4000, 1500
_MEAN_LOSS_WEIGHT = 6.0
_HELD_OUT_FRACTION = 0.15
_POOR_FIT_FALSE_RATE, _OUTSIDE_PRIOR_FALSE_RATE = 2e-3, 2e-4
_VALID, _CORRUPT, _OUTSIDE_PRIOR = range(3)  # the classes of the summary network's training events


def train_plate(calibration: PlateCalibration, prior: EventPrior, effort: float, workers: int | None) -> PlateSolver:
    detector, region = calibration.detector, prior.get_target_region(calibration.detector)
    encoder, simulator = create_encoder(calibration, 0, region), EventSimulator(calibration, prior, workers)
    count = simulator.limit_event_count(_MAX_EVENTS * effort, _SIMULATION_BUDGET * effort)
    events = simulator.simulate_events(count, 0, prior.is_uniform_flux(detector))
    # A track that only clips an edge has a deposit and an LET, but no position on the mid-plane.
    events.line[~is_inside(detector.plates[0].outline, events.line[:, :2])] = np.nan

    def simulate_features(photons: np.ndarray, stream: int) -> tuple[PlateFeatures, np.ndarray]:
        """The features and the indices of the events that have a signal."""
        features = encoder.extract_features(simulate_readings(calibration, photons, stream))
        lit = np.flatnonzero(features.status < Status.NO_SIGNAL)
        return features[lit], lit

    # Counting noise is cheap to redraw, so each simulated event is used several times.
    step_count, training_count = scale_steps(effort, _POSITION_STEPS), int(count * (1 - _HELD_OUT_FRACTION))
    row_count = min(step_count * BATCH_SIZE // 3, MAX_TRAINING_VALUES // len(encoder.channels))
    rows = np.arange(max(row_count, training_count)) % training_count
    features, lit = simulate_features(events.photons[rows], 1)
    require_light(len(lit), prior)
    positions = encoder.encode_positions(events.line[rows[lit], :2], features.symmetry)
    position_network = fit_position_network(features.values, positions, step_count, _MEAN_LOSS_WEIGHT)

    photons = [events.photons, corrupt_light(events.photons[: count // 4], 2)]
    if prior.max_zenith is not None or prior.region is not None:
        unrestricted = EventSimulator(calibration, replace(prior, max_zenith=None, region=None), workers)
        photons.append(unrestricted.simulate_events(count // 10, 3, is_uniform_flux=True).photons)
    features, lit = simulate_features(np.concatenate(photons), 4)
    classes = np.repeat(np.arange(len(photons)), list(map(len, photons)))[lit]
    valid_mask, events = np.where(classes == _VALID, 1, np.nan), events[np.minimum(lit, count - 1)]
    inputs, mean, rms = build_summary_inputs(encoder, position_network, features)
    energy, errors = events.target_energy[:, 0] * valid_mask, np.hypot(*(mean - events.line[:, :2].T))
    let = energy / np.where(events.path[:, 0] > 0, events.path[:, 0], np.nan)
    quantiles = [
        QuantileTarget(np.log(errors / rms) * valid_mask, COVERAGE),
        *create_interval_targets(energy, features.log_light),
        *create_interval_targets(let, features.log_light, INTERVAL_LEVELS if prior.has_spectrum else WIDE_LEVELS),
    ]
    flags = [
        FlagTarget(classes == _CORRUPT, _POOR_FIT_FALSE_RATE),
        FlagTarget(np.where(classes == _CORRUPT, np.nan, classes == _OUTSIDE_PRIOR), _OUTSIDE_PRIOR_FALSE_RATE),
    ]
    held_out = (classes == _VALID) & (lit >= training_count)
    summary_network = fit_quantile_network(inputs, quantiles, flags, held_out, scale_steps(effort, _SUMMARY_STEPS))

    # A heavy ion that clips a corner resembles any lighter particle, so including such tracks would remove the bound.
    log_let = np.where(np.isnan(errors), np.nan, run_network(summary_network, inputs)[LET][0] + features.log_light)
    quenching = build_quenching_table(log_let, events.deposit[:, 0], energy)
    prior_radius = np.quantile(np.hypot(*(create_grid(region, 2000) - encoder.centre).T), COVERAGE)
    return PlateSolver(encoder, position_network, summary_network, quenching, prior_radius)
