"""An array's localisation error: by the Cramér–Rao bound, and by the posterior of simulated exposures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from scintloc.inference.information import MEAN_OVER_SIGMA, compute_covariance_bound, compute_mean_radius
from scintloc.io.coordinates import compute_angle_between, to_spherical
from scintloc.io.exposures import Exposures
from scintloc.response.xray import XrayResponse
from scintloc.sources.exposure.estimator import ExposureEstimator
from scintloc.sources.limits.field_of_view import compute_tangents
from scintloc.sources.model import Model
from scintloc.sources.prior import SourcePrior

_DIFFERENCE_STEP = 0.004  # in rad and in ln R: wide enough to average over the nodes of the response's tables
_PRIOR_SIGMA = 1e3  # only regularises the inverse
_MAX_DIRECTION_BOUND = math.pi / 2  # the mean error of a random direction
_VALUES_PER_BATCH = 2_000_000


class Errors(NamedTuple):
    """One value per source. `covered` is whether the 90% cone contains it. `covered` and `distance` may be NaN."""

    direction: np.ndarray
    distance: np.ndarray
    covered: np.ndarray


@dataclass(frozen=True, eq=False)
class ArrayTrials:
    """An array and its source prior. `background` is the flat counts, summed over the pixels, per photon emitted.

    The background's level is fitted. The source's strength is fitted if `fit_strength` is set.
    """

    response: XrayResponse
    prior: SourcePrior
    fit_strength: bool = False
    background: float = 0.0
    workers: int | None = None

    @cached_property
    def _estimator(self) -> ExposureEstimator:
        return ExposureEstimator(self.response, self.prior, ideal=not self.background, scale_error=0.0)

    @cached_property
    def _model(self) -> Model:
        # The response's dispersion applies to the signal only, but the model applies it to the background too.
        dispersion = self.response.dispersion
        return Model(self.response, self._pixel_background / dispersion, dispersion=dispersion)

    @property
    def _pixel_background(self) -> float:
        return self.background / self.response.detector.channel_count

    def _split_rows(self, values: np.ndarray) -> list[np.ndarray]:
        size = max(1, _VALUES_PER_BATCH // self.response.detector.channel_count)
        return np.split(values, range(size, len(values), size))

    def compute_counts_per_photon(self, sources: np.ndarray) -> np.ndarray:
        return np.concatenate([self.response.expected(batch).sum(axis=1) for batch in self._split_rows(sources)])

    def compute_bounds(self, sources: np.ndarray, emitted: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean errors, in direction (rad) and in ln R, of an unbiased estimator that reaches the bound."""
        information = np.concatenate(
            [
                self._model.compute_information(batch, compute_tangents(batch), _DIFFERENCE_STEP)
                for batch in self._split_rows(sources)
            ]
        )
        fitted = np.flatnonzero([True, True, True, self.fit_strength, self.background > 0])
        information = information[:, fitted[:, None], fitted] * np.reshape(emitted, (-1, 1, 1))
        covariance = compute_covariance_bound(information, np.full(len(fitted), _PRIOR_SIGMA))
        direction = np.minimum(compute_mean_radius(covariance[:, :2, :2]), _MAX_DIRECTION_BOUND)
        return direction, MEAN_OVER_SIGMA * np.sqrt(covariance[:, 2, 2])

    def simulate_errors(self, sources: np.ndarray, emitted: np.ndarray, seed: int) -> Errors:
        """Return the posterior's errors on Poisson counts from the response, perturbed by its error in each pixel."""
        generator, parts = np.random.default_rng(seed), []
        for positions, strengths in zip(self._split_rows(sources), self._split_rows(emitted), strict=True):
            signal = self.response.expected(positions)
            signal *= generator.lognormal(0, self.response.pattern_error, signal.shape)
            counts = generator.poisson((signal + self._pixel_background) * strengths[:, None])
            parts.append(self.compute_errors(counts, positions, strengths))
        return Errors(*map(np.concatenate, zip(*parts, strict=True)))

    def compute_errors(self, counts: np.ndarray, sources: np.ndarray, emitted: np.ndarray) -> Errors:
        """An exposure with no signal is scored as an estimate on the axis, so that insensitivity is penalised."""
        missing = np.full(len(counts), np.nan)
        strengths = missing if self.fit_strength else np.asarray(emitted, float)
        batch = Exposures(
            counts.astype(float), "hits", strengths, missing, missing, pd.DataFrame(index=range(len(counts)))
        )
        results = self._estimator.predict(batch, self.workers)
        r, theta, phi = to_spherical(*sources.T)
        angles = compute_angle_between(
            theta, phi, *np.radians(results[["theta_deg", "phi_deg"]].fillna(0.0).to_numpy().T)
        )
        cones, distances = np.radians(results["cone_deg"].to_numpy()), results["r_mm"].to_numpy()
        if not self.fit_strength:
            distances = np.nan_to_num(distances, nan=math.sqrt(self.prior.nearest * self.prior.furthest))
        return Errors(angles, np.abs(distances - r), np.where(np.isnan(cones), np.nan, angles <= cones))
