"""The two classic estimators for a plate: the angle model on a grid, and the centroid of the light.

Neither has an error model, so they leave the radius and the intervals empty.
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.outline import Polygon, compute_area, compute_bounding_box
from scintloc.detector.plate import LARGE_FACES, Plate, PlateDetector
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import register_estimator
from scintloc.io.events import Events
from scintloc.learning.primitives import normalise_vectors
from scintloc.particles.estimator_setup import EventSetup
from scintloc.particles.geometry import add_z, create_grid, get_sensor_centres
from scintloc.particles.prior import EventPrior
from scintloc.particles.readings import convert_readings
from scintloc.particles.results import HIT_COLUMNS, Status, build_result_table, list_track_columns, select_status
from scintloc.particles.track_line import convert_slopes, fit_weighted_line
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import light_map
from scintloc.runtime.threads import get_worker_count

GRID_NODE_COUNT = 20_000


def create_analytic_grid(polygon: Polygon, node_count: int = GRID_NODE_COUNT) -> np.ndarray:
    """A grid that is offset from the plate's symmetry axes, so that equal counts do not tie two nodes."""
    return create_grid(polygon, node_count) + np.array([0.011, 0.029]) * math.sqrt(compute_area(polygon) / node_count)


def compute_angle_fractions(plate: Plate, points: np.ndarray) -> np.ndarray:
    """α / 2π (points, sensors), where α is the angle that a sensor subtends. On a large face, Ω / 4π instead."""
    fractions = []
    x, y = points[..., 0], points[..., 1]
    for face, patch in plate.sensor_patches:
        u0, u1, v0, v1 = compute_bounding_box(patch)
        if face < len(LARGE_FACES):
            depth = plate.thickness / 2
            corners = ((u1 - x, v1 - y, 1), (u0 - x, v1 - y, -1), (u1 - x, v0 - y, -1), (u0 - x, v0 - y, 1))
            solid = sum(sign * np.arctan(a * b / (depth * np.sqrt(a**2 + b**2 + depth**2))) for a, b, sign in corners)
            fractions.append(solid / (4 * np.pi))
        else:
            side = plate.sides[face - len(LARGE_FACES)]
            (ax, ay), (bx, by) = ((px - x, py - y) for px, py in (side.compute_point(u0), side.compute_point(u1)))
            angle = np.arctan2(np.abs(ax * by - ay * bx), ax * bx + ay * by)
            fractions.append(angle / (2 * np.pi) * (v1 - v0) / plate.thickness)
    return np.stack(fractions, axis=-1)


class PointEstimator(Estimator[Events]):
    """Estimates a position, and then the deposit that gives the total light there. Quenching is not corrected."""

    def __init__(self, plate: Plate, prior: EventPrior | None = None) -> None:
        self.plate, self.prior = plate, prior or EventPrior()
        self._sipms = Sipms.from_electronics(plate.channel_electronics)

    @classmethod
    def fit(cls, setup: EventSetup) -> Any:
        """For a stack, return the line through this estimator's hits."""
        plates = setup.detector.plates
        if not setup.detector.measures_tracks:
            return cls(plates[0], setup.prior)
        estimators = {plate: cls(plate) for plate in set(plates)}
        return LineThroughHits(setup.detector, [estimators[plate] for plate in plates])

    @abstractmethod
    def estimate_positions(self, photons: np.ndarray, workers: int | None = None) -> np.ndarray:
        """x and y (events, 2), from `photons` (events, sensors)."""

    def compute_photons_per_mev(self, positions: np.ndarray) -> np.ndarray:
        """The expected photons in all sensors, per MeV deposited at each position."""
        return light_map(self.plate).at(add_z(positions)).sum(axis=1) * self.plate.scintillator.light_yield

    def estimate_hits(self, readings: np.ndarray, workers: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each event's x and y, its deposit and its status. With no signal, the first two are NaN."""
        photons, status = convert_readings(self._sipms, readings)
        positions = self.estimate_positions(photons, workers)
        deposit = photons.sum(axis=1) / self.compute_photons_per_mev(positions)
        positions[status >= Status.NO_SIGNAL] = deposit[status >= Status.NO_SIGNAL] = np.nan
        return positions, deposit, status

    def predict(self, batch: Events, workers: int | None = None) -> pd.DataFrame:
        xy, deposit, status = self.estimate_hits(batch.readings, workers)
        let = deposit / (self.plate.thickness * self.prior.mean_secant)
        values = {"x_mm": xy[:, 0], "y_mm": xy[:, 1], "deposit_mev": deposit, "let_mev_per_mm": let}
        return build_result_table(HIT_COLUMNS, values, status)


class LineThroughHits(Estimator[Events]):
    """The least-squares line through the hits of one `PointEstimator` per plate. Its direction points towards −z."""

    def __init__(self, stack: PlateDetector, hit_estimators: list[PointEstimator]) -> None:
        self.detector, self.hit_estimators = stack, hit_estimators

    def predict(self, batch: Events, workers: int | None = None) -> pd.DataFrame:
        hits = [
            estimator.estimate_hits(batch.readings[:, channels], workers)
            for estimator, channels in zip(self.hit_estimators, self.detector.channel_slices, strict=True)
        ]
        xy, deposit, status = (np.stack(field, axis=1) for field in zip(*hits, strict=True))
        lit = status < Status.NO_SIGNAL
        count = lit.sum(axis=1)
        line = fit_weighted_line(np.array(self.detector.plate_z)[:, None], np.nan_to_num(xy), lit[..., None])
        position, slopes = np.where(count[:, None] > 1, [line.xy, line.slopes], np.nan)
        theta, phi = convert_slopes(slopes)
        paths = np.outer(1 / np.cos(np.radians(theta)), [plate.thickness for plate in self.detector.plates])
        total = np.where(count > 0, np.nansum(deposit, axis=1), np.nan)
        values = {"x_mm": position[:, 0], "y_mm": position[:, 1], "theta_deg": theta, "phi_deg": phi}
        values |= {"plates_hit": count, "deposit_mev": total, "let_mev_per_mm": total / (paths * lit).sum(axis=1)}
        values |= {f"plate{plate}_let_mev_per_mm": column for plate, column in enumerate((deposit / paths).T)}
        conditions = {
            Status.UNREAD: np.isnan(batch.readings).all(axis=1),
            Status.NO_SIGNAL: count == 0,
            Status.ONE_PLATE: count == 1,
            Status.SATURATED: (status == Status.SATURATED).any(axis=1),
        }
        return build_result_table(list_track_columns(len(hits)), values, select_status(conditions))


@register_estimator("analytic", PlateDetector, "The nearest node of the angle model, with no error bars")
class Analytic(PointEstimator):
    """Sensor k detects N = C × deposit × α / 2π. The position is the node whose unit vector of α is nearest to N's.

    C, in photons per MeV, makes the model's total light equal to the light map's on average.
    """

    def __init__(self, plate: Plate, prior: EventPrior | None = None) -> None:
        from scipy.spatial import KDTree

        super().__init__(plate, prior)
        self._grid = create_analytic_grid(self.prior.get_region_on(plate))
        fractions = compute_angle_fractions(plate, self._grid)
        self._tree = KDTree(normalise_vectors(fractions))
        self._light_constant = super().compute_photons_per_mev(self._grid).sum() / fractions.sum()

    def estimate_positions(self, photons: np.ndarray, workers: int | None = None) -> np.ndarray:
        # A zero vector is equally far from all nodes, so its query would scan the whole tree.
        unit_vectors = normalise_vectors(np.where(photons.any(axis=1, keepdims=True), photons, 1.0))
        return self._grid[self._tree.query(unit_vectors, workers=get_worker_count(workers))[1]]

    def compute_photons_per_mev(self, positions: np.ndarray) -> np.ndarray:
        return self._light_constant * compute_angle_fractions(self.plate, positions).sum(axis=1)


@register_estimator("centroid", PlateDetector, "The mean of the sensors' positions, weighted by their light")
class Centroid(PointEstimator):
    """The mean of the sensors' positions, weighted by their light."""

    def estimate_positions(self, photons: np.ndarray, workers: int | None = None) -> np.ndarray:
        return photons @ get_sensor_centres(self.plate) / np.maximum(photons.sum(axis=1, keepdims=True), 1e-300)
