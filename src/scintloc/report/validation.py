"""The results of `validate`, as a table and as overlays of the two engines."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from scintloc.evaluation.agreement import FAIL, PASS, sum_pattern_residuals
from scintloc.report.page import Section, create_figure, write_page
from scintloc.simulation.paired.runs import Pair, PairedResult, compute_light_sums

_MAX_BINS = 60
_MAX_CHANNELS = 300
_FAST_STYLE = {"color": "tab:blue", "label": "fast engine"}
_GEANT4_STYLE = {"color": "black", "label": "Geant4", "fmt": ".", "markersize": 3, "elinewidth": 0.6}


def format_findings(findings: pd.DataFrame) -> pd.DataFrame:
    def format_difference(row: Any) -> str:
        if np.isnan(row.difference_percent):
            return ""
        if np.isnan(row.ratio):
            return f"{row.difference_percent:z.2f}% ± {row.error_percent:.2f}% apart"
        return f"{row.ratio:.4f} ± {row.error_percent / 100:.4f}"

    view = findings[["quantity", "fast", "geant4", "unit"]].rename(columns={"geant4": "Geant4"})
    view["fast / Geant4"] = [format_difference(row) for row in findings.itertuples()]
    view["tolerance"] = [f"{percent:.3g}%" for percent in findings["tolerance_percent"]]
    return view.assign(verdict=findings["verdict"])


def format_conclusion(findings: pd.DataFrame) -> str:
    verdict = findings.attrs["verdict"]
    quantities = ", ".join(findings["quantity"][findings["verdict"] == verdict])
    if verdict == PASS:
        return "PASS: the engines agree within every tolerance."
    if verdict == FAIL:
        return f"FAIL: the engines differ in {quantities}."
    return f"TOO FEW EVENTS to judge {quantities}; nothing failed. Give a longer --budget."


def write_validation_report(
    path: str | Path, findings: pd.DataFrame, paired: PairedResult, scores: Pair | None
) -> None:
    figure = create_figure(12, 7.5)
    layout = [["deposit", "light", "errors"], ["pattern"] * 3, ["pulls"] * 3]
    axes: Any = figure.subplot_mosaic(layout, height_ratios=[3, 2.5, 1])  # type: ignore[arg-type]
    _draw_histograms(axes["deposit"], paired.deposit_spectra, "Deposit in a crystal", "MeV", log=True)
    *light, deposit = compute_light_sums(paired.light_run)
    _draw_light(axes["light"], *(photons[deposit > 0] / deposit[deposit > 0] for photons in light))
    if scores is None:
        axes["errors"].set_visible(False)
    else:
        errors = Pair(scores.fast.error, scores.geant4.error)
        _draw_histograms(axes["errors"], errors, "The estimator's distance from the truth", "mm")
    _draw_pattern(axes["pattern"], axes["pulls"], paired)
    axes["pattern"].legend()
    summary = [format_conclusion(findings), format_findings(findings), findings.attrs["sample"]]
    title = f"{paired.job.detector.name}: the fast engine against Geant4"
    write_page(path, title, [Section("Findings", summary), Section("Overlays", [figure])])


def _draw_histograms(axes: Any, values: Pair, title: str, unit: str, log: bool = False) -> None:
    fast, geant4 = (sample[np.isfinite(sample)] for sample in values)
    axes.set(title=title, xlabel=unit, ylabel="fraction per bin")
    if not (len(fast) and len(geant4)):
        return
    bins = min(_MAX_BINS, 1 + int(np.sqrt(len(geant4))))
    # The factor 1.043 keeps a line's full energy away from a bin's edge.
    edges = np.linspace(0, 1.043 * max(np.quantile(sample, 0.995) for sample in (fast, geant4)) or 1, bins + 1)
    counts = np.histogram(geant4, edges)[0]
    axes.stairs(np.histogram(fast, edges)[0] / len(fast), edges, **_FAST_STYLE)
    axes.errorbar((edges[1:] + edges[:-1]) / 2, counts / len(geant4), np.sqrt(counts) / len(geant4), **_GEANT4_STYLE)
    axes.set_yscale("log" if log else "linear")


def _draw_light(axes: Any, fast: np.ndarray, geant4: np.ndarray) -> None:
    """Geant4's light per MeV against the fast engine's, with exposures or tracks binned by the latter."""
    axes.set(title="Light collected per MeV", xlabel="fast engine", ylabel="Geant4")
    groups = [rows for rows in np.array_split(np.argsort(fast), 12) if len(rows) > 1]
    fast_means, samples = [fast[rows].mean() for rows in groups], [geant4[rows] for rows in groups]
    limits = [0.9 * min(fast_means, default=0), 1.1 * max(fast_means, default=1)]
    axes.plot(limits, limits, **_FAST_STYLE)
    axes.errorbar(fast_means, list(map(np.mean, samples)), list(map(stats.sem, samples)), **_GEANT4_STYLE)


def _draw_pattern(axes: Any, pull_axes: Any, paired: PairedResult) -> None:
    cells = sum_pattern_residuals(paired.pattern, paired.groups)
    channel_count = cells[0].shape[1]
    step = 1 + channel_count // _MAX_CHANNELS
    expected, excess, variance = (values[:12, ::step].ravel() for values in cells)
    indices, error = np.arange(len(expected)), np.sqrt(variance)
    pull_axes.sharex(axes)
    axes.stairs(expected, np.arange(len(expected) + 1) - 0.5, **_FAST_STYLE)
    axes.errorbar(indices, expected + excess, error, **_GEANT4_STYLE)
    axes.set(title="Signal by channel, for each source position or part of the plate in sequence", ylabel="signal")
    pull_axes.plot(indices, excess / np.where(error > 0, error, np.nan), ".", color="black", markersize=3)
    pull_axes.axhspan(-2, 2, color="0.9", zorder=0)
    pull_axes.set(ylabel="difference / error", xlabel=f"channels 0 to {channel_count - 1}, repeated", xticks=[])
    group_width = len(range(0, channel_count, step))
    for edge in range(group_width, len(expected), group_width):
        axes.axvline(edge - 0.5, color="0.8", linewidth=0.8)
