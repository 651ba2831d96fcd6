"""Figures of single events: the readings, the posterior, the estimate with its error bar, and the truth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.inference.posterior import Posterior
from scintloc.particles.geometry import get_bounds, get_sensor_centres, is_inside
from scintloc.report.figures import (
    ESTIMATE_STYLE,
    TRUTH_STYLE,
    add_legend,
    compute_density,
    create_panels,
    draw_estimate,
    draw_outline,
    draw_truth,
)
from scintloc.report.numbers import get_column
from scintloc.report.page import create_figure
from scintloc.report.particles.hit_maps import compute_crossings

_MAX_LABELLED_SENSORS = 8
_DENSITY_STYLE: dict[str, Any] = {"origin": "lower", "cmap": "Blues", "vmin": 0.03, "vmax": 1.2, "aspect": "auto"}


class DisplayedEvent(NamedTuple):
    result: pd.DataFrame  # one row, with its index in the table
    readings: np.ndarray
    posterior: Posterior | None

    @property
    def title(self) -> str:
        return f"Row {self.result.index[0] + 1}: {self.result['status'].iloc[0]}"


def _draw_density(
    axes: Axes, posterior: Posterior, plate: Plate, z: float, bounds: np.ndarray, coordinates: list[int]
) -> None:
    """Draw the root of the smoothed density of the crossings of `plate` at `z`, along one or both `coordinates`.

    `bounds` (2, 2) are the image's low and high corners.
    """
    points = compute_crossings(posterior.samples, z)
    weights = posterior.weights * is_inside(plate.outline, points)
    density = compute_density(points[:, coordinates], weights, bounds.T[: len(coordinates)], 1.0)
    # A plate that the track probably misses stays faint.
    image = np.sqrt(density * weights.sum() / (density.max() or 1))
    axes.imshow(image, extent=tuple(bounds.T.flat), **_DENSITY_STYLE)


def draw_hits(plate: Plate, events: Sequence[DisplayedEvent]) -> Figure:
    figure, panels = create_panels(len(events), 12.4, 3.1)
    centres = get_sensor_centres(plate)
    is_labelled = len(centres) <= _MAX_LABELLED_SENSORS
    for axes, event in zip(panels, events, strict=True):
        if event.posterior is not None:
            _draw_density(axes, event.posterior, plate, 0, get_bounds(plate.outline), [0, 1])
        readings = np.nan_to_num(event.readings).clip(0)
        sizes = (400 if is_labelled else 100) * readings / (readings.max() or 1)
        axes.scatter(centres[:, 0], centres[:, 1], sizes, "gold", alpha=0.7, clip_on=False)
        if is_labelled:
            for centre, reading in zip(centres, event.readings, strict=True):
                # Move the label towards the plate's centre, clear of the outline.
                axes.annotate(
                    f"{reading:.0f}",
                    centre + 0.18 * (centres.mean(axis=0) - centre),
                    fontsize=8,
                    ha="center",
                    va="center",
                )
        draw_estimate(axes, compute_crossings(event.result, 0)[0], get_column(event.result, "radius_mm")[0], 9)
        draw_truth(axes, compute_crossings(event.result, 0, "true_")[0], 9)
        draw_outline(axes, plate.outline)
        axes.set(title=event.title)
        axes.label_outer()
    add_legend(figure)
    return figure


def draw_tracks(stack: PlateDetector, events: Sequence[DisplayedEvent]) -> Figure:
    """Each event is a column, with its x–z projection above its y–z projection."""
    figure = create_figure(3.1 * len(events), 6.2)
    for event, panels in zip(events, figure.subplots(2, len(events), squeeze=False).T, strict=True):
        panels[0].set(title=event.title)
        for axis, axes in enumerate(panels):
            _draw_projection(axes, stack, event, axis)
    add_legend(figure)
    return figure


def _draw_projection(axes: Axes, stack: PlateDetector, event: DisplayedEvent, axis: int) -> None:
    corners: list[np.ndarray] = []
    for plate, z in zip(stack.plates, stack.plate_z, strict=True):
        bounds = np.column_stack([get_bounds(plate.outline)[:, axis], z + plate.thickness * np.array([-0.5, 0.5])])
        corners.extend(bounds)
        axes.fill(bounds[[0, 1, 1, 0], 0], bounds[[0, 0, 1, 1], 1], fill=False, edgecolor="0.4", linewidth=0.8)
        if event.posterior is not None:
            _draw_density(axes, event.posterior, plate, z, bounds, [axis])
    x_limits, z_limits = (np.min(corners, axis=0) + np.outer([-0.05, 1.05], np.ptp(corners, axis=0))).T
    for prefix, label, dashes, style in (
        ("", "fitted track", "-", ESTIMATE_STYLE),
        ("true_", "truth", "--", TRUTH_STYLE),
    ):
        if np.isfinite(ends := [compute_crossings(event.result, z, prefix)[0, axis] for z in z_limits]).all():
            axes.plot(ends, z_limits, dashes, linewidth=1.3, label=label, **style)
    axes.set(xlim=x_limits, ylim=z_limits, xlabel=f"{'xy'[axis]} (mm)", ylabel="z (mm)")
