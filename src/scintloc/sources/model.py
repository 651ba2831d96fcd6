"""The model of a photon detector's readings, with its Poisson likelihood and its Fisher information.

    mean = pedestal + gain · (scale · Σ strength · response(position) + level · background)

A survey fits the sources, `scale` and `level`. A calibration fits the channels' parameters with the sources fixed. A
limit inverts the Fisher information.

`Model.compute_log_likelihood` is the reference form of the likelihood. Each fit evaluates the equivalent form that its
optimiser needs: a survey the deviance residuals, a calibration the gradient (reading − mean) / variance, and the kernel
for single exposures the factorisation into total and pattern.
"""

from dataclasses import dataclass

import numpy as np

from scintloc.inference.information import compute_fisher_information
from scintloc.inference.poisson import compute_log_likelihood
from scintloc.response.base import DEFAULT_STEP, Response

type Values = np.ndarray | float


@dataclass(frozen=True, eq=False)
class Model:
    """Point sources and a background, as a detector reads them.

    A cell is one energy bin of one channel. The shape `cells` is (channels × bins,), or (poses, channels × bins) if the
    response has poses, and every attribute but `response` broadcasts to it.

    Attributes
    ----------
    response : Response
        The counts per unit strength. A `ScaledResponse` applies the channels' efficiencies and each pose's exposure,
        which excludes the dead time.
    background : ndarray or float, default 0
        The background counts during the live time, at a `level` of 1.
    gain, pedestal : ndarray or float, default 1 and 0
        The reading per count, and the reading with no counts.
    dispersion : float, default 1
        The variance-to-mean ratio of the counts.
    read_variance : ndarray or float, default 0
        The variance of a reading with no counts.
    """

    response: Response
    background: Values = 0.0
    gain: Values = 1.0
    pedestal: Values = 0.0
    dispersion: float = 1.0
    read_variance: Values = 0.0

    def compute_signal(self, positions: np.ndarray, strengths: np.ndarray | None = None) -> np.ndarray:
        """Compute the counts from sources, before the nuisance parameters.

        Parameters
        ----------
        positions : ndarray, shape (..., 3), or (..., sources, 3) with `strengths`
            Source positions in mm.
        strengths : ndarray, shape (..., sources), optional
            The weights with which the sources are summed. By default each position is a separate source of strength 1.

        Returns
        -------
        ndarray, shape (..., *cells)
        """
        signal = _merge_bins(self.response.compute_counts(positions))
        if strengths is None:
            return signal
        total = strengths[..., None, :] @ signal.reshape(*positions.shape[:-1], -1)
        return total.reshape(positions.shape[:-2] + signal.shape[positions.ndim - 1 :])

    def compute_terms(self, signal: np.ndarray, scale: Values = 1.0, level: Values = 1.0) -> tuple[np.ndarray, Values]:
        """The signal and background terms of the mean. They are also its derivatives by ln `scale` and ln `level`."""
        return self.gain * scale * signal, self.gain * level * self.background

    def compute_mean(self, signal: np.ndarray, scale: Values = 1.0, level: Values = 1.0) -> np.ndarray:
        """The mean readings, for a `signal` from `compute_signal`."""
        mean, background = self.compute_terms(signal, scale, level)
        mean += background
        mean += self.pedestal
        return mean

    def compute_variance(self, mean: np.ndarray) -> np.ndarray:
        """The variance of readings with this `mean`."""
        return self.gain * self.dispersion * (mean - self.pedestal) + self.read_variance

    def compute_log_likelihood(self, readings: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Compute each cell's Poisson log likelihood, n·ln(μ/n) − (μ − n), which is 0 for a perfect fit.

        n and μ are `readings` and `mean`, shifted and scaled so that n has the variance μ.
        """
        squared_unit = (self.gain * self.dispersion) ** 2
        counts, means = (np.maximum(self.compute_variance(values), 0.0) / squared_unit for values in (readings, mean))
        return compute_log_likelihood(counts, means)

    def compute_information(
        self, positions: np.ndarray, tangents: np.ndarray | None = None, step: float = DEFAULT_STEP
    ) -> np.ndarray:
        """Compute the Fisher information of the likelihood, for one source of strength 1 at each position.

        Parameters
        ----------
        positions : ndarray, shape (cases, 3)
            Source positions in mm.
        tangents, step
            The coordinates of the position, as in `Response.compute_derivatives`. By default x, y and z, in mm.

        Returns
        -------
        ndarray, shape (cases, coordinates + 2, coordinates + 2)
            The parameters are the coordinates, ln `scale` and ln `level`. Delete the row and column of a known one.
        """
        signal = self.compute_signal(positions)
        by_position = self.gain * _merge_bins(self.response.compute_derivatives(positions, tangents, step))
        by_factors = np.stack(np.broadcast_arrays(*self.compute_terms(signal)), axis=1)
        jacobian = np.concatenate([by_position, by_factors], axis=1)
        variance = self.compute_variance(self.compute_mean(signal))
        return compute_fisher_information(jacobian.reshape(*jacobian.shape[:2], -1), variance.reshape(len(signal), -1))


def _merge_bins(counts: np.ndarray) -> np.ndarray:
    return counts.reshape(*counts.shape[:-2], -1)
