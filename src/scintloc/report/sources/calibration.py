"""The report of `calibrate` for an array or a network."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scintloc.detector.array import PixelArray
from scintloc.report.figures import TRUTH_STYLE, add_legend, draw_pixel_map, set_category_ticks
from scintloc.report.page import Section, create_figure, write_page
from scintloc.response.array_calibration import BACKGROUND, DEAD, HOT, MASKED, SIGNAL, STATES, ArrayCalibration

_MARKERS = {DEAD: "x", HOT: "^", MASKED: "o"}
_MAX_LABELS = 40

type Panels = dict[str, tuple[np.ndarray, np.ndarray | None]]  # values and relative errors, by title


def write_calibration_report(
    path: str | Path, detector: PixelArray, calibration: ArrayCalibration, ratios: dict[str, np.ndarray]
) -> None:
    """`ratios` are each channel's observed over expected held-out counts, before and after. There may be none."""
    sections = [Section("Summary", [" ".join(calibration.summary())])]
    if ratios:
        panels: Panels = {f"Seen / expected, {stage}": (values, None) for stage, values in ratios.items()}
        figure = _draw_panels(detector, calibration, panels, are_ratios=True)
        sections.append(Section("On held-out data", [calibration.held_out, figure]))
    errors = np.sqrt(np.abs(calibration.covariance))
    factors, background, pedestal = np.where(
        calibration.live,
        [calibration.efficiency * calibration.gain, calibration.background, calibration.pedestal],
        np.nan,
    )
    panels = {calibration.factor_name.capitalize(): (factors, errors[..., SIGNAL])}
    if calibration.background.any():
        panels["Background"] = background, errors[..., BACKGROUND]
    if calibration.quantity == "adc":
        panels["Pedestal"] = pedestal, None
    sections.append(Section("Channels", [_draw_panels(detector, calibration, panels), calibration.table()]))
    write_page(path, f"Calibration of {detector.name}", sections)


def _draw_panels(
    detector: PixelArray, calibration: ArrayCalibration, panels: Panels, *, are_ratios: bool = False
) -> Figure:
    """Draw maps for one array, and otherwise a point per channel."""
    figure = create_figure(12.6 if len(panels) > 2 else 10.5, 3.9)
    half_range = max(np.nanquantile(np.abs(values - 1), 0.95) for values, _ in panels.values())
    as_maps = len(calibration.state) == 1 and min(detector.rows, detector.columns) > 1
    indices, by_detector = np.arange(calibration.state.size), len(calibration.labels) == calibration.state.size
    points = detector.pixel_centres[:, :2] if as_maps else np.outer(indices, [1, 0])
    row = figure.subplots(1, len(panels), sharey=are_ratios and not as_maps, squeeze=False)[0]
    for axes, (title, (values, errors)) in zip(row, panels.items(), strict=True):
        if as_maps:
            style = {"cmap": "RdBu_r", "vmin": 1 - half_range, "vmax": 1 + half_range} if are_ratios else {}
            draw_pixel_map(axes, detector, values, title, **style)
        else:
            error_bars = None if errors is None else (values * errors).ravel()
            axes.errorbar(indices, values.ravel(), error_bars, fmt="o", markersize=4)
            axes.set(title=title, xlabel="detector" if by_detector else "channel")
            if by_detector and len(indices) <= _MAX_LABELS:
                set_category_ticks(axes, calibration.labels)
            if are_ratios:
                axes.axhline(1, color="0.5", linewidth=1)
        for state, marker in _MARKERS.items():
            if len(marked := points[calibration.state.ravel() == state]):
                axes.plot(*marked.T, marker, fillstyle="none", label=STATES[state], **TRUTH_STYLE)
    add_legend(figure)
    return figure
