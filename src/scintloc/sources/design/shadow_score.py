"""A differentiable score for the shadow that absorbers cast on an array.

    score = ln(direction error + ambiguity error) + ½·ln(relative distance error)

The errors are means over sources that sample the field of view. The first and last are Cramér–Rao bounds. The ambiguity
error is the expected cost of confusing one source with another in a weak exposure, by the Bhattacharyya bound.
"""

import math
from dataclasses import replace

import numpy as np

from scintloc.inference.information import compute_covariance_bound, compute_fisher_information
from scintloc.physics.materials import Material
from scintloc.physics.photons import compute_attenuation
from scintloc.response.xray import XrayResponse
from scintloc.response.xray_tables.scatter import estimate_signal_per_interaction
from scintloc.sources.limits.field_of_view import compute_tangents, sample_positions
from scintloc.sources.prior import SourcePrior

DISTANCE_WEIGHT = 0.5
_SOURCE_COUNT_RANGE, _MAX_VALUES = (64, 1200), 200_000
_COMPARED_SOURCES = 500
_MAX_POLAR = math.radians(87)  # an absorber in front gives no information on a source behind it
_DIFFERENCE_STEP = 0.01  # about the size of the error: finer structure cannot be resolved
_SCATTER_FRACTION = 0.03  # of the open beam, which still reaches a covered pixel
_VARIANCE_FLOOR = 0.5  # added to each variance, since the bound overestimates the information in nearly empty pixels
_PRIOR_SIGMAS = np.array([0.7, 0.7, 1.0])
_MIN_AMBIGUOUS_ANGLE = math.radians(8)


def compute_emitted_photons(bare: XrayResponse, sources: np.ndarray, counts: float) -> np.ndarray:
    """Return the photons for which a source on the axis, at each source's distance, gives `counts` in `bare`."""
    on_axis = np.linalg.norm(sources, axis=1)[:, None] * np.array([0.0, 0.0, -1.0])
    return counts / np.maximum(bare.expected(on_axis).sum(axis=1), 1e-300)


class ShadowScore:
    """The score, in single precision. `sources` is (4, sources, 3): each source, then its steps in two angles and ln R.

    `plane` is the z at which photons are absorbed on average, and so where the shadow falls.
    """

    def __init__(self, bare: XrayResponse, prior: SourcePrior, counts: float) -> None:
        self.detector, self.spectrum = detector, spectrum = bare.detector, bare.spectrum
        count = int(np.clip(_MAX_VALUES // detector.channel_count, *_SOURCE_COUNT_RANGE))
        centres = sample_positions(count, replace(prior, max_polar=min(prior.max_polar, _MAX_POLAR)), 0)
        tangents = compute_tangents(centres).transpose(1, 0, 2)[:2]
        rotated = centres * math.cos(_DIFFERENCE_STEP) + tangents * math.sin(_DIFFERENCE_STEP)
        self.sources = np.array([centres, *rotated, centres * math.exp(_DIFFERENCE_STEP)])
        emitted = compute_emitted_photons(bare, centres, counts)
        self._open_counts = (bare.expected(self.sources) * emitted[:, None]).astype(np.float32)
        directions = centres[:_COMPARED_SOURCES] / np.linalg.norm(centres[:_COMPARED_SOURCES], axis=1, keepdims=True)
        angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
        self._angles = np.where(angles > _MIN_AMBIGUOUS_ANGLE, angles, 0).astype(np.float32)
        mu = compute_attenuation((detector.scintillator,), spectrum.energies)[:, 0]
        counted = spectrum.fractions * -np.expm1(-mu * detector.thickness)
        counted *= estimate_signal_per_interaction(detector, spectrum, "hits")  # The readout may reject whole lines.
        self._line_weights = counted / counted.sum()
        self.plane = -detector.thickness / 2 + min(1 / float(self._line_weights @ mu), detector.thickness / 2)

    def compute_transmission(self, material: Material, path_lengths: np.ndarray) -> np.ndarray:
        """Return the fraction of the counted photons that cross each of `path_lengths` (mm) in `material`."""
        mu = compute_attenuation((material,), self.spectrum.energies)[:, 0]
        return (np.exp(-np.multiply.outer(path_lengths, mu)) @ self._line_weights).astype(np.float32)

    def __call__(self, transmission: np.ndarray, weak_fraction: float) -> tuple[float, np.ndarray]:
        """Return the score, and its gradient by `transmission` (4, sources, pixels)."""
        means = self._open_counts * (transmission + _SCATTER_FRACTION)
        slopes = ((means[1:] - means[0]) / _DIFFERENCE_STEP).transpose(1, 0, 2)
        variances = (means[0] + means[1:].mean(axis=0)) / 2 + _VARIANCE_FLOOR
        covariance = compute_covariance_bound(compute_fisher_information(slopes, variances), _PRIOR_SIGMAS)
        direction = np.sqrt(math.pi / 4 * (covariance[:, 0, 0] + covariance[:, 1, 1]))
        distance = np.sqrt(covariance[:, 2, 2])
        ambiguity, d_compared = self._compute_ambiguity(means[0, :_COMPARED_SOURCES], weak_fraction)
        total = direction.mean() + ambiguity

        # Reverse-mode differentiation, where d_x is ∂score/∂x: dC = −C·dF·C, and F = Σ slope·slopeᵀ / variance.
        d_angular = math.pi / 8 / (direction * total * len(direction))
        d_diagonal = np.column_stack([d_angular, d_angular, DISTANCE_WEIGHT / (2 * distance * distance.sum())])
        d_information = -(covariance * d_diagonal[:, None, :]) @ covariance
        weighted = d_information.astype(np.float32) @ slopes / variances[:, None]
        d_variances = -np.einsum("skp,skp->sp", weighted, slopes) / variances
        d_steps = weighted.transpose(1, 0, 2) * (2 / _DIFFERENCE_STEP)
        d_means = np.concatenate([(d_variances / 2 - d_steps.sum(axis=0))[None], d_steps + d_variances / 6])
        d_means[0, :_COMPARED_SOURCES] += d_compared / total
        return math.log(total) + DISTANCE_WEIGHT * math.log(distance.mean()), d_means * self._open_counts

    def _compute_ambiguity(self, means: np.ndarray, weak_fraction: float) -> tuple[float, np.ndarray]:
        """The odds of mistaking source i for j are about exp(−nᵢ·(1 − Σ√(pᵢ·pⱼ))), for pixel fractions p."""
        totals = means.sum(axis=1, keepdims=True) + 1e-20
        roots = np.sqrt(means / totals + 1e-12)
        counts, distances = totals * weak_fraction, 1 - roots @ roots.T
        odds = np.exp(-np.minimum(counts * distances, 40)) * (self._angles > 0)
        normalisers = 1 + odds.sum(axis=1, keepdims=True)
        errors = (odds * self._angles).sum(axis=1, keepdims=True) / normalisers
        d_overlaps = odds * (self._angles - errors) / (len(means) * normalisers) * counts
        d_fractions = (d_overlaps + d_overlaps.T) @ roots / (2 * roots)
        d_log_totals = -np.sum(d_overlaps * distances, axis=1, keepdims=True)
        d_means = (d_fractions - np.sum(d_fractions * roots**2, axis=1, keepdims=True) + d_log_totals) / totals
        return float(errors.mean()), d_means
