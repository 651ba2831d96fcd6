"""The report of `reconstruct`."""

from pathlib import Path

import numpy as np
import pandas as pd

from scintloc.detector.outline import Polygon
from scintloc.evaluation.event_metrics import compute_event_metrics, has_event_truth
from scintloc.particles.posterior.estimator import PosteriorEstimator
from scintloc.particles.posterior.plate import PlateSolver
from scintloc.particles.prior import EventPrior
from scintloc.particles.reconstructor import Reconstructor
from scintloc.report.numbers import get_column
from scintloc.report.page import Section, write_page
from scintloc.report.particles.event_display import DisplayedEvent, draw_hits, draw_tracks
from scintloc.report.particles.hit_maps import draw_errors, draw_hit_maps, draw_spectra
from scintloc.report.sections import build_detector_section, build_metric_sections
from scintloc.report.tables import INTERVALS_NOTE, format_incidence_note, format_results, format_status_summary

_LISTED_ROW_COUNT = 20
_SUMMED_SAMPLE_COUNT = 100_000
_SPECTRUM_NOTE = "These are histograms of the estimates, so they are narrower than the truth where the prior matters."
_MAP_NOTE = (
    "An estimate lies between the modes of its posterior, so estimates concentrate in bands even under a uniform flux. "
    "The sum of the posteriors does not."
)
_DISPLAY_NOTE = "The first events, the least certain one, and some that are flagged. Blue is the posterior density."


def write_reconstruction_report(
    path: str | Path, reconstructor: Reconstructor, results: pd.DataFrame, readings: np.ndarray
) -> None:
    """`results` holds the table's first rows, with its attrs. `readings` are those of the first batch."""
    summary = f"{format_status_summary(results)}. {INTERVALS_NOTE} {format_incidence_note(results)}"
    if results.attrs["rows"] > len(results):
        summary += f" The figures and the accuracy are those of the first {len(results):,} rows."
    results, detector, estimator = pd.DataFrame(results, copy=False), reconstructor.detector, reconstructor.estimator
    located = results[np.isfinite(get_column(results, "x_mm")) & (results.index < len(readings))]
    solver = estimator.solver if isinstance(estimator, PosteriorEstimator) else None
    samples = None
    if isinstance(solver, PlateSolver) and len(located):
        rows = np.resize(located.index, _SUMMED_SAMPLE_COUNT)
        samples = solver.draw_positions(readings[rows], np.random.default_rng(0))
    subject = "Tracks" if detector.measures_tracks else "Hits"
    sections = [
        Section(subject, [summary, format_results(results, _LISTED_ROW_COUNT)]),
        Section("Hit maps", [*[_MAP_NOTE] * (samples is not None), draw_hit_maps(detector, results, samples)]),
        Section("LET spectrum", [_SPECTRUM_NOTE, draw_spectra(results)]),
    ]
    if len(located):
        events = [
            DisplayedEvent(
                results.iloc[[row]], readings[row], reconstructor.compute_posterior(readings[row]) if solver else None
            )
            for row in _select_rows(located, 4 if detector.measures_tracks else 8)
        ]
        figure = draw_tracks(detector, events) if detector.measures_tracks else draw_hits(detector.plates[0], events)
        sections.append(Section("Event display", [_DISPLAY_NOTE, figure]))
    if has_event_truth(results):
        sections += build_error_sections(results, EventPrior().get_target_region(detector))
        sections += build_metric_sections(compute_event_metrics(results))
    write_page(path, f"{subject} reconstructed in {detector.name}", [*sections, build_detector_section(detector)])


def build_error_sections(results: pd.DataFrame, outline: Polygon | None = None) -> list[Section]:
    figure = draw_errors(results, outline)
    return [] if figure is None else [Section("Errors by true position", [figure])]


def _select_rows(results: pd.DataFrame, count: int) -> list[int]:
    """The row with the largest radius, some with distinct flags, and then the first rows, up to `count` in total."""
    widest = results.index[np.nan_to_num(get_column(results, "radius_mm")).argmax()]
    flagged = results[results["status"] != "ok"].drop_duplicates("status").index[: count // 4]
    return sorted(list(dict.fromkeys([widest, *flagged, *results.index[:count]]))[:count])
