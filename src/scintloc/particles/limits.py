"""The accuracy of a plate or stack: by the Cramér–Rao bound, and from reconstructed events."""

from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.inference.information import compute_covariance_bound, compute_fisher_information, compute_mean_radius
from scintloc.io.coordinates import compute_angle_between
from scintloc.io.findings import Limits, concat_labelled
from scintloc.options.limit import BeamOptions, LimitOptions
from scintloc.particles.geometry import add_z, get_bounds
from scintloc.particles.prior import EventPrior, parse_event_prior
from scintloc.particles.reconstructor import Reconstructor
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import light_map
from scintloc.simulation.beams import Beam, create_beam
from scintloc.simulation.particles import create_particle_job
from scintloc.simulation.tracks import Tracks

_DIFFERENCE_STEP = 0.5  # mm
_MIN_SIGMA = 0.01
_EVENTS_PER_BIN, _MAX_BINS = 100, 1600
_EVENTS_PER_BATCH, _MIN_EFFORT = 50_000, 0.1
_CENTRAL_FRACTION = 5 / 7  # of a plate's width: this part is reported separately from the rim


def create_beam_prior(options: BeamOptions) -> EventPrior:
    """The default is muons of 4 GeV, within 60° of the normal."""
    particle, energy = options.particle, options.energy
    if particle is None:
        particle, energy = "mu-", energy or "4GeV"
    return parse_event_prior(particle, energy, options.max_zenith or "60deg", options.region)


def describe_beam(prior: EventPrior) -> str:
    region = "the whole face" if prior.region is None else f"the central {prior.region:g} mm"
    return f"{prior.particle}{f' of {prior.energy}' if prior.energy else ''} over {region}, {prior.incidence}"


def create_beam_from_prior(detector: PlateDetector, prior: EventPrior) -> Beam:
    return create_beam(detector, None, **prior.to_options())


def get_default_trial_count(detector: PlateDetector) -> int:
    return 10_000 if detector.measures_tracks else 40_000


def compare_plates(
    detectors: dict[str, PlateDetector], options: LimitOptions
) -> tuple[Limits, dict[str, pd.DataFrame]]:
    """Return the result of `limit`, and the face map of each plate or stack."""
    count = options.get_trial_count(get_default_trial_count(next(iter(detectors.values()))))
    prior, summaries, maps = create_beam_prior(options), {}, {}
    for name, detector in detectors.items():
        events = simulate_errors(detector, prior, count, options.seed, options.workers)
        positions = events[["x_mm", "y_mm"]]
        offsets = (positions - (positions.max() + positions.min()) / 2).abs()
        central = (offsets <= _CENTRAL_FRACTION * offsets.max()).all(axis=1)
        subsets = {"all": events, "centre": events[central], "rim": events[~central]}
        if detector.measures_tracks:
            subsets["through every plate"] = events[events["plates_hit"] == len(detector.plates)]
        summaries[name] = summarise_errors(concat_labelled(subsets, "particles"), ["particles"]).reset_index()
        maps[name] = compute_face_map(events)
    notes = [
        f"Particles: {describe_beam(prior)}.",
        "Radial RMS errors in mm, and for stacks mean errors of direction. bound is the Cramér–Rao bound from photon "
        f"statistics. error is the posterior's, on {count:,} simulated particles, with δ-rays and ambiguous positions.",
        "The bound is for unbiased estimates, so near an edge, where the prior helps, the posterior can be below it.",
        f"The centre is the middle {_CENTRAL_FRACTION:.0%} of each axis.",
    ]
    tables = {"Accuracy": concat_labelled(summaries, "detector")}
    return Limits(notes, tables, concat_labelled(maps, "detector"), count), maps


def simulate_errors(
    detector: PlateDetector, prior: EventPrior, count: int, seed: int, workers: int | None
) -> pd.DataFrame:
    """Return a row per simulated particle: its true position, the bound there, and the error of `reconstruct`.

    If `count` is below the default, the effort of the posterior's fit is reduced in proportion.
    """
    effort = min(max(count / get_default_trial_count(detector), _MIN_EFFORT), 1.0)
    beam: dict[str, Any] = prior.to_options()
    job = create_particle_job(detector, **beam, events=count, seed=seed)
    reconstructor, parts = Reconstructor(detector, **beam, effort=effort, workers=workers), []
    for start in range(0, count, _EVENTS_PER_BATCH):
        stop = min(start + _EVENTS_PER_BATCH, count)
        tracks, passage = job.generate_tracks(start, stop), job.transport_events(start, stop)
        events = job.build_table(start, tracks, passage)
        errors = _compute_errors(detector, reconstructor.predict(events))
        errors["bound_mm"], angles = compute_track_bounds(
            detector.plates, np.array(detector.plate_z), tracks, passage.visible
        )
        if detector.measures_tracks:
            errors["bound_deg"], errors["plates_hit"] = np.degrees(angles), np.sum(passage.path > 0, axis=1)
        parts.append(errors)
    return pd.concat(parts, ignore_index=True)


def _compute_errors(detector: PlateDetector, results: pd.DataFrame) -> pd.DataFrame:
    """An event with no estimate is scored as one at the centre and along the axis, which penalises insensitivity."""
    truth, estimates = results[["true_x_mm", "true_y_mm"]].to_numpy(), results[["x_mm", "y_mm"]].to_numpy(float)
    centre = get_bounds(detector.plates[0].outline).mean(axis=0)
    errors = pd.DataFrame(truth, columns=["x_mm", "y_mm"])
    errors["error_mm"] = np.linalg.norm(np.where(np.isnan(estimates), centre, estimates) - truth, axis=1)
    if detector.measures_tracks:
        directions = results[["true_theta_deg", "true_phi_deg", "theta_deg", "phi_deg"]].fillna(0.0).to_numpy(float)
        angles = compute_angle_between(*np.radians(directions).T)
        errors["error_deg"] = np.degrees(np.minimum(angles, np.pi - angles))
    return errors


def compute_position_information(plate: Plate, points: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return the information (events, 2, 2) on x and y, for light emitted at `points` (events, 2) of the mid-plane.

    The amount of light is a nuisance parameter, whose prior has the variance of ln `visible` among these events.
    """
    emitted = visible[:, None] * plate.scintillator.light_yield
    sipms, efficiency = Sipms.from_electronics(plate.channel_electronics), light_map(plate).at
    positions = add_z(points)
    photons = emitted * efficiency(positions)
    derivatives = [
        (
            sipms.compute_mean(emitted * efficiency(positions + step))
            - sipms.compute_mean(emitted * efficiency(positions - step))
        )
        / (2 * _DIFFERENCE_STEP)
        for step in _DIFFERENCE_STEP * np.eye(3)[:2]
    ]
    derivatives.append((sipms.compute_mean(1.01 * photons) - sipms.compute_mean(0.99 * photons)) / 0.02)
    full = compute_fisher_information(np.stack(derivatives, axis=1), sipms.compute_variance(photons))
    sigma = max(float(np.log(visible[visible > 0]).std()), _MIN_SIGMA) if visible.any() else 1.0
    return full[:, :2, :2] - full[:, :2, 2:] * full[:, 2:, :2] / (full[:, 2:, 2:] + sigma**-2)


def compute_line_parameters(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Return each track's (x, y) at z = 0, and its slopes (dx/dz, dy/dz)."""
    slopes = tracks.direction[:, :2] / tracks.direction[:, 2:]
    return tracks.start[:, :2] - slopes * tracks.start[:, 2:], slopes


def compute_track_bounds(
    plates: tuple[Plate, ...], heights: np.ndarray, tracks: Tracks, visible: np.ndarray, error_floor: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds on a straight track's RMS position error at z = 0, and on its mean direction error.

    `visible` is (events, plates). `error_floor` is each plate's error per axis, in mm, with unlimited light.
    """
    intercepts, slopes = compute_line_parameters(tracks)
    information = np.zeros((len(slopes), 4, 4))
    for plate, z, light in zip(plates, heights, visible.T, strict=True):
        local = compute_position_information(plate, intercepts + z * slopes, light)
        local = np.linalg.solve(np.eye(2) + error_floor**2 * local, local) if error_floor else local
        information += np.kron(np.array([[1, z], [z, z * z]]), local)
    prior_sigmas = [*np.ptp(plates[0].outline, axis=0) / 12**0.5, *np.maximum(slopes.std(axis=0), _MIN_SIGMA)]
    covariance = compute_covariance_bound(information, np.array(prior_sigmas))
    # A change of slope rotates the track by cos θ perpendicular to its tilt, and by cos² θ parallel to it.
    cosine = np.abs(tracks.direction[:, 2, None, None])
    jacobian = cosine * (np.eye(2) - slopes[:, :, None] * slopes[:, None] * cosine**2 / (1 + cosine))
    direction_bound = compute_mean_radius(jacobian @ covariance[:, 2:, 2:] @ jacobian)
    return np.sqrt(covariance[:, 0, 0] + covariance[:, 1, 1]), direction_bound


def summarise_errors(events: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return, for each group, the radial RMS of the errors in mm and the mean of those in degrees."""
    lengths, angles = ["bound_mm", "error_mm"], [name for name in ("bound_deg", "error_deg") if name in events]
    groups = events.assign(**events[lengths] ** 2).groupby(by, sort=False)
    return pd.concat([groups.size().rename("events"), groups[lengths].mean() ** 0.5, groups[angles].mean()], axis=1)


def compute_face_map(events: pd.DataFrame) -> pd.DataFrame:
    """Return `summarise_errors` in nearly square bins over the irradiated area, with each bin's centre."""
    positions = events[["x_mm", "y_mm"]].to_numpy()
    low, size = positions.min(axis=0), np.ptp(positions, axis=0) + 1e-9
    side = np.sqrt(size.prod() / np.clip(len(events) / _EVENTS_PER_BIN, 4, _MAX_BINS))
    step = size / np.maximum(np.round(size / side), 1)
    x, y = (low + ((positions - low) // step + 0.5) * step).round(3).T
    return summarise_errors(events.assign(x_mm=x, y_mm=y), ["x_mm", "y_mm"]).sort_index().reset_index()
