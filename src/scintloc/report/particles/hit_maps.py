"""Figures of many hits or tracks: their positions, their spectra, and their errors by true position."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from scintloc.detector.outline import Polygon
from scintloc.detector.plate import PlateDetector
from scintloc.evaluation.event_metrics import compute_track_angle_errors
from scintloc.io.events import compute_true_let
from scintloc.report.figures import (
    HISTOGRAM_STYLE,
    TRUTH_STYLE,
    add_colour_bar,
    compute_cell_edges,
    compute_cell_means,
    create_panels,
    draw_bias_arrows,
    draw_outline,
    set_log_ticks,
)
from scintloc.report.numbers import get_column

_MAX_MAP_COLUMNS = 5
_EVENTS_PER_ERROR_CELL = 16
_SPECTRUM_STYLES = {
    "Reconstructed": HISTOGRAM_STYLE,
    "Lower limits": {"color": "tab:purple", "linestyle": ":"},
    "True": TRUTH_STYLE,
}


def compute_crossings(results: pd.DataFrame, z: float, prefix: str = "") -> np.ndarray:
    """x and y (rows, 2) where each track crosses the height `z`."""
    x, y, theta, phi = (get_column(results, prefix + name) for name in ("x_mm", "y_mm", "theta_deg", "phi_deg"))
    points = np.column_stack([x, y])
    if z == 0:  # a single plate's results have no direction
        return points
    # A track along the axis may have no azimuth.
    offsets = -z * np.tan(np.radians(theta)) * [np.cos(np.radians(phi)), np.sin(np.radians(phi))]
    return points + np.where(theta == 0, 0.0, offsets).T


def _draw_heat_map(axes: Axes, edges: Sequence[np.ndarray], values: np.ndarray, title: str, cmap: str) -> QuadMesh:
    top = np.nanquantile(values, 0.99) if np.isfinite(values).any() else 1.0
    mesh = axes.pcolormesh(*edges, values.T, cmap=cmap, vmin=0, vmax=top or 1.0)
    add_colour_bar(axes, mesh)
    axes.set(title=title)
    return mesh


def draw_hit_maps(detector: PlateDetector, results: pd.DataFrame, samples: np.ndarray | None = None) -> Figure:
    """A map per plate, of the tracks that cross it. For a single plate, `samples` (n, 2) adds the summed posteriors."""
    is_stack, count = detector.measures_tracks, len(detector.plates) + (samples is not None)
    width, row_height = (12, 2.0) if is_stack else (5.4 * count, 4.1)
    figure, panels = create_panels(count, width, row_height, _MAX_MAP_COLUMNS)
    for index, (axes, plate, z) in enumerate(zip(panels, detector.plates, detector.plate_z, strict=False)):
        points = compute_crossings(results, z)
        is_hit = np.isfinite(points).all(axis=1)
        if is_stack:
            let_columns = [get_column(results, f"plate{index}_let{end}_mev_per_mm") for end in ("", "_low")]
            is_hit &= np.isfinite(let_columns).any(axis=0)
        edges = compute_cell_edges(plate.outline, is_hit.sum() / 6, 70)
        counts, title = np.histogramdd(points[is_hit], edges)[0], f"Plate {index}" if is_stack else "Hits"
        mesh = _draw_heat_map(axes, edges, np.where(counts > 0, counts, np.nan), title, "viridis")
        mesh.set_clip_path(draw_outline(axes, plate.outline))
    if samples is not None:
        counts = np.histogramdd(samples, edges)[0] * is_hit.sum() / len(samples)
        mesh = _draw_heat_map(panels[-1], edges, counts, "Summed posteriors", "viridis")
        mesh.set_clip_path(draw_outline(panels[-1], plate.outline))
    return figure


def draw_spectra(results: pd.DataFrame) -> Figure:
    count = 3 if "plates_hit" in results.columns else 2
    figure, (let, deposit, *zenith) = create_panels(count, 3 + 3 * count, 3.0)
    for axes, stem, unit, truth, label in (
        (let, "let", "mev_per_mm", compute_true_let(results), "LET (MeV/mm)"),
        (deposit, "deposit", "mev", get_column(results, "true_deposit_mev"), "Deposit (MeV)"),
    ):
        values = get_column(results, f"{stem}_{unit}")
        lower_limits = np.where(np.isnan(values), get_column(results, f"{stem}_low_{unit}"), np.nan)
        series = {"Reconstructed": values, "Lower limits": lower_limits, "True": truth}
        draw_log_histograms(axes, series, _SPECTRUM_STYLES)
        scale = "log" if axes.has_data() else "linear"
        axes.set(xlabel=label, ylabel="Events", yscale=scale, title=f"{label.split()[0]} spectrum")
    for axes in zenith:
        edges, truth = np.linspace(0, 90, 31), get_column(results, "true_theta_deg")
        axes.stairs(np.histogram(get_column(results, "theta_deg"), edges)[0], edges, **HISTOGRAM_STYLE)
        axes.stairs(np.histogram(np.minimum(truth, 180 - truth), edges)[0], edges, **TRUTH_STYLE)
        axes.set(xlabel="θ (degrees)", title="Zenith angle")
    return figure


def draw_log_histograms(axes: Axes, series: dict[str, np.ndarray], styles: dict[str, dict]) -> None:
    """Draw the positive values of each of `series` in common logarithmic bins. Both arguments are by label."""
    if series := {label: values[values > 0] for label, values in series.items() if np.any(values > 0)}:
        low, high = np.quantile(np.concatenate(list(series.values())), [0.0005, 0.9995])
        bin_count = np.clip(2 * np.sqrt(max(map(len, series.values()))), 10, 70)
        edges = np.geomspace(low / 1.2, high * 1.2, int(bin_count))
        for label, values in series.items():
            axes.stairs(np.histogram(values, edges)[0], edges, label=label, **styles[label])
        axes.set(xscale="log")
        set_log_ticks(axes.xaxis)
        axes.legend(fontsize=8, frameon=False)


def draw_errors(results: pd.DataFrame, outline: Polygon | None = None) -> Figure | None:
    """Heat maps and bias arrows by true position, or a profile if only one coordinate has a truth."""
    truth = compute_crossings(results, 0, "true_")
    errors = compute_crossings(results, 0) - truth
    finite = np.isfinite(errors)
    rows = finite.all(axis=1)
    if rows.sum() < 2 or np.ptp(truth[rows], axis=0).min() == 0:
        axis = int(finite.sum(axis=0).argmax())
        rows = finite[:, axis]
        return _draw_profile(truth[rows, axis], errors[rows, axis], "xy"[axis]) if rows.any() else None
    if "plates_hit" in results.columns:
        title, values = "Mean angle error (degrees)", compute_track_angle_errors(results)
    else:
        true_deposit = get_column(results, "true_deposit_mev")
        ratios = get_column(results, "deposit_mev") / np.where(true_deposit > 0, true_deposit, np.nan)
        title, values = "Mean deposit error (%)", 100 * np.abs(ratios - 1)
    truth, errors = truth[rows], errors[rows]
    corners = truth if outline is None else outline
    edges = compute_cell_edges(corners, len(truth) / _EVENTS_PER_ERROR_CELL, 24)
    figure, panels = create_panels(3, 12.6, 3.4)
    rmse = np.sqrt(compute_cell_means(truth, np.sum(errors**2, axis=1), edges))
    _draw_heat_map(panels[0], edges, rmse, "Radial RMSE (mm)", "magma_r")
    draw_bias_arrows(panels[1], truth, errors, edges)
    panels[1].set(title="Mean error, to scale")
    _draw_heat_map(panels[2], edges, compute_cell_means(truth, values[rows], edges), title, "magma_r")
    for axes in panels:
        draw_outline(axes, corners, outline is not None)
        axes.set(xlabel="True x (mm)", ylabel="True y (mm)")
    return figure


def _draw_profile(truth: np.ndarray, errors: np.ndarray, name: str) -> Figure:
    figure, (axes,) = create_panels(1, 6, 3.3)
    axes.plot(truth[:5000], errors[:5000], ".", markersize=3, alpha=0.4)
    axes.axhline(0, linewidth=1, **TRUTH_STYLE)
    axes.set(xlabel=f"True {name} (mm)", ylabel="Error (mm)", title=f"Error in {name}")
    return figure
