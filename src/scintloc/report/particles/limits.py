"""Maps of a plate's or stack's accuracy over its face."""

from collections.abc import Mapping
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from scintloc.detector.plate import PlateDetector
from scintloc.report.figures import SENSOR_COLOUR, draw_outline, set_log_ticks
from scintloc.report.page import create_figure, escape_figure_text
from scintloc.response.plate_symmetry import compute_patch_corners

_PANEL_TITLES = {
    "bound_mm": "position, bound",
    "error_mm": "position, simulated",
    "bound_deg": "direction, bound",
    "error_deg": "direction, simulated",
}
_COLOUR_BAR_LABELS = ("radial RMS error (mm)", "mean error (°)")


def draw_face_maps(detectors: Mapping[str, Any], maps: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw a row of `maps`, from `compute_face_map`, for each plate or stack. Each unit has one colour scale."""
    all_bins = pd.concat(maps)
    columns = [name for name in _PANEL_TITLES if name in all_bins]
    figure = create_figure(min(4.6 * len(columns), 14), 0.9 + 3.5 * len(maps))
    grid = figure.subplots(len(maps), len(columns), squeeze=False)
    for index, pair in enumerate(batched(columns, 2, strict=True)):
        panels = grid[:, 2 * index : 2 * index + 2]
        low, high = np.nanquantile(all_bins[list(pair)], [0.01, 0.99])
        norm = LogNorm(max(low, 1e-3), max(high, 2 * low, 2e-3))
        for row, (name, bins) in zip(panels, maps.items(), strict=True):
            for axes, column in zip(row, pair, strict=True):
                if column in bins:
                    mesh = _draw_face(
                        axes, detectors[name], bins.pivot(index="y_mm", columns="x_mm", values=column), norm
                    )
                    axes.set_title(f"{escape_figure_text(name)}\n{_PANEL_TITLES[column]}")
                else:
                    axes.set_axis_off()
        colour_bar = figure.colorbar(mesh, ax=panels, location="bottom", label=_COLOUR_BAR_LABELS[index], aspect=40)
        set_log_ticks(colour_bar.ax.xaxis)
    return figure


def _draw_face(axes: Axes, detector: PlateDetector, grid: pd.DataFrame, norm: LogNorm) -> QuadMesh:
    """Draw `grid` with the outline and the sensors of the plate that is nearest to z = 0."""
    plate = detector.plates[int(np.argmin(np.abs(detector.plate_z)))]
    mesh = axes.pcolormesh(grid.columns, grid.index, grid, norm=norm, shading="nearest")
    mesh.set_clip_path(draw_outline(axes, plate.outline))
    for corners in compute_patch_corners(plate):
        axes.add_patch(Polygon(corners[:, :2], fill=False, edgecolor=SENSOR_COLOUR, linewidth=4, joinstyle="round"))
    return mesh
