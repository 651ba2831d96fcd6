"""Fit a stack's networks to tracks simulated from its prior: one per distinct plate, then two for the error bars."""

import hashlib

import numpy as np

from scintloc.learning.conformal import COVERAGE
from scintloc.learning.numpy_backend import BATCH_SIZE
from scintloc.learning.quantile_network import FlagTarget, QuantileTarget, fit_quantile_network
from scintloc.particles.geometry import is_inside
from scintloc.particles.posterior import track_sampler
from scintloc.particles.posterior.energy_loss import build_quenching_table, create_interval_targets
from scintloc.particles.posterior.features import PlateEncoder, create_encoder
from scintloc.particles.posterior.networks import (
    MAX_TRAINING_VALUES,
    ClippedNetwork,
    compute_limits,
    fit_position_network,
    require_light,
    scale_steps,
)
from scintloc.particles.posterior.samples import (
    EventSimulator,
    SimulatedEvents,
    corrupt_light,
    expand_to_channels,
    simulate_readings,
)
from scintloc.particles.posterior.track import LET, TrackSolver
from scintloc.particles.posterior.track_fit import StackFeatures, TrackFit, TrackFitter, create_track_model
from scintloc.particles.prior import EventPrior
from scintloc.particles.track_line import compute_angle_between_lines
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.threads import map_ranges

_MAX_PLATE_EVENTS, _PLATE_BUDGET, _PLATE_STEPS = 160_000, 4e6, 3000
_MAX_TRACKS, _TRACK_BUDGET, _SUMMARY_STEPS = 50_000, 1.6e6, 700
_HELD_OUT_FRACTION = 0.3
_NO_SINGLE_TRACK_FALSE_RATE = 3e-3
_MIN_TRAINING_ROWS = 50


def train_stack(calibration: PlateCalibration, prior: EventPrior, effort: float, workers: int | None) -> TrackSolver:
    stack, simulator = calibration.detector, EventSimulator(calibration, prior, workers)
    encoders = [
        None if calibration.masked[channels].all() else create_encoder(calibration, index, plate.outline)
        for index, (plate, channels) in enumerate(zip(stack.plates, stack.channel_slices, strict=True))
    ]
    count = simulator.limit_event_count(_MAX_PLATE_EVENTS * effort, _PLATE_BUDGET * effort)
    # Under a uniform flux, a plate's posterior is its likelihood, so the plates' posteriors can be multiplied.
    events = simulator.simulate_events(count, 0, is_uniform_flux=True)
    networks = _fit_plate_networks(calibration, prior, encoders, events, effort)
    fitter = TrackFitter(create_track_model(calibration, prior), encoders, networks)

    count = simulator.limit_event_count(_MAX_TRACKS * effort, _TRACK_BUDGET * effort)
    events = simulator.simulate_events(count, 1, prior.is_uniform_flux(stack))
    readings = _simulate_readings_with_faults(calibration, events.photons)

    def fit_batch(start: int, stop: int) -> TrackFit:
        fit = fitter.fit_tracks(readings[start:stop])[0]
        return fit._replace(rows=fit.rows + start)

    batches = map_ranges(fit_batch, len(readings), 4096, workers, "Fitting tracks")
    fit = TrackFit(*map(np.concatenate, zip(*batches, strict=True)))
    require_light(int(np.sum(fit.rows < count)), prior)
    is_complete = ~np.isnan(readings[fit.rows]).any(axis=1)
    return _fit_summary_networks(fitter, fit, events, is_complete, scale_steps(effort, _SUMMARY_STEPS))


def _group_plates(calibration: PlateCalibration, encoders: list[PlateEncoder | None]) -> list[dict[int, PlateEncoder]]:
    """The encoders by plate index, in groups of plates with an identical description and calibration."""
    stack, groups = calibration.detector, dict[tuple, dict[int, PlateEncoder]]()
    for index, (plate, channels, encoder) in enumerate(zip(stack.plates, stack.channel_slices, encoders, strict=True)):
        if encoder is not None:
            per_channel = calibration.masked[channels], calibration.spread[channels]
            arrays = calibration.maps[index].values, encoder.electronics, *per_channel
            digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
            groups.setdefault((plate.fingerprint, digest), {})[index] = encoder
    return list(groups.values())


def _fit_plate_networks(
    calibration: PlateCalibration,
    prior: EventPrior,
    encoders: list[PlateEncoder | None],
    events: SimulatedEvents,
    effort: float,
) -> list[ClippedNetwork | None]:
    stack, groups = calibration.detector, _group_plates(calibration, encoders)
    step_count = scale_steps(effort / len(groups) ** 0.6, _PLATE_STEPS)
    # Counting noise is cheap to redraw, so each simulated event is used several times.
    required_count = step_count * BATCH_SIZE // 3 * len(groups) / max((events.path > 0).sum(axis=1).mean(), 1)
    count = max(int(min(required_count, MAX_TRAINING_VALUES / stack.channel_count)), len(events))
    events = events[np.arange(count) % len(events)]
    photons = np.concatenate([events.photons, corrupt_light(events.photons[: count // 8], 2)])
    features = StackFeatures.from_readings(encoders, simulate_readings(calibration, photons, 2))
    crossings = [events.line[:, :2] + z * events.line[:, 2:] for z in stack.plate_z]
    on_line = np.column_stack([is_inside(plate.outline, xy) for plate, xy in zip(stack.plates, crossings, strict=True)])
    stopped = (on_line & (features.states[:count] == track_sampler.DARK)).any(axis=1)

    networks: dict[int, ClippedNetwork] = {}
    for group in groups:
        inputs, targets = [], []
        for plate, encoder in group.items():
            rows, symmetry, plate_inputs = features.build_plate_inputs(plate)
            is_corrupt, rows = rows >= count, np.minimum(rows, count - 1)
            crossed = events.path[rows, plate] > 0
            positions = np.where(crossed, encoder.encode_positions(crossings[plate][rows], symmetry), np.nan)
            labels = np.where(is_corrupt, np.nan, [*positions, crossed, stopped[rows]])
            inputs.append(plate_inputs)
            targets.append(np.vstack([labels, is_corrupt], dtype=np.float32))
        order = np.random.default_rng(0).permutation(sum(map(len, inputs)))
        if len(order) >= _MIN_TRAINING_ROWS:  # a plate that these particles never reach has fewer
            network = fit_position_network(np.concatenate(inputs)[order], np.hstack(targets)[:, order], step_count, 0.0)
            networks |= dict.fromkeys(group, network)
    require_light(np.sum(features.states[:count, list(networks)] == track_sampler.LIT), prior)
    return [networks.get(plate) for plate in range(len(encoders))]


def _simulate_readings_with_faults(calibration: PlateCalibration, photons: np.ndarray) -> np.ndarray:
    """Readings for `photons`, followed by events that no single straight track produces. A few have unread plates."""
    rng, stack = np.random.default_rng(1), calibration.detector

    def select_plates(event_count: int, probability: float) -> np.ndarray:
        return expand_to_channels(stack, rng.random((event_count, len(stack.plate_z))) < probability)

    # In a mixed event, some plates are dark or have the light of another event of similar brightness.
    subset = photons[: len(photons) // 6]
    subset = subset[np.argsort(subset.sum(axis=1))]
    replaced = select_plates(len(subset), 0.3)
    mixed = np.where(replaced, np.roll(subset, 1, axis=0) * (rng.random((len(subset), 1)) < 0.8), subset)
    faults = corrupt_light(photons[: len(photons) // 4], 3), mixed[(mixed != subset).any(axis=1)]
    readings = simulate_readings(calibration, np.concatenate([photons, *faults]), 3)
    readings[select_plates(len(readings), 0.25) & (rng.random((len(readings), 1)) < 0.1)] = np.nan
    return readings


def _fit_summary_networks(
    fitter: TrackFitter, fit: TrackFit, events: SimulatedEvents, is_complete: np.ndarray, step_count: int
) -> TrackSolver:
    """`fit` has the rows of `events`, and then the faulty events. `is_complete` is False where a plate is unread."""
    count, hit = len(events), fit.hit
    is_valid = fit.rows < count
    held_out, valid_mask = is_valid & (fit.rows >= count * (1 - _HELD_OUT_FRACTION)), np.where(is_valid, 1, np.nan)
    events = events[np.minimum(fit.rows, count - 1)]
    energy = events.target_energy * valid_mask[:, None]
    total_energy = energy.sum(axis=1)
    angle = compute_angle_between_lines(fit.tracks[:, 2:4], events.line[:, 2:])
    angle[hit.sum(axis=1) < 2] = np.nan
    distance = np.hypot(*(fit.tracks[:, :2] - events.line[:, :2]).T)
    with np.errstate(divide="ignore", invalid="ignore"):
        quantiles = [
            QuantileTarget(np.log(angle / fit.tracks[:, track_sampler.CONE]) * valid_mask, COVERAGE),
            QuantileTarget(np.log(distance / fit.tracks[:, track_sampler.RADIUS]) * valid_mask, COVERAGE),
            *create_interval_targets(np.where(is_complete, total_energy, np.nan), fit.log_deposit),
            *create_interval_targets(total_energy / events.path.sum(axis=1), fit.log_let),
        ]
        plate_quantiles = create_interval_targets((energy / events.path)[hit], fit.plate_log_let)

    def fit_clipped(
        inputs: np.ndarray, targets: list[QuantileTarget], flags: list[FlagTarget], rows: np.ndarray
    ) -> ClippedNetwork:
        limits = compute_limits(inputs)
        return ClippedNetwork(fit_quantile_network(np.clip(inputs, *limits), targets, flags, rows, step_count), limits)

    track = fit_clipped(fit.track_inputs, quantiles, [FlagTarget(~is_valid, _NO_SINGLE_TRACK_FALSE_RATE)], held_out)
    plates = fit_clipped(fit.plate_inputs, plate_quantiles, [], np.repeat(held_out, hit.sum(axis=1)))
    log_let = track.compute_outputs(fit.track_inputs)[LET][0] + fit.log_let
    quenching = build_quenching_table(log_let, events.deposit.sum(axis=1, dtype=float), total_energy)
    log_let = plates.compute_outputs(fit.plate_inputs)[0] + fit.plate_log_let
    plate_quenching = build_quenching_table(log_let, events.deposit[hit], energy[hit])
    return TrackSolver(fitter, track, plates, quenching, plate_quenching, compute_limits(fit.log_let[is_valid]))
