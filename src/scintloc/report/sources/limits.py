"""Figures of an array's accuracy over distance, direction and exposure."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from scintloc.io.coordinates import to_cartesian
from scintloc.report.figures import draw_annotated_grid, set_log_ticks
from scintloc.report.page import Section, create_figure, escape_figure_text
from scintloc.sources.limits.study import RELATIVE_STRENGTHS, ArrayStudy, Scenario

_PANEL_TITLES = {
    "bound_deg": "Direction, bound (°)",
    "error_deg": "Direction, simulated (°)",
    "bound_mm": "Distance, bound (mm)",
    "error_mm": "Distance, simulated (mm)",
}
_POLAR_BINS, _AZIMUTH_BINS = 20, 60
_ERROR_LABEL = "mean direction error (°)"
_FIXED_TIME_NOTE = (
    "Every source is counted for the same time, so a distant one gives fewer counts. Dots are simulated. Lines are the "
    "bound, times the ratio of error to bound in nearby simulations. Beyond the prior's range, that ratio is constant."
)


def build_array_sections(studies: Mapping[str, ArrayStudy]) -> list[Section]:
    sections = [Section("Fixed counting time", [_FIXED_TIME_NOTE, _draw_fixed_time(studies)])]
    all_bands = pd.concat([study.by_polar_band for study in studies.values()])
    for name, study in studies.items():
        figures = [_draw_polar_bands(study.by_polar_band, all_bands), _draw_time_sweep(study)]
        sections.append(Section(f"{name}: distance, direction and exposure", figures))
    return sections


def _draw_target(axes: Axes, scenario: Scenario) -> None:
    axes.axhline(math.degrees(scenario.target), color="0.4", linewidth=0.8, linestyle=":")
    set_log_ticks(axes.xaxis, axes.yaxis)
    axes.grid(color="0.92")


def _draw_fixed_time(studies: Mapping[str, ArrayStudy]) -> Figure:
    figure = create_figure(12, 3.8)
    panels = figure.subplots(1, len(RELATIVE_STRENGTHS), sharey=True)
    for axes, strength in zip(panels, RELATIVE_STRENGTHS, strict=True):
        for index, (name, study) in enumerate(studies.items()):
            furthest = max(study.by_distance["r_mm"].max(), np.nan_to_num(study.reach["reach_mm"].max()))
            curve = study.fixed_time.query(f"strength == {strength} and r_mm < {2 * furthest}")
            axes.loglog("r_mm", "error_deg", data=curve, color=f"C{index}", label=f" {escape_figure_text(name)}")
            if strength == 1:
                axes.plot(study.by_distance["r_mm"], study.by_distance["error_deg"], "o", color=f"C{index}")
        title = f"{strength * study.scenario.emission:.3g} photons/s for {study.scenario.time:g} s"
        axes.set(xlabel="distance (mm)", ylabel=_ERROR_LABEL, title=title)
        _draw_target(axes, study.scenario)
        axes.label_outer()
    axes.legend(fontsize=9)
    return figure


def _draw_polar_bands(bands: pd.DataFrame, all_bands: pd.DataFrame) -> Figure:
    """The colour scale spans `all_bands`, the rows of every array."""
    figure = create_figure(12, 3.0)
    panels = figure.subplots(1, len(_PANEL_TITLES), sharey=True)
    bands = bands.round({"theta_low_deg": 1, "theta_high_deg": 1})
    for axes, (column, title) in zip(panels, _PANEL_TITLES.items(), strict=True):
        unit = column.partition("_")[2]
        values = all_bands[[f"bound_{unit}", f"error_{unit}"]].to_numpy()
        values = np.append(values[values > 0], 1.0)
        grid = bands.pivot(index=["theta_low_deg", "theta_high_deg"], columns="r_mm", values=column)
        draw_annotated_grid(axes, grid, norm=LogNorm(values.min(), 1.01 * values.max()))
        axes.set(xlabel="distance (mm)", ylabel="θ (°)", title=title)
        axes.label_outer()
    return figure


def _draw_time_sweep(study: ArrayStudy) -> Figure:
    figure, scenario = create_figure(12, 4.2), study.scenario
    axes = figure.add_subplot(1, 2, 1)
    groups = study.by_time.groupby("r_mm")
    for (r, steps), colour in zip(groups, colormaps["plasma"](np.linspace(0, 0.85, len(groups))), strict=True):
        axes.loglog(steps["time_s"], steps["bound_deg"], color=colour, linewidth=1, label=f"{r:g} mm")
        axes.plot(steps["time_s"], steps["error_deg"], "o", color=colour, markersize=5)
    axes.set(xlabel="counting time (s)", ylabel=_ERROR_LABEL, title="Bound (lines) and simulated posterior (dots)")
    axes.legend(fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    _draw_target(axes, scenario)

    r = study.by_distance["r_mm"].iloc[len(study.by_distance) // 2]
    # Even indices are the edges of the bins, and odd indices their centres.
    theta = np.linspace(0, study.trials.prior.max_polar, 2 * _POLAR_BINS + 1)
    phi = np.linspace(0, 2 * math.pi, 2 * _AZIMUTH_BINS + 1)
    sources = np.stack(to_cartesian(r, theta[1::2, None], phi[1::2]), axis=-1).reshape(-1, 3)
    bounds = study.trials.compute_bounds(sources, scenario.emission * scenario.time)[0]
    sky_axes = figure.add_subplot(1, 2, 2, projection="polar")
    mesh = sky_axes.pcolormesh(phi[::2], np.degrees(theta[::2]), np.degrees(bounds).reshape(_POLAR_BINS, -1), vmin=0)
    sky_axes.set_title(f"Bound by θ and φ, at {r:g} mm in {scenario.time:g} s")
    figure.colorbar(mesh, label=_ERROR_LABEL, pad=0.1)
    return figure
