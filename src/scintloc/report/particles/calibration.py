"""The report on a plate's or a stack's calibration."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scintloc.detector.plate import Plate
from scintloc.particles.calibration.diagnostics import HeldOutCheck
from scintloc.particles.geometry import get_bounds
from scintloc.report.figures import create_panels, draw_outline, set_category_ticks
from scintloc.report.numbers import get_column
from scintloc.report.page import Section, escape_figure_text, write_page
from scintloc.report.particles.hit_maps import draw_log_histograms
from scintloc.response.light_map import LightMap, light_map
from scintloc.response.plate_calibration import PlateCalibration

_MAX_MAPS = 8
_BAR_ASPECT_RATIO = 4  # above this ratio of length to width, a plate is drawn along one axis
_STAGE_STYLES = {"Before": {"color": "tab:orange"}, "After": {"color": "tab:blue"}}


def write_calibration_report(
    path: str | Path, calibration: PlateCalibration, checks: Mapping[str, HeldOutCheck]
) -> None:
    table, detector = calibration.table(), calibration.detector
    sections = [Section("Findings", calibration.summary()), Section("Channels", [_draw_gains(table), table])]
    for name, check in checks.items():
        note = (
            f"These {len(check.before):,} events were reconstructed by a low-effort posterior, with the description "
            "alone and with a calibration that excluded them. They were then included in the final fit."
        )
        sections.append(Section(f"{name}: before and after", [note, check.compare_metrics(), _draw_check(check)]))
    for index, (plate, fitted_map) in enumerate(zip(detector.plates, calibration.maps, strict=True)):
        if not np.array_equal(fitted_map.values, light_map(plate).values):
            heading = f"Plate {index}: learned light response" if detector.measures_tracks else "Learned light response"
            sections.append(Section(heading, [_draw_response(plate, fitted_map)]))
    write_page(path, f"Calibration of {detector.name}", sections)


def _get_bar_axis(plate: Plate) -> int | None:
    """The long axis of a bar, or None if the plate is not a bar."""
    size = np.ptp(plate.outline, axis=0)
    return int(size.argmax()) if size.max() > _BAR_ASPECT_RATIO * size.min() else None


def _draw_gains(table: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, 9, 2.7)
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.errorbar(table.index, table["relative_gain"], table["relative_gain_error"], fmt="o", capsize=3)
    for index, state in table["state"][table["state"] != "ok"].items():
        axes.text(index, 1, state, color="tab:red", rotation=90, ha="center", va="center")
    if len(table) <= 32:
        set_category_ticks(axes, table["channel"], 60 if len(table) > 8 else 0)
    axes.set(title="Gain relative to the plate's mean", xlim=(-0.5, len(table) - 0.5))
    return figure


def _draw_check(check: HeldOutCheck) -> Figure:
    figure, (*panels, spectrum) = create_panels(3, 11, 3.5)
    stages = {"Before": check.before, "After": check.after}
    for axes, (stage, hits) in zip(panels, stages.items(), strict=True):
        _draw_hits(axes, check, hits[["x_mm", "y_mm"]].to_numpy(float), _STAGE_STYLES[stage]["color"])
        axes.set(title=stage)
    draw_log_histograms(
        spectrum, {stage: get_column(hits, "deposit_mev") for stage, hits in stages.items()}, _STAGE_STYLES
    )
    spectrum.set(xlabel="deposit (MeV)", ylabel="events", title="Deposits")
    return figure


def _draw_hits(axes: Axes, check: HeldOutCheck, points: np.ndarray, colour: str) -> None:
    axis, tags = _get_bar_axis(check.plate), check.run.tags
    if axis is None:
        axes.scatter(points[:, 0], points[:, 1], s=4, color=colour, alpha=0.6, linewidths=0)
        draw_outline(axes, check.plate.outline)
        return
    ends, name = get_bounds(check.plate.outline)[:, axis], "xy"[axis]
    if np.isnan(tags[:, axis]).all():
        axes.hist(points[:, axis], 25, range=tuple(ends), color=colour)
        axes.set(xlabel=f"{name} (mm)", ylabel="events")
    else:
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        axes.scatter(tags[:, axis], points[:, axis], s=10, color=colour, alpha=0.6, linewidths=0)
        axes.set(aspect="equal", xlabel=f"tagged {name} (mm)", ylabel=f"reconstructed {name} (mm)")


def _draw_response(plate: Plate, fitted_map: LightMap) -> Figure:
    nominal, fitted = (source.values.mean(axis=2)[..., :_MAX_MAPS] for source in (light_map(plate), fitted_map))
    nodes = [fitted_map.low[axis] + fitted_map.step[axis] * np.arange(fitted.shape[axis]) for axis in range(2)]
    names, axis = [escape_figure_text(name) for name in plate.channel_names[:_MAX_MAPS]], _get_bar_axis(plate)
    if axis is not None:
        figure, (axes,) = create_panels(1, 9, 3.2)
        for sensor, name in enumerate(names):
            (line,) = axes.plot(nodes[axis], fitted[..., sensor].mean(axis=1 - axis), label=name)
            axes.plot(nodes[axis], nominal[..., sensor].mean(axis=1 - axis), "--", color=line.get_color())
        title = "Learned (solid) and described (dashed)"
        axes.set(xlabel=f"{'xy'[axis]} (mm)", ylabel="fraction of the light", title=title)
        axes.legend()
        return figure
    log_ratio = np.log(np.maximum(fitted, 1e-12) / np.maximum(nominal, 1e-12))
    limit = np.quantile(np.abs(log_ratio), 0.99)
    figure, panels = create_panels(len(names), 11, 2.6)
    for sensor, (axes, name) in enumerate(zip(panels, names, strict=True)):
        mesh = axes.pcolormesh(*nodes, log_ratio[..., sensor].T, cmap="RdBu_r", vmin=-limit, vmax=limit)
        mesh.set_clip_path(draw_outline(axes, plate.outline))
        axes.set(title=name)
    figure.colorbar(mesh, ax=panels, label="ln(learned / described)", shrink=0.8)
    return figure
