"""Sections that several reports contain."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scintloc.detector.description import Description
from scintloc.evaluation.bootstrap import LEVEL
from scintloc.report.drawing import draw_detector
from scintloc.report.figures import create_panels, set_category_ticks
from scintloc.report.page import Section, escape_figure_text
from scintloc.report.summary import describe_detector
from scintloc.report.tables import format_metrics


def select_evenly(count: int, max_count: int) -> list[int]:
    """At most `max_count` evenly spaced indices below `count`, to choose the rows that get a section each."""
    return np.linspace(0, count - 1, min(count, max_count)).astype(int).tolist()


def build_detector_section(detector: Description) -> Section:
    return Section(
        "Detector", [pd.DataFrame(describe_detector(detector), columns=["", "description"]), draw_detector(detector)]
    )


def build_metric_sections(metrics: pd.DataFrame) -> list[Section]:
    """A section for each grouping of a metric table, with a figure if it has several groups."""
    sections = []
    for (title, view), (by, rows) in zip(format_metrics(metrics), metrics.groupby("by", sort=False), strict=True):
        parts = [view, _draw_metrics(str(by), rows)] if rows["group"].nunique() > 1 else [view]
        sections.append(Section(f"Accuracy: {title[0].lower()}{title[1:]}", parts))
    return sections


def _draw_metrics(grouping: str, metrics: pd.DataFrame) -> Figure:
    series = [rows for _, rows in metrics.groupby("metric", sort=False) if rows["value"].notna().any()]
    figure, panels = create_panels(len(series), 11.5, 2.2)
    for axes, rows in zip(panels, series, strict=True):
        axes.vlines(range(len(rows)), rows["low"], rows["high"])
        axes.plot(range(len(rows)), rows["value"], "o", markersize=4)
        name = rows["metric"].iloc[0]
        if "coverage" in name:
            axes.axhline(100 * LEVEL, color="0.5", linestyle="--", linewidth=1)
        else:
            axes.update_datalim([(0, 0)])
        set_category_ticks(axes, rows["group"].str.replace(" to ", "–"), rotation=30)
        axes.set_title(escape_figure_text(f"{name} ({rows['unit'].iloc[0]})"))
        axes.margins(0.08)
    figure.supxlabel(escape_figure_text(f"{grouping}. Bars are 90% intervals"), fontsize=10)
    return figure
