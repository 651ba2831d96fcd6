"""Styles and drawing functions that the reports have in common."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle, Polygon
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from scintloc.detector.array import PixelArray
from scintloc.report.page import create_figure, escape_figure_text

ESTIMATE_STYLE: dict[str, Any] = {"color": "#d1342b"}
TRUTH_STYLE: dict[str, Any] = {"color": "#11181f"}
_TRUTH_MARKER_STYLE: dict[str, Any] = TRUTH_STYLE | {"markeredgecolor": "white", "markeredgewidth": 0.5}
HISTOGRAM_STYLE: dict[str, Any] = {"fill": True, "color": "#6aa7d4"}
#: For `quiver`: arrows whose lengths are in data units.
ARROW_STYLE: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.004}
SENSOR_COLOUR = "#e4572e"

_MAX_EQUAL_ASPECT_RATIO = 2.5
_DENSITY_BINS = 120  # per axis


def create_panels(count: int, width: float, row_height: float, max_columns: int = 4) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, in rows of at most `max_columns`. `width` and `row_height` are in inches."""
    row_count = max(1, math.ceil(count / max_columns))
    figure = create_figure(width, row_count * row_height + 0.3)
    return figure, [figure.add_subplot(row_count, min(count, max_columns), index + 1) for index in range(count)]


def add_legend(figure: Figure, location: Any = "outside lower center") -> None:
    """Add one legend with each distinct label of the figure's axes. A figure with no label gets none."""
    handles = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if handles:
        figure.legend(handles.values(), handles, loc=location, ncols=min(len(handles), 6), frameon=False, fontsize=9)


def add_colour_bar(axes: Axes, image: ScalarMappable) -> None:
    """Add a colour bar for `image` to the right of `axes`, with the same height at any aspect ratio."""
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.05, 1)), ticks=MaxNLocator(4))


def set_log_ticks(*axes: Axis) -> None:
    """Label logarithmic axes in decimal notation, more densely if the range is narrow. Call it after plotting."""
    for axis in axes:
        low, high = sorted(axis.get_view_interval())
        multiples = (1, 1.5, 2, 3, 5, 7) if high < 10 * low else (1, 2, 5) if high < 1000 * low else (1,)
        axis.set_major_locator(LogLocator(subs=multiples))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())


def set_category_ticks(axes: Axes, labels: Iterable[object], rotation: float = 90, start: int = 0) -> None:
    """Write `labels`, which may be user text, at x = `start`, `start` + 1 and so on."""
    texts = [escape_figure_text(label) for label in labels]
    axes.set_xticks(range(start, start + len(texts)), texts, rotation=rotation)


def draw_estimate(axes: Axes, position: Any, radius: float = np.nan, size: float = 11) -> None:
    """Mark the estimate at `position` (x, y), with its 90% region if `radius` is finite."""
    axes.plot(*position, "+", markersize=size, markeredgewidth=1.5, label="estimate", **ESTIMATE_STYLE)
    if np.isfinite(radius):
        axes.add_patch(Circle(position, radius, fill=False, label="90% region", **ESTIMATE_STYLE))


def draw_truth(axes: Axes, position: Any, size: float = 11, **style: Any) -> None:
    """Mark the true `position` (x, y), unless a coordinate is NaN."""
    if np.isfinite(position).all():
        axes.plot(*position, "*", markersize=size, label="truth", **_TRUTH_MARKER_STYLE, **style)


def draw_outline(axes: Axes, corners: ArrayLike, visible: bool = True) -> Polygon:
    """Draw the polygon `corners` (n, 2) in mm, and set the limits, labels and aspect. Returns it, as a clip path."""
    outline = Polygon(corners, fill=False, edgecolor="0.25", zorder=3, visible=visible)
    axes.add_patch(outline)
    low, size = outline.xy.min(axis=0), np.ptp(outline.xy, axis=0)
    x_limits, y_limits = np.transpose([low - 0.04 * size, low + 1.04 * size])
    aspect = "equal" if size.max() < _MAX_EQUAL_ASPECT_RATIO * size.min() else "auto"
    axes.set(xlim=x_limits, ylim=y_limits, xlabel="x (mm)", ylabel="y (mm)", aspect=aspect)
    return outline


def compute_cell_edges(corners: Any, cell_count: float, max_per_axis: int) -> list[np.ndarray]:
    """The x and y edges of about `cell_count` square cells over the bounding box of `corners` (n, 2)."""
    low, size = np.min(corners, axis=0), np.ptp(corners, axis=0)
    counts = np.clip(np.round(size / np.sqrt(size.prod() / max(cell_count, 1))), 3, max_per_axis).astype(int)
    return [low[axis] + np.linspace(0, size[axis], counts[axis] + 1) for axis in range(2)]


def compute_cell_means(points: np.ndarray, values: np.ndarray, edges: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the finite `values` at `points` (n, 2) in each cell, as (x, y). An empty cell is NaN."""
    finite = np.isfinite(values)
    sums, counts = (np.histogramdd(points[finite], edges, weights=weights)[0] for weights in (values[finite], None))
    return sums / np.where(counts > 0, counts, np.nan)


def draw_bias_arrows(axes: Axes, points: np.ndarray, errors: np.ndarray, edges: Sequence[np.ndarray]) -> None:
    """Draw each cell's mean of `errors` (n, 2), to scale. `points` (n, 2) are the true positions."""
    centres = np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges), indexing="ij")
    means = (compute_cell_means(points, component, edges) for component in errors.T)
    axes.quiver(*centres, *means, color="tab:blue", **ARROW_STYLE)


def compute_density(points: np.ndarray, weights: np.ndarray, limits: Any, sigma: float) -> np.ndarray:
    """Return a smoothed histogram of `points` (n, axes) as an image, with a row per bin of the second axis.

    `limits` has a (low, high) pair per axis. `sigma` is the standard deviation of the smoothing, in bins.
    """
    return np.atleast_2d(gaussian_filter(np.histogramdd(points, _DENSITY_BINS, limits, weights=weights)[0], sigma).T)


def draw_pixel_map(axes: Axes, array: PixelArray, values: ArrayLike, title: str, **style: Any) -> None:
    """Draw one value per pixel over the array's face, with a colour bar. `style` goes to `imshow`."""
    x, y = np.multiply(array.spacing, (array.columns, array.rows)) / 2
    grid = np.reshape(values, (array.rows, array.columns))
    image = axes.imshow(grid, origin="lower", extent=(-x, x, -y, y), interpolation="nearest", **style)
    axes.set(xlabel="x (mm)", ylabel="y (mm)", title=title, aspect="auto" if max(x / y, y / x) > 4 else "equal")
    add_colour_bar(axes, image)


def draw_annotated_grid(axes: Axes, grid: pd.DataFrame, **style: Any) -> AxesImage:
    """Draw a pivot table as a heat map with each value in its cell. `style` goes to `imshow`.

    The labels are numbers, or (low, high) pairs. The colour map must run from dark to light, like the default.
    """
    image = axes.imshow(grid, origin="lower", aspect="auto", **style)
    values: np.ndarray = grid.to_numpy()
    for row, column in np.argwhere(values >= 0):
        value = values[row, column]
        text, colour = f"{value:{'.0f' if value >= 10 else '.2g'}}", "w" if np.less(image.norm(value), 0.6) else "k"
        axes.text(column, row, text, ha="center", va="center", fontsize=9, color=colour)
    for axis, labels in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        axis.set_ticks(
            range(len(labels)), ["–".join(map(escape_figure_text, np.atleast_1d(label))) for label in labels]
        )
    return image
