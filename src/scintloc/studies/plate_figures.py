"""The plate paper's error maps. The panels of a figure have one colour scale."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scintloc.detector.outline import Polygon
from scintloc.report.figures import (
    compute_cell_edges,
    compute_cell_means,
    create_panels,
    draw_bias_arrows,
    draw_outline,
)

_EVENTS_PER_CELL = 25


def _create_method_panels(
    errors: pd.DataFrame, methods: Sequence[str], area: Polygon, max_cells: int
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]], list[np.ndarray]]:
    """Return the figure, each method's axes and events, and the edges of at most `max_cells` cells per axis."""
    figure, panels = create_panels(len(methods), 2.7 * len(methods) + 0.9, 2.7)
    for axes, method in zip(panels, methods, strict=True):
        draw_outline(axes, area)
        axes.set_title(method)
        axes.label_outer()
    events = [errors[errors["method"] == method] for method in methods]
    edges = compute_cell_edges(np.array(area), len(events[0]) / _EVENTS_PER_CELL, max_cells)
    return figure, zip(panels, events, strict=True), edges


def draw_error_maps(errors: pd.DataFrame, methods: Sequence[str], area: Polygon, column: str) -> Figure:
    """The mean of `column` by true position, with a panel per method."""
    figure, panels, edges = _create_method_panels(errors, methods, area, 40)
    means = {
        axes: compute_cell_means(rows[["x", "y"]].to_numpy(), rows[column].to_numpy(), edges) for axes, rows in panels
    }
    maximum = np.nanquantile(list(means.values()), 0.98)
    meshes = [axes.pcolormesh(*edges, values.T, vmin=0, vmax=maximum) for axes, values in means.items()]
    figure.colorbar(meshes[0], ax=list(means), label=f"mean {column}", extend="max", shrink=0.8)
    return figure


def draw_bias_maps(errors: pd.DataFrame, methods: Sequence[str], area: Polygon) -> Figure:
    """The mean error vector by true position, to scale, with a panel per method."""
    figure, panels, edges = _create_method_panels(errors, methods, area, 16)
    for axes, rows in panels:
        draw_bias_arrows(axes, rows[["x", "y"]].to_numpy(), rows[["dx", "dy"]].to_numpy(), edges)
    return figure
