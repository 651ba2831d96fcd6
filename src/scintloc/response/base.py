"""The interface of every response: expected counts by channel and measured-energy bin, for a source at a position."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

DEFAULT_STEP = 0.5  # mm


class Response(ABC):
    """Expected counts per photon emitted, as a function of the source's position.

    A subclass implements `compute_counts`. The responses in scintloc have one energy bin, the readout's window.
    """

    @abstractmethod
    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        """Compute the expected counts per photon emitted into 4π.

        Parameters
        ----------
        positions : ndarray, shape (..., 3)
            Source positions in mm.

        Returns
        -------
        ndarray, shape (..., channels, bins)
            A new array, which the caller may modify. A response of several poses has a pose axis before `channels`.
        """

    def expected(self, sources: np.ndarray) -> np.ndarray:
        """`compute_counts` summed over the energy bins, as (..., channels), for positions `sources` (..., 3) in mm."""
        counts = self.compute_counts(sources)
        return counts[..., 0] if counts.shape[-1] == 1 else counts.sum(axis=-1)

    def compute_derivatives(
        self, positions: np.ndarray, tangents: np.ndarray | None = None, step: float = DEFAULT_STEP
    ) -> np.ndarray:
        """Differentiate `compute_counts` with respect to the source's coordinates, by central differences.

        Parameters
        ----------
        positions : ndarray, shape (..., 3)
            Source positions in mm.
        tangents : ndarray, shape (..., coordinates, 3), optional
            The derivative of the position with respect to each coordinate. By default the coordinates are x, y and z.
        step : float, default 0.5
            Half the difference interval, in each coordinate's unit. It should span the nodes of a tabulated response.

        Returns
        -------
        ndarray, shape (..., coordinates, channels, bins)
        """
        centres, offsets = positions[..., None, :], step * (np.eye(3) if tangents is None else tangents)
        return (self.compute_counts(centres + offsets) - self.compute_counts(centres - offsets)) / (2 * step)


@dataclass(frozen=True, eq=False)
class ScaledResponse(Response):
    """`response` times `factors`, shape ([poses,] channels): each channel's calibrated efficiency and its exposure."""

    response: Response
    factors: np.ndarray

    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        counts = self.response.compute_counts(positions)
        counts *= self.factors[..., None]
        return counts
