"""`reconstruct`: hits in a plate, or tracks through a stack, from the sensors' readings."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import pandas as pd

from scintloc.detector.loading import load_kind
from scintloc.detector.plate import PlateDetector
from scintloc.io.events import read_events
from scintloc.io.paths import check_outputs
from scintloc.io.tables import estimate_row_count, restore_index, write_batches
from scintloc.options.base import accept_options
from scintloc.options.reconstruct import ReconstructOptions
from scintloc.particles.reconstructor import Reconstructor
from scintloc.runtime.progress import show_progress
from scintloc.runtime.threads import get_worker_count

_MAX_REPORT_ROWS = 200_000


@accept_options(ReconstructOptions)
def reconstruct(options: ReconstructOptions) -> pd.DataFrame:
    """Reconstruct each event's hit or track, with error bars that contain the truth 90% of the time.

    `events` is a file, a data frame or an array of readings. The posterior is fitted on first use, and is then read
    from the cache. For repeated calls with the same options, use `Reconstructor`.

    Returns
    -------
    pandas.DataFrame
        A row per event: the input's other columns, then the hit or track in mm and degrees, the deposit in MeV and
        the LET in MeV/mm, with their error bars, and `status`.
    """
    detector = load_kind(options.detector, PlateDetector, "reconstruct")  # type: ignore[type-abstract]
    inputs = options.detector, options.events, options.model, options.calibration
    check_outputs(*inputs, table=options.out, report=options.report)
    batches = read_events(options.events, detector)
    first_batch = next(batches)  # an invalid table is reported before the fit
    reconstructor = replace(options, detector=detector).apply(Reconstructor)
    report_tables: list[pd.DataFrame] = []

    def predict_batches() -> Iterator[pd.DataFrame]:
        tables = map(reconstructor.predict_batch, chain([first_batch], batches))
        with show_progress("Reconstructing", estimate_row_count(options.events)) as advance:
            for table in tables if get_worker_count(options.workers) == 1 else _prefetch_tables(tables):
                if options.report is not None and table.index[0] < _MAX_REPORT_ROWS:
                    report_tables.append(table)
                yield table
                advance(len(table))

    results = write_batches(predict_batches(), options.out, reconstructor.provenance, options.keep)
    if options.report is not None:
        from scintloc.report.particles.results import write_reconstruction_report

        head = pd.concat(report_tables, ignore_index=True)
        head.attrs = results.attrs
        write_reconstruction_report(options.report, reconstructor, head, first_batch.readings)
    return restore_index(results, options.events)


def _prefetch_tables(tables: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Compute each table in a background thread, while the previous one is written."""
    with ThreadPoolExecutor(1) as pool:
        table = next(tables, None)
        while table is not None:
            future = pool.submit(next, tables, None)
            yield table
            table = future.result()
