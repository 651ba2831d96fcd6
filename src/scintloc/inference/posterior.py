"""A posterior distribution, represented by weighted samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_BINS = 30
_PLOT_LEVEL = 0.995  # the central probability that each axis spans


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Weighted samples of named parameters, with the evidence.

    Parameters
    ----------
    samples : pandas.DataFrame
        One row per sample, one column per parameter, and a `weight` column. The weights are normalised to sum to 1.
    log_evidence : float, default NaN
        Natural logarithm of the marginal likelihood. NaN if the method does not compute it.
    """

    samples: pd.DataFrame
    log_evidence: float = math.nan

    def __post_init__(self) -> None:
        if "weight" not in self.samples:
            raise InputError("samples must have a weight column")
        weights = self.weights
        if not (np.all(weights >= 0) and 0 < weights.sum() < math.inf):
            raise InputError("sample weights must be finite and non-negative, with a positive sum")
        object.__setattr__(self, "samples", self.samples.assign(weight=weights / weights.sum()))

    @property
    def weights(self) -> np.ndarray:
        """The weight of each sample."""
        return self.samples["weight"].to_numpy(float)

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters."""
        return [name for name in self.samples.columns if name != "weight"]

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size, 1 / Σ weight²."""
        return float(1 / np.sum(self.weights**2))

    def get_values(self, parameter: str) -> np.ndarray:
        """Return the value of `parameter` in each sample.

        The azimuth `phi_deg` is unwrapped to within 180° of its circular mean, so it can be below 0 or above 360.
        Quantiles, intervals, summaries and plots use these values.
        """
        if parameter not in self.parameters:
            raise InputError(f"unknown parameter {parameter!r}: use one of {', '.join(self.parameters)}")
        values = self.samples[parameter].to_numpy(float)
        if parameter != "phi_deg":
            return values
        centre = np.angle(self.weights @ np.exp(1j * np.radians(values)), deg=True) % 360
        return values - 360 * np.round((values - centre) / 360)

    def compute_quantiles(self, parameter: str, probabilities: float | Sequence[float]) -> np.ndarray:
        """Return the marginal quantiles of `parameter`, one for each of `probabilities` (between 0 and 1)."""
        if not all(0 <= probability <= 1 for probability in np.ravel(probabilities)):
            raise InputError(f"probabilities must be between 0 and 1, not {probabilities}")
        return compute_weighted_quantiles(self.get_values(parameter), self.weights, probabilities)

    def compute_interval(self, parameter: str, level: float = 0.9) -> tuple[float, float]:
        """Return the ends of the equal-tailed credible interval that contains `parameter` with probability `level`."""
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, not {level}")
        low, high = self.compute_quantiles(parameter, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def summarise(self, level: float = 0.9) -> pd.DataFrame:
        """Return a row per parameter: `mean`, `std`, `median`, and the `level` interval from `low` to `high`."""
        rows = {}
        for name in self.parameters:
            values = self.get_values(name)
            mean = self.weights @ values
            deviation = math.sqrt(self.weights @ (values - mean) ** 2)
            rows[name] = mean, deviation, float(self.compute_quantiles(name, 0.5)), *self.compute_interval(name, level)
        return pd.DataFrame(list(rows.values()), list(rows), ["mean", "std", "median", "low", "high"])

    def draw_samples(self, count: int, seed: int | np.random.Generator | None = None) -> pd.DataFrame:
        """Return `count` equally weighted rows, drawn with replacement. A `seed` makes the draw reproducible."""
        rows = np.random.default_rng(seed).choice(len(self.samples), count, p=self.weights)
        return self.samples[self.parameters].iloc[rows].reset_index(drop=True)

    def plot(self, parameters: str | Sequence[str] | None = None) -> Figure:
        """Return a corner plot of `parameters` (default: all that vary). Dashed lines mark the 90% intervals."""
        from matplotlib import pyplot

        parameters = [parameters] if isinstance(parameters, str) else parameters
        names = parameters or [name for name in self.parameters if np.ptp(self.get_values(name)) > 0] or self.parameters
        columns = [self.get_values(name) for name in names]
        edges = [
            np.histogram_bin_edges(values, _PLOT_BINS, self.compute_interval(name, _PLOT_LEVEL))
            for name, values in zip(names, columns, strict=True)
        ]
        size = 1.5 * len(names) + 1.5
        figure = pyplot.figure(figsize=(size, size), layout="constrained")
        grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
        for (row, column), axes in np.ndenumerate(grid):
            if column > row:
                axes.remove()
                continue
            if column == row:
                axes.hist(columns[row], edges[row], weights=self.weights, histtype="step")
                axes.set_yticks([])
                for end in self.compute_interval(names[row]):
                    axes.axvline(end, color="grey", linestyle="dashed", linewidth=0.8)
            else:
                bins = [edges[column], edges[row]]
                axes.hist2d(columns[column], columns[row], bins, weights=self.weights, cmap="Blues")
                axes.set_ylabel(names[row])
            axes.set_xlabel(names[column])
            axes.locator_params("x", nbins=3)
            axes.label_outer()
        return figure

    def _format_heading(self) -> str:
        heading = f"Posterior: {len(self.samples):,} samples ({self.effective_sample_size:,.0f} effective)"
        evidence = "" if math.isnan(self.log_evidence) else f", log evidence {self.log_evidence:.2f}"
        return f"{heading}{evidence}, 90% intervals"

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n{self.summarise().to_string(float_format='{:.5g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._format_heading()}</p>{self.summarise().to_html(float_format='{:.5g}'.format)}"
