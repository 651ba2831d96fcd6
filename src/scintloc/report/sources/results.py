"""The report of `locate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scintloc.detector.array import PixelArray
from scintloc.evaluation.source_metrics import add_spherical_columns, compute_source_metrics, has_source_truth
from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.io.exposures import Exposures
from scintloc.report.figures import (
    ESTIMATE_STYLE,
    HISTOGRAM_STYLE,
    TRUTH_STYLE,
    add_legend,
    draw_pixel_map,
    draw_truth,
    set_log_ticks,
)
from scintloc.report.numbers import choose_decimals, format_fixed, format_range, get_number
from scintloc.report.page import MAX_TABLE_ROWS, Section, create_figure, write_page
from scintloc.report.sections import build_detector_section, build_metric_sections, select_evenly
from scintloc.report.sky import draw_sky, to_unit_vector
from scintloc.report.sources.table import format_detection_note, format_located_rows, format_strength
from scintloc.report.tables import INTERVALS_NOTE, format_status_summary

if TYPE_CHECKING:
    from scintloc.sources.exposure.estimator import ExposurePosterior
    from scintloc.sources.locator import Locator

MAX_FIGURES = 12
_RESIDUAL_RANGE = 4.0  # standard deviations
_DISTANCE_BINS = 40


def write_locate_report(path: str | Path, locator: Locator, batch: Exposures, results: pd.DataFrame) -> None:
    """Write the results, the posteriors of a few rows, and the accuracy if the table has the true positions.

    `batch` is the first batch of the exposures behind `results`, or the whole table of surveys.
    """
    detector = locator.detector
    if locator.is_survey(batch):
        from scintloc.report.sources.survey_map import write_survey_report

        write_survey_report(path, detector, results, lambda index: locator.compute_detail(batch, index))
        return
    summary = f"{format_status_summary(results)}. {INTERVALS_NOTE} {format_detection_note(results)}"
    if len(results) > MAX_TABLE_ROWS:
        summary += f" The table shows the first {MAX_TABLE_ROWS:,} of {len(results):,}."
    results = add_spherical_columns(pd.DataFrame(results, copy=False))
    sections = [Section("Located sources", [summary, format_located_rows(results, MAX_TABLE_ROWS)])]
    if locator.has_posterior:
        located = np.flatnonzero(results["theta_deg"].notna().to_numpy()[: len(batch)])
        for index in located[select_evenly(len(located), MAX_FIGURES)].tolist():
            row, posterior = results.iloc[index], locator.compute_detail(batch, index)
            sections.append(Section(f"Row {index + 1}", [_describe_row(row), _draw_fit(detector, row, posterior)]))
    if has_source_truth(results) and len(results) > 1:
        sections += build_metric_sections(compute_source_metrics(results))
    write_page(path, f"Sources located by {detector.name}", [*sections, build_detector_section(detector)])


def _describe_row(row: pd.Series) -> str:
    r, low, high, theta, phi, cone, p_value, background = (
        get_number(row, name)
        for name in (
            *("r_mm", "r_low_mm", "r_high_mm", "theta_deg", "phi_deg", "cone_deg"),
            *("fit_p_value", "background_fraction"),
        )
    )
    length_digits, angle_digits = choose_decimals((high - low) / 2), choose_decimals(cone)
    interval = format_range(low, high, length_digits)
    theta_text, phi_text, cone_text = (format_fixed(angle, angle_digits) for angle in (theta, phi, cone))
    sentences = {
        f"Distance {format_fixed(r, length_digits)} mm ({interval})": r,
        f"Distance from {interval} mm": low if np.isnan(r) else np.nan,
        f"θ {theta_text}° and φ {phi_text}°, within {cone_text}°": theta,
        f"Emitted {format_strength(row, 'emitted', '')} photons": get_number(row, "emitted_estimate"),
        f"Background {background:.0%} of the counts": background,
        f"Goodness of fit p = {p_value:.2g}": p_value,
    }
    return ". ".join([*(text for text, value in sentences.items() if np.isfinite(value)), f"Status: {row['status']}."])


def _draw_fit(detector: PixelArray, row: pd.Series, posterior: ExposurePosterior) -> Figure:
    """Draw the counts, the residuals, the sky map and the distance posterior of one exposure."""
    figure = create_figure(12.6, 3.3)
    # A fixed layout draws several times faster than a constrained one.
    figure.set_layout_engine("none")
    count_axes, residual_axes, sky_axes, distance_axes = (
        figure.add_axes((left, 0.15, 0.172, 0.172 * 12.6 / 3.3)) for left in (0.048, 0.303, 0.572, 0.785)
    )
    draw_pixel_map(count_axes, detector, posterior.counts, "Counts", cmap="viridis")
    with np.errstate(divide="ignore", invalid="ignore"):
        residuals = (posterior.counts - posterior.expected) / np.sqrt(posterior.variance)
    style = {"cmap": "RdBu_r", "vmin": -_RESIDUAL_RANGE, "vmax": _RESIDUAL_RANGE}
    draw_pixel_map(residual_axes, detector, residuals, "(Counts − fit) / σ", **style)
    positions, weights = posterior.samples[["x_mm", "y_mm", "z_mm"]].to_numpy(), posterior.weights
    estimate = to_unit_vector(get_number(row, "theta_deg"), get_number(row, "phi_deg"))
    truth = to_unit_vector(get_number(row, "true_theta_deg"), get_number(row, "true_phi_deg"))
    draw_sky(sky_axes, positions, weights, estimate, get_number(row, "cone_deg"), truth)
    _draw_distance(distance_axes, np.linalg.norm(positions, axis=1), weights, row)
    add_legend(figure, "upper right")
    return figure


def _draw_distance(axes: Axes, distances: np.ndarray, weights: np.ndarray, row: pd.Series) -> None:
    r, low, high, truth = (get_number(row, name) for name in ("r_mm", "r_low_mm", "r_high_mm", "true_r_mm"))
    nearest, furthest = compute_weighted_quantiles(distances, weights, [0.0005, 0.9995])
    logarithmic = furthest > 3 * nearest
    edges = (np.geomspace if logarithmic else np.linspace)(nearest, max(furthest, nearest * 1.0001), _DISTANCE_BINS + 1)
    axes.stairs(np.histogram(distances, edges, weights=weights)[0], edges, **HISTOGRAM_STYLE)
    if np.isfinite([low, high]).all():
        axes.axvspan(low, high, alpha=0.12, linewidth=0, zorder=0, **ESTIMATE_STYLE)
    if np.isfinite(r):
        axes.axvline(r, linewidth=1.5, **ESTIMATE_STYLE)
    if truth > 0:
        axes.axvline(truth, linestyle="--", linewidth=1.2, **TRUTH_STYLE)
        draw_truth(axes, (truth, 0.95), transform=axes.get_xaxis_transform())
    if logarithmic:
        axes.set_xscale("log")
        set_log_ticks(axes.xaxis)
    else:
        axes.locator_params(axis="x", nbins=5)
        axes.ticklabel_format(axis="x", useOffset=False)
    axes.set(xlabel="R (mm)", yticks=[], title="Distance")
