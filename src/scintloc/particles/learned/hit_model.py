"""One plate's learned model: from photons to a hit with conformal error bars, around any method's regressor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scintloc.detector.plate import Plate
from scintloc.learning.conformal import COVERAGE, INTERVAL_LEVELS, compute_group_quantiles
from scintloc.learning.gaussian_mixture import GaussianMixture
from scintloc.learning.primitives import lookup_rows, normalise_vectors
from scintloc.learning.serialisation import serialisable
from scintloc.particles.analytic import compute_angle_fractions
from scintloc.particles.geometry import build_xy_matrix, get_bounds, get_sensor_centres
from scintloc.particles.learned.data import LabelledHits
from scintloc.particles.learned.regressors import PositionRegressor
from scintloc.response.plate_symmetry import find_symmetries

#: The columns of a regressor's logarithmic outputs. The deposit and the LET each have a median, a low and a high end.
RADIUS, VARIANCES, DEPOSIT, LET = 0, slice(1, 3), slice(3, 6), slice(6, 9)
LOG_OUTPUT_COUNT = 9
IS_ENERGY_OUTPUT = (np.arange(LOG_OUTPUT_COUNT) >= DEPOSIT.start).astype(np.float32)
_MAX_FOLDED_SENSORS = 16  # exported code permutes n sensors in n² steps
_TIE_BREAK = 1e-5  # integer counts often tie, and rounding errors must not select the symmetry
_MAX_LOG = 30.0
_HITS_PER_COMPONENT = 150

#: Maps a plate's photons to the position (..., 2) and the uncalibrated logarithmic outputs (..., LOG_OUTPUT_COUNT).
type HitRegressor = Callable[[Plate, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Hits(NamedTuple):
    xy: np.ndarray
    radius: np.ndarray
    variances: np.ndarray  # of x and y
    deposit: np.ndarray  # the median, the low end and the high end
    let: np.ndarray
    is_outlier: np.ndarray


class HitTrainingSet(NamedTuple):
    plate: Plate
    train: LabelledHits
    validation: LabelledHits


def compute_log_photons(photons: np.ndarray) -> np.ndarray:
    return np.log(photons + 1.0)


def clip_to_plate(xy: np.ndarray, plate: Plate, margin: float = 0.0) -> np.ndarray:
    """Clip positions (..., 2) to within `margin` of the plate's bounding box."""
    low, high = get_bounds(plate.outline).astype(np.float32)
    return np.clip(xy, low - margin, high + margin)


@serialisable("Folding", "leanings orders matrices")
@dataclass(frozen=True, eq=False)
class Folding:
    """Rotates and reflects each event so that its light lies in one sector, which is all that a model must learn."""

    sector_weights: np.ndarray  # (sensors, symmetries): the symmetry with the largest photons @ it is selected
    permutations: np.ndarray  # (symmetries, sensors)
    matrices: np.ndarray  # (symmetries, 2, 2): a position maps to xy @ matrix

    @classmethod
    def from_plate(cls, plate: Plate) -> Self | None:
        """Use the symmetries about the z axis that also preserve the electronics. Return None if there are none."""
        electronics, (low, high) = plate.channel_electronics, get_bounds(plate.outline)
        if len(electronics) > _MAX_FOLDED_SENSORS or not np.allclose(low, -high):
            return None
        group = [
            symmetry
            for symmetry in find_symmetries(plate)
            if 2 not in symmetry.flipped and tuple(electronics[k] for k in symmetry.sensors) == electronics
        ]
        matrices = np.array([build_xy_matrix(symmetry) for symmetry in group], np.float32)
        projections = get_sensor_centres(plate) @ (np.cos(np.pi / 8), np.sin(np.pi / 8)) / np.linalg.norm(high)
        images = np.array([symmetry.sensors for symmetry in group])
        weights = projections[images].T - _TIE_BREAK * np.arange(len(group))
        return cls(weights.astype("f4"), np.argsort(images, axis=1), matrices) if len(group) > 1 else None

    def fold_photons(self, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the permuted photons, and each event's matrix."""
        selected = (photons @ self.sector_weights).argmax(axis=-1)
        permuted = np.take_along_axis(photons, lookup_rows(self.permutations, selected), axis=-1)
        return permuted, lookup_rows(self.matrices, selected)

    def fold_hits(self, hits: LabelledHits) -> LabelledHits:
        photons, matrices = self.fold_photons(hits.photons)
        return hits._replace(photons=photons, xy=np.einsum("ni,nij->nj", hits.xy, matrices))


@serialisable("PlacedLight", "placer power")
@dataclass(frozen=True, eq=False)
class AngleCorrectedRegressor:
    """A `HitRegressor` from a `PositionRegressor`. The deposit is proportional to the light over (Σ α)^exponent at the
    predicted position, where α is the angle that a sensor subtends. The paper's angle model has an exponent of 1."""

    position_regressor: PositionRegressor
    exponent: float = 1.0

    @classmethod
    def fit(cls, plate: Plate, position_regressor: PositionRegressor, hits: LabelledHits) -> Self:
        """Fit the exponent by least squares, which keeps the deposit accurate where the angle model is not."""
        _, log_light, log_angles = cls(position_regressor)._compute_terms(plate, hits.photons)
        has_deposit = hits.deposit > 0
        design = np.vander(log_angles[has_deposit].astype(float), 2)
        exponent = np.linalg.lstsq(design, log_light[has_deposit] - np.log(hits.deposit[has_deposit]))[0][0]
        return cls(position_regressor, float(np.clip(exponent, 0.0, 2.0)))

    def _compute_terms(self, plate: Plate, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        xy = self.position_regressor(normalise_vectors(photons))
        angles = compute_angle_fractions(plate, clip_to_plate(xy, plate)).sum(axis=-1)
        return xy, compute_log_photons(photons.sum(axis=-1)), np.log(np.maximum(angles, 1e-6))

    def __call__(self, plate: Plate, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xy, log_light, log_angles = self._compute_terms(plate, photons)
        return xy, (log_light - self.exponent * log_angles)[..., None] * IS_ENERGY_OUTPUT


@serialisable("HitModel", "guesser neighbourhoods offsets folding")
@dataclass(frozen=True, eq=False)
class HitModel:
    """The regressor's logarithmic outputs get a conformal offset for each component of a mixture of the light."""

    regressor: HitRegressor
    mixture: GaussianMixture
    offsets: np.ndarray  # (components, LOG_OUTPUT_COUNT)
    folding: Folding | None = None

    def __call__(self, plate: Plate, photons: np.ndarray) -> Hits:
        photons = photons.astype(np.float32)
        if self.folding:
            photons, matrices = self.folding.fold_photons(photons)
        xy, logs = self.regressor(plate, photons)
        component, is_outlier = self.mixture.assign_components(compute_log_photons(photons))
        values = np.exp(np.clip(logs + lookup_rows(self.offsets, component), -_MAX_LOG, _MAX_LOG))
        variances = values[..., VARIANCES]
        if self.folding:
            xy = matrices[..., 0] * xy[..., :1] + matrices[..., 1] * xy[..., 1:]
            variances = np.where(matrices[..., 0, :1] == 0, variances[..., ::-1], variances)
        xy = clip_to_plate(xy, plate)
        return Hits(xy, values[..., RADIUS], variances, values[..., DEPOSIT], values[..., LET], is_outlier)

    @classmethod
    def fit(cls, regressor: HitRegressor, data: HitTrainingSet, max_components: int, seed: int) -> Self:
        """Fit the mixture to the training hits, and the offsets to the validation hits."""
        plate, train, validation = data
        features = compute_log_photons(validation.photons)
        max_components = min(max_components, len(features) // _HITS_PER_COMPONENT)
        mixture = GaussianMixture.fit(compute_log_photons(train.photons), features, max_components, seed)
        groups, count = mixture.assign_components(features)[0], len(mixture)
        xy, logs = regressor(plate, validation.photons)
        squares = (clip_to_plate(xy, plate) - validation.xy) ** 2 + 1e-12
        offsets = [compute_group_quantiles(np.log(squares.sum(axis=1)) / 2 - logs[:, RADIUS], groups, count, COVERAGE)]
        for ratios in (squares / np.exp(logs[:, VARIANCES])).T:
            # One pseudo-event at the overall mean defines the value of an empty component.
            sums, sizes = np.bincount(groups, ratios, count) + ratios.mean(), np.bincount(groups, minlength=count) + 1
            offsets.append(np.log(sums / sizes))
        for truth, columns in ((validation.deposit, DEPOSIT), (validation.let, LET)):
            residuals = np.log(np.where(truth > 0, truth, np.nan)) - logs[:, columns].T
            offsets += [compute_group_quantiles(residuals[k], groups, count, p) for k, p in enumerate(INTERVAL_LEVELS)]
        return cls(regressor, mixture, np.column_stack(offsets).astype(np.float32))
