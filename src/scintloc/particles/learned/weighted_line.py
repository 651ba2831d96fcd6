"""A track through a stack from learned hits: a line weighted by their variances, and LET along it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scintloc.detector.plate import PlateDetector
from scintloc.learning.conformal import COVERAGE, INTERVAL_LEVELS, compute_group_quantiles
from scintloc.learning.primitives import lookup_rows
from scintloc.learning.serialisation import serialisable
from scintloc.particles.geometry import build_side_planes
from scintloc.particles.learned.data import LabelledEvents
from scintloc.particles.learned.hit_model import Hits
from scintloc.particles.results import Status, list_track_columns
from scintloc.particles.track_line import compute_angle_between_lines, convert_slopes, fit_weighted_line

_DEGREES_OF_FREEDOM = 4.0  # of the residuals' t distribution: a hit at an edge can be mistaken for one far inside
_REWEIGHTING_COUNT = 2
_MISFIT_LEVEL = 0.995  # the fraction of true single tracks that are not flagged
_MIN_PATH_FRACTION = 0.2  # of the thickness, for a plate's LET
_MIN_SPREAD = 1e-3


class Line(NamedTuple):
    """x and y are on the last axis. A spread is an uncalibrated error, which `TrackErrorBars` scales."""

    plates_hit: np.ndarray
    xy: np.ndarray
    slopes: np.ndarray
    xy_spread: np.ndarray
    angle_spread: np.ndarray
    misfit: np.ndarray
    energies: np.ndarray  # the deposit, the LET, and each plate's LET
    energy_spreads: np.ndarray
    energy_groups: np.ndarray  # conformal groups: for a track, its plates hit; for a plate, whether it is clipped


def fit_line(stack: PlateDetector, hits: Hits, status: np.ndarray) -> Line:
    """`hits` and `status` have the plate on their second axis. A line needs a signal in two plates."""
    has_signal = status < Status.NO_SIGNAL
    z = np.array(stack.plate_z)[:, None]
    precision = weights = has_signal[..., None] / hits.variances
    for _ in range(_REWEIGHTING_COUNT + 1):
        xy, slopes, xy_variances, slope_variances, residuals = fit_weighted_line(z, hits.xy, weights)
        chi_squared = precision * residuals**2
        weights = precision * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + chi_squared)
    secant = np.sqrt(1 + (slopes * slopes).sum(axis=-1, keepdims=True))
    slope_spread = np.sqrt(slope_variances.sum(axis=-1, keepdims=True))

    thickness = np.array([plate.thickness for plate in stack.plates])
    crossed = _compute_crossed_fractions(stack, xy, slopes) * (status != Status.UNREAD)
    paths = crossed * thickness * secant
    deposit = np.where(has_signal, hits.deposit[..., 0], 0.0)
    spreads = np.maximum(np.log(hits.deposit[..., 2] / hits.deposit[..., 1]) / 3.3, _MIN_SPREAD)
    total_deposit = deposit.sum(axis=1, keepdims=True)
    total_spread = np.linalg.norm(deposit * spreads, axis=1, keepdims=True) / (total_deposit + 1e-20)
    # The particle missed, or did not reach, a plate with no signal.
    path = np.maximum((paths * has_signal).sum(axis=1, keepdims=True), _MIN_PATH_FRACTION * thickness.min())
    plate_let = np.where(has_signal & (crossed > _MIN_PATH_FRACTION), deposit / np.maximum(paths, 1e-9), np.nan)
    path_spread = np.minimum(slope_spread * np.sqrt(secant * secant - 1) / (secant * secant), 1.0)
    count = has_signal.sum(axis=1)
    return Line(
        count,
        xy,
        slopes,
        np.sqrt(xy_variances.sum(axis=-1)),
        (slope_spread / secant)[:, 0],
        chi_squared.sum(axis=(1, 2)),
        np.concatenate([total_deposit, total_deposit / path, plate_let], axis=1),
        np.concatenate([total_spread, np.hypot(np.concatenate([total_spread, spreads], axis=1), path_spread)], axis=1),
        np.concatenate([count[:, None], count[:, None], crossed < 0.999], axis=1),
    )


def _compute_crossed_fractions(stack: PlateDetector, xy: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the fraction (events, plates) of each plate's thickness over which the line is inside its outline."""
    planes = build_side_planes([plate.outline for plate in stack.plates])
    normals, offsets = planes[..., :2].reshape(-1, 2).T, planes[..., 2]
    z, half = np.array(stack.plate_z)[:, None], np.array([[plate.thickness / 2] for plate in stack.plates])
    outward = (slopes @ normals).reshape(len(xy), *offsets.shape)
    distances = (xy @ normals).reshape(len(xy), *offsets.shape) - offsets + outward * z
    # The z at which the line intersects each side, in half thicknesses from the mid-plane.
    intersection = -distances / (np.where(abs(outward) < 1e-9, 1e-9, outward) * half)
    is_exit = outward > -1e-9
    top = np.minimum(np.where(is_exit, intersection, 1.0).min(axis=-1), 1.0)
    bottom = np.maximum(np.where(is_exit, -1.0, intersection).max(axis=-1), -1.0)
    return np.maximum(top - bottom, 0.0) / 2


@serialisable("TrackBars", "line amounts")
@dataclass(frozen=True, eq=False)
class TrackErrorBars:
    """Conformal scale factors of a line's spreads. Each table has a row for each number of plates hit."""

    line_table: np.ndarray  # the radius and the cone per unit of spread, and the largest misfit of one straight track
    energy_table: np.ndarray  # (3 × rows, 2): the interval's ends in spreads, for deposit, LET and a plate's LET

    @classmethod
    def fit(cls, line: Line, truth: LabelledEvents) -> Self:
        group_count, count = truth.deposit.shape[1], np.where(line.plates_hit > 1, line.plates_hit, -1)
        angle = compute_angle_between_lines(line.slopes, truth.slopes)
        scores = (np.linalg.norm(line.xy - truth.xy, axis=1) / line.xy_spread, angle / line.angle_spread, line.misfit)
        table = [
            compute_group_quantiles(score[count > 0], count[count > 0], group_count, level)
            for score, level in zip(scores, (COVERAGE, COVERAGE, _MISFIT_LEVEL), strict=True)
        ]
        # Two hits always lie on a line.
        table[-1][:3] = np.inf
        true_energies = np.column_stack([truth.deposit[:, -1], truth.let[:, -1], truth.let[:, :-1]])
        with np.errstate(all="ignore"):
            residuals = np.log(true_energies / line.energies) / line.energy_spreads
        residuals[count < 0, 1:] = np.nan
        ends = [
            [
                compute_group_quantiles(
                    residuals[:, columns].ravel(), line.energy_groups[:, columns].ravel(), group_count, end
                )
                for columns in (0, 1, slice(2, None))
            ]
            for end in INTERVAL_LEVELS[1:]
        ]
        return cls(np.column_stack(table).astype(np.float32), np.reshape(ends, (2, -1)).T.astype(np.float32))

    def compute_columns(self, line: Line, has_upper_limit: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the result columns, and whether no single track fits."""
        scales, plates = lookup_rows(self.line_table, line.plates_hit), len(self.line_table) - 1
        radius, cone = scales[:, 0] * line.xy_spread, np.minimum(np.degrees(scales[:, 1] * line.angle_spread), 90.0)
        line_columns = np.stack([*line.xy.T, radius, *convert_slopes(line.slopes), cone])
        line_columns = np.where(line.plates_hit > 1, line_columns, np.nan)
        table_rows = line.energy_groups + len(self.line_table) * np.minimum(np.arange(plates + 2), 2)
        ends = lookup_rows(self.energy_table, table_rows)
        energies = np.where(line.plates_hit[:, None] > np.minimum(np.arange(plates + 2), 1), line.energies, np.nan)
        limits = energies[..., None] * np.exp(np.clip(ends * line.energy_spreads[..., None], -30.0, 30.0))
        low, high = np.minimum(limits[..., 0], energies), np.maximum(limits[..., 1], energies)
        high = np.where(has_upper_limit[:, None], high, np.nan)
        triples = np.stack([energies, low, high], axis=-1).reshape(len(energies), -1)
        columns = zip(list_track_columns(plates), [*line_columns, line.plates_hit, *triples.T], strict=True)
        return dict(columns), line.misfit > scales[:, 2]
