"""The joint posterior of a straight track through a stack, with its deposit, and its LET overall and per plate."""

from dataclasses import dataclass

import numpy as np

from scintloc.detector.outline import Polygon
from scintloc.learning.serialisation import serialisable
from scintloc.particles.posterior import track_sampler
from scintloc.particles.posterior.energy_loss import compute_intervals
from scintloc.particles.posterior.networks import LOG_LIGHT_MARGIN, ClippedNetwork
from scintloc.particles.posterior.track_fit import TrackFitter
from scintloc.particles.results import LINE_COLUMNS, Status, list_track_columns, select_status
from scintloc.particles.track_line import convert_slopes

# The outputs of the track's summary network
CONE, RADIUS, DEPOSIT, LET, NO_SINGLE_TRACK = 0, 1, slice(2, 5), slice(5, 8), 8


@serialisable("track-solver", "fitter track plates quenching plate_quenching log_let_limits")
@dataclass(frozen=True, eq=False)
class TrackSolver:
    """The light does not determine the sense of travel along the line, so the direction points towards −z."""

    fitter: TrackFitter
    track_network: ClippedNetwork
    plate_network: ClippedNetwork
    quenching: np.ndarray
    plate_quenching: np.ndarray
    log_let_limits: np.ndarray

    block_size = 2048

    @property
    def columns(self) -> tuple[str, ...]:
        return list_track_columns(len(self.fitter.encoders))

    def solve_events(self, readings: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill `values` (columns, events). Return the statuses, and whether each event contradicts the prior."""
        fit, features, _ = self.fitter.fit_tracks(readings)
        outputs, rows, count = self.track_network.compute_outputs(fit.track_inputs), fit.rows, fit.hit.sum(axis=1)
        all_saturated, unread = features.all_saturated[rows], features.states == track_sampler.UNREAD

        radius = fit.tracks[:, track_sampler.RADIUS] * np.exp(outputs[RADIUS].clip(-3, 3))
        cone = np.minimum(fit.tracks[:, track_sampler.CONE] * np.exp(outputs[CONE].clip(-3, 3)), np.pi / 2)
        direction = np.where(count > 1, [*convert_slopes(fit.tracks[:, 2:4]), np.degrees(cone)], np.nan)
        log_let, unbounded = outputs[LET] + fit.log_let, all_saturated.any(axis=1)
        deposit, _ = compute_intervals(outputs[DEPOSIT] + fit.log_deposit, log_let[0], self.quenching, unbounded)
        deposit[:, unread[rows].any(axis=1)] = np.nan
        let, unbounded = compute_intervals(log_let, log_let[0], self.quenching, unbounded)
        log_let = self.plate_network.compute_outputs(fit.plate_inputs) + fit.plate_log_let
        plate_let, plate_unbounded = np.full((3, *fit.hit.shape), np.nan), np.zeros(fit.hit.shape, bool)
        plate_let[:, fit.hit], plate_unbounded[fit.hit] = compute_intervals(
            log_let, log_let[0], self.plate_quenching, all_saturated[fit.hit]
        )
        values[:], values[len(LINE_COLUMNS)] = np.nan, 0  # that row is plates_hit
        plate_rows = plate_let.transpose(2, 0, 1)
        values[:, rows] = np.vstack([fit.tracks[:, :2].T, radius, direction, count, deposit, let, *plate_rows])

        unexpected = np.abs(fit.log_let - fit.log_let.clip(*self.log_let_limits)) > LOG_LIGHT_MARGIN
        poor_fit, outside = outputs[NO_SINGLE_TRACK] > 0, fit.tracks[:, track_sampler.OUTSIDE_PRIOR] > 0.5
        conditions = {
            Status.ONE_PLATE: (count == 1) & ~poor_fit,
            Status.SATURATED: features.saturated[rows].any(axis=1),
            Status.AT_THE_EDGE_OF_THE_RANGE: outside,
            Status.UNEXPECTED_LIGHT: unexpected,
            Status.NO_SINGLE_TRACK: poor_fit,
            Status.LOWER_LIMIT: unbounded | plate_unbounded.any(axis=1),
        }
        status = np.where(unread.all(axis=1), Status.UNREAD, Status.NO_SIGNAL)
        contradicts_prior = np.zeros(len(readings), bool)
        status[rows], contradicts_prior[rows] = select_status(conditions), unexpected | outside
        return status, contradicts_prior

    def draw_samples(
        self, readings: np.ndarray, region: Polygon, count: int, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], float]:
        """`count` weighted lines for one event (1, channels), by column, and the log evidence up to a constant.

        The sampler is quasi-random and its prior includes the region, so `region` and `rng` are unused.
        """
        fit, _, sampler = self.fitter.fit_tracks(readings, count)
        columns = *sampler.points[:2], *convert_slopes(sampler.points[2:].T), sampler.weights
        names = "x_mm", "y_mm", "theta_deg", "phi_deg", "weight"
        return dict(zip(names, columns, strict=True)), float(fit.tracks[0, track_sampler.LOG_EVIDENCE])
