"""The report of `locate` on surveys: a map for each, and its counts against the fit."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from scintloc.detector.array import PixelArray
from scintloc.evaluation.survey_metrics import compute_position_errors, compute_survey_metrics
from scintloc.report.figures import (
    ARROW_STYLE,
    HISTOGRAM_STYLE,
    TRUTH_STYLE,
    add_legend,
    compute_density,
    draw_estimate,
    draw_truth,
    set_category_ticks,
    set_log_ticks,
)
from scintloc.report.numbers import choose_decimals, format_fixed, get_number
from scintloc.report.page import MAX_TABLE_ROWS, Section, create_figure, escape_figure_text, write_page
from scintloc.report.sections import build_metric_sections, select_evenly
from scintloc.report.sources.table import format_detection_note, format_located_rows, format_shape, format_strength
from scintloc.report.tables import INTERVALS_NOTE, format_status_summary
from scintloc.sources.survey.data import Survey
from scintloc.sources.survey.detection import compute_strength_limits
from scintloc.sources.survey.estimator import SurveyDetail
from scintloc.sources.survey.results import get_position_samples

MAX_MAPS = 8
_MAX_LIMIT_VALUES, _MAX_LABELS = 4_000_000, 40
_POSE_COLOUR = "#2b7a4b"
_FLOOR_NOTE = (
    "The response does not include a floor. A surface scatters photons back, so the activity of a source on concrete "
    "is overestimated unless the energy window excludes them: the documentation of surveys gives the bias."
)


def write_survey_report(
    path: str | Path, detector: PixelArray, results: pd.DataFrame, compute_detail: Callable[[int], SurveyDetail]
) -> None:
    """`compute_detail(index)` fits the survey of one row of `results` again, for drawing."""
    details = {index: compute_detail(index) for index in select_evenly(len(results), MAX_MAPS)}
    notes = [f"{format_status_summary(results)}. {INTERVALS_NOTE} {format_detection_note(results)}"]
    notes += [_FLOOR_NOTE] if details[0].prior.limits.plane else []
    sections = [Section("Surveys", [*notes, format_located_rows(results, MAX_TABLE_ROWS)])]
    results = pd.DataFrame(results, copy=False)
    for index, detail in details.items():
        row = results.iloc[index]
        sections.append(
            Section(f"Survey {row.get('survey', index + 1)}", [_format_summary(row), draw_survey(row, detail)])
        )
    if len(results) > 1 and np.isfinite(compute_position_errors(results)).any():
        sections += build_metric_sections(compute_survey_metrics(results))
    write_page(path, f"Surveys with {detector.name}", sections)


def _format_summary(row: pd.Series) -> str:
    sentences = []
    if np.isfinite(row["radius_mm"]):
        digits = choose_decimals(row["radius_mm"])
        position = ", ".join(format_fixed(row[f"{axis}_mm"], digits) for axis in "xyz")
        sentences.append(f"At ({position}) mm, within {format_fixed(row['radius_mm'], digits)} mm")
    if activity := format_strength(row, "activity", "_bq"):
        sentences.append(f"Activity {activity} Bq")
    elif emitted := format_strength(row, "emitted", ""):
        sentences.append(f"Photons emitted per exposure {emitted}")
    if np.isfinite(row["fit_p_value"]):
        evidence = row.filter(regex="^(two_points|disc)_log_evidence$")
        sentences += [f"Shape: {format_shape(row)}"] if len(evidence) else []
        for name, value in evidence.items():
            shape = str(name).removesuffix("_log_evidence").replace("_", " ")
            sentences.append(f"ln(evidence) for {shape} over one point {value:+.1f}")
        sentences.append(f"Goodness of fit p = {row['fit_p_value']:.2g}")
    if isinstance(row["left_out"], str):
        sentences.append(f"Left out, since its count is far below the fit: {row['left_out']}")
    return ". ".join([*sentences, f"Status: {row['status']}."])


def draw_survey(row: pd.Series, detail: SurveyDetail) -> Figure:
    """Draw a map, a close-up or a second projection, and each pose's counts."""
    figure = create_figure(12.6, 4.3)
    prior, detected = detail.prior, detail.posterior is not None
    projections = [prior.axes] * (1 + detected) if prior.limits.plane else [[0, 1], [0, 2]]
    *map_axes, counts_axes = figure.subplots(1, len(projections) + 1)
    for index, (axes, projection) in enumerate(zip(map_axes, projections, strict=True)):
        close_up = bool(index and prior.limits.plane)
        _draw_map(axes, projection, row, detail, close_up)
        axes.set_title("Close-up" if close_up else "Overview" if detected else "Upper limit, by position")
    add_legend(figure)
    _draw_counts(counts_axes, detail)
    return figure


def _has_unique_labels(survey: Survey) -> bool:
    """Whether each pose is a different detector, and there are few enough to label."""
    return len(set(survey.labels)) == len(survey.poses) <= _MAX_LABELS


def _draw_map(axes: Axes, projection: list[int], row: pd.Series, detail: SurveyDetail, close_up: bool) -> None:
    """`projection` holds the indices of the two coordinates to draw."""
    survey, posterior, names = detail.survey, detail.posterior, [f"{'xyz'[axis]}_mm" for axis in projection]
    poses = survey.poses.positions[:, projection]
    first, second, truth = (
        np.array([get_number(row, prefix + name) for name in names]) for prefix in ("", "second_", "true_")
    )
    regions = [(first, row["radius_mm"]), (second, get_number(row, "second_radius_mm"))]
    regions = [(centre, radius) for centre, radius in regions if np.isfinite(radius)]
    disc_radius = np.nan_to_num(get_number(row, "disc_radius_mm"))
    corners = [centre + sign * (1.5 * radius + disc_radius) for centre, radius in regions for sign in (-1, 1)]
    corners += [truth, *([] if close_up else poses)]
    low, high = np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)
    size = max(*(high - low), 1e-3)
    half_width = 0.57 * size if posterior else max(0.75 * size, 2 * detail.prior.spread, 500.0)
    limits = (low + high)[:, None] / 2 + [-half_width, half_width]
    if posterior:
        densities = [
            compute_density(positions[:, projection], posterior.weights, limits, 3.0 if close_up else 1.2)
            for positions in get_position_samples(posterior)
        ]
        image = np.sum([density / (density.max() or 1) for density in densities], axis=0)
        axes.imshow(image, "Blues", origin="lower", extent=tuple(limits.flat), vmin=0)
    elif survey.sensitivity.any():
        _draw_upper_limits(axes, projection, limits, detail)
    axes.plot(*poses.T, "s", markersize=4, label="detector", color=_POSE_COLOUR)
    if survey.poses.rotations is not None:
        normals = -survey.poses.rotations[:, projection, 2] * 0.1 * half_width
        axes.quiver(*poses.T, *normals.T, color=_POSE_COLOUR, **ARROW_STYLE)
    if _has_unique_labels(survey):
        for label, position in zip(survey.labels, poses, strict=True):
            axes.annotate(
                escape_figure_text(label), position, (3, 3), textcoords="offset points", fontsize=7, color=_POSE_COLOUR
            )
    for centre, radius in regions:
        draw_estimate(axes, centre, radius, 11 if close_up else 7)
    if disc_radius:
        axes.add_patch(Circle(tuple(first), disc_radius, color="#e08a1e", alpha=0.2, label="disc"))
    draw_truth(axes, truth, 11 if close_up else 8)
    axes.set(xlim=limits[0], ylim=limits[1], xlabel=f"{names[0][0]} (mm)", ylabel=f"{names[1][0]} (mm)", aspect="equal")
    axes.locator_params(nbins=6)


def _draw_upper_limits(axes: Axes, projection: list[int], limits: np.ndarray, detail: SurveyDetail) -> None:
    """Draw the upper limits on the plane, or on a slice through the poses' centre. `limits` bound the two axes."""
    survey = detail.survey
    side = int(np.clip(np.sqrt(_MAX_LIMIT_VALUES / survey.counts.size), 4, 60))
    positions = np.tile(detail.prior.centre, (side, side, 1))
    centres = np.linspace(limits[:, 0], limits[:, 1], 2 * side + 1)[1::2]
    positions[..., projection] = np.stack(np.meshgrid(*centres.T), axis=-1)
    factor, unit = survey.activity_per_strength, "Bq"
    if not np.isfinite(factor):
        factor, unit = survey.emitted_per_strength, "photons emitted per exposure"
    values = factor * compute_strength_limits(survey, survey.model.compute_signal(positions.reshape(-1, 3)))
    image = axes.imshow(
        values.reshape(side, side), "YlOrBr", LogNorm(), origin="lower", extent=tuple(limits.flat), alpha=0.8
    )
    set_log_ticks(axes.figure.colorbar(image, ax=axes, shrink=0.8, label=unit).ax.yaxis)


def _draw_counts(axes: Axes, detail: SurveyDetail) -> None:
    survey = detail.survey
    observed, edges = survey.counts.sum(axis=1), np.arange(len(survey.poses) + 1) + 0.5
    terms = detail.best_terms or survey.model.compute_terms(survey.counts, 0.0, survey.level or observed.sum())
    signal, background = np.sum(np.broadcast_arrays(*terms), axis=2)
    axes.stairs(signal + background, edges, label="source" if detail.posterior else None, **HISTOGRAM_STYLE)
    axes.stairs(background, edges, fill=True, color="0.8", label="background" if background.any() else None)
    axes.errorbar(edges[:-1] + 0.5, observed, np.sqrt(observed), fmt=".", label="counted", **TRUTH_STYLE)
    if by_detector := _has_unique_labels(survey) and len(observed) > 1:
        set_category_ticks(axes, survey.labels, start=1)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(title="X-rays counted, and the fit", xlabel="detector" if by_detector else "pose")
    axes.margins(y=0.2)
    axes.legend(frameon=False, fontsize=8, loc="upper center", ncols=3)
