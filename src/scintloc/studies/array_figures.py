"""The array study's figures."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from scintloc.detector.array import PixelArray
from scintloc.report.figures import create_panels, draw_annotated_grid, draw_pixel_map
from scintloc.report.page import create_figure

_WIDTH = 11.5
_PAPER_STYLE = {"marker": "D", "color": "black", "markersize": 5, "linestyle": "", "label": "paper", "zorder": 5}


def draw_patterns(detector: PixelArray, scan: pd.DataFrame) -> Figure:
    figure, panels = create_panels(4, _WIDTH, 2.5)
    for axes, (r, theta) in zip(panels, product((125, 925), (25, 65)), strict=True):
        row = scan.query(f"true_r_mm == {r} and true_theta_deg == {theta} and true_phi_deg == 10")
        draw_pixel_map(axes, detector, row.filter(like="light_"), f"R = {r} mm, θ = {theta}°")
    return figure


def draw_scan(scan: pd.DataFrame) -> Figure:
    figure = create_figure(_WIDTH, 3.8)
    axes_2d, axes_3d = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2, projection="3d")
    for split, rows in scan.groupby("split", sort=False):
        axes_2d.plot(rows["true_r_mm"], rows["true_theta_deg"], "o", label=split)
    axes_2d.set(title="Distances and polar angles", xlabel="R (mm)", ylabel="θ (°)")
    axes_2d.legend(loc="upper left", bbox_to_anchor=(1, 1))
    test = scan[scan["split"] == "test"]
    axes_3d.scatter(test["true_theta_deg"], test["true_phi_deg"], test["true_r_mm"], c=test["true_r_mm"])
    axes_3d.set(title="The test positions", xlabel="θ (°)", ylabel="φ (°)", zlabel="R (mm)")
    return figure


def draw_architecture(shapes: Mapping[str, tuple[int, ...]]) -> Figure:
    figure = create_figure(_WIDTH, 2.2)
    axes = figure.add_subplot(xlim=(-0.6, 9.6), ylim=(-1.6, 1.6))
    axes.set_axis_off()
    spatial_layers = ["√fraction, x, y", "conv1", "conv2", "max pool", "conv3", "conv4", "mean pool", "spatial"]
    global_layers = ["rate and\n5 moments", "global1", "global2"]
    positions = {name: (x, 1.0) for x, name in enumerate(spatial_layers)}
    positions |= {name: (x, -1.0) for x, name in enumerate(global_layers, 5)}
    boxes = {}
    for name, (x, y) in (positions | {"fusion": (8, 0.0), "head": (9, 0.0)}).items():
        text = f"{name}\n{'×'.join(map(str, shapes[name]))}" if name in shapes else name
        style = {"boxstyle": "round", "facecolor": "#d6e6f5" if name in shapes else "white"}
        boxes[name] = axes.text(x, y, text, ha="center", va="center", fontsize=9, bbox=style)
    for start, end in (*pairwise([*spatial_layers, "fusion", "head"]), *pairwise([*global_layers, "fusion"])):
        arrow = {"arrowstyle": "->", "patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axes.annotate("", boxes[end].get_position(), boxes[start].get_position(), arrowprops=arrow, zorder=4)
    return figure


def draw_estimates_against_truth(results: pd.DataFrame) -> Figure:
    figure, (*scatters, histogram) = create_panels(3, _WIDTH, 3.0)
    for axes, column, label in zip(scatters, ("theta_deg", "r_mm"), ("θ (°)", "R (mm)"), strict=True):
        truth = results[f"true_{column}"]
        axes.plot(truth, results[column], "o", alpha=0.5)
        axes.axline((truth.min(), truth.min()), slope=1, color="0.5", linewidth=1)
        axes.set(xlabel=f"true {label}", ylabel=f"estimated {label}")
    histogram.hist(results["phi_error"].dropna(), range(0, 181, 5))
    histogram.set(xlabel="φ error (°)", ylabel="positions")
    return figure


def draw_error_maps(results: pd.DataFrame) -> Figure:
    figure = create_figure(_WIDTH, 2.4)
    panels = figure.subplots(1, results["true_r_mm"].nunique(), sharey=True)
    for axes, (r, rows) in zip(panels, results.groupby("true_r_mm"), strict=True):
        grid = rows.pivot(index="true_theta_deg", columns="true_phi_deg", values="direction_error")
        image = draw_annotated_grid(axes, grid, vmin=0, vmax=results["direction_error"].max())
        axes.set(title=f"R = {r:g} mm", xlabel="φ (°)")
    panels[0].set_ylabel("θ (°)")
    figure.colorbar(image, ax=panels, label="direction error (°)", shrink=0.8)
    return figure


def _draw_bars(axes: Any, table: pd.DataFrame, key: str) -> None:
    """Draw grouped bars of each method's means and spreads, with the paper's values as markers."""
    positions = {name: position for position, name in enumerate(table[key].unique())}
    series = [("ours", table)] if key == "method" else list(table.groupby("method", sort=False))
    for index, (label, rows) in enumerate(series):
        x = rows[key].map(positions) + (index + 0.5) * 0.8 / len(series) - 0.4
        axes.bar(x, rows["ours"], 0.8 / len(series), yerr=rows["spread"].fillna(0), label=label, ecolor="0.35")
        axes.plot(x, rows["paper"], **(_PAPER_STYLE | {"label": None} if index else _PAPER_STYLE))
    label_style = {"rotation": 25, "ha": "right"} if key == "method" else {}
    axes.set_xticks(list(positions.values()), list(positions), **label_style)


def draw_comparison(table: pd.DataFrame, key: str, metrics: Sequence[str]) -> Figure:
    figure, panels = create_panels(len(metrics), _WIDTH, 2.9)
    for axes, metric in zip(panels, metrics, strict=True):
        _draw_bars(axes, table[table["metric"] == metric], key)
        axes.set(title=metric, xlabel={"r_mm": "R (mm)", "theta_deg": "θ (°)"}.get(key, ""))
    panels[0].legend()
    return figure


def draw_exposure_series(table: pd.DataFrame) -> Figure:
    figure = create_figure(_WIDTH / 2, 3.2)
    axes = figure.add_subplot(title="φ MAE at 925 mm and 25° (°)", xlabel="exposure")
    _draw_bars(axes, table[table["seeds"].isin(["all", ""])], "metric")
    axes.legend()
    return figure
