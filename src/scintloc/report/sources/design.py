"""An array's errors before and after a design search."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scintloc.report.figures import add_legend, create_panels, set_log_ticks
from scintloc.report.page import escape_figure_text

_BIN_COUNT = 6
_PANELS = (
    ("r_mm", "distance (mm)", "error_deg", "mean direction error (°)"),
    ("theta_deg", "θ (°)", "error_deg", "mean direction error (°)"),
    ("r_mm", "distance (mm)", "error_mm", "mean distance error (mm)"),
)


def draw_error_comparison(trials: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw each design's errors on the same sources, in quantile bins."""
    figure, panels = create_panels(len(_PANELS), 12, 3.5)
    for axes, (x, xlabel, y, ylabel) in zip(panels, _PANELS, strict=True):
        for name, table in trials.items():
            means = table.groupby(np.ceil(table[x].rank(pct=True) * _BIN_COUNT))[[x, y]].mean()
            axes.semilogy(means[x], means[y], "o-", label=escape_figure_text(name))
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.grid(color="0.92")
        set_log_ticks(axes.yaxis)
    add_legend(figure)
    return figure
