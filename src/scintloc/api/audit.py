"""`audit`: check that a data set is complete and consistent, and that its splits are disjoint."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from scintloc.detector.loading import DetectorLike, load_detector
from scintloc.evaluation.audit import run_checks
from scintloc.evaluation.inspection import Inspection
from scintloc.io.paths import TABLE_EXTENSIONS
from scintloc.io.tables import TableLike
from scintloc.runtime.errors import InputError


def audit(*datasets: TableLike | Sequence[TableLike], detector: DetectorLike | None = None) -> pd.DataFrame:
    """Check a data set's checksums, counts, coordinates, channels, seeds, splits and configurations.

    Parameters
    ----------
    *datasets : table, directory, or a list of those
        Each table is a split, unless it has a `split` column.
    detector : DetectorLike, optional
        The detector, for tables that do not record theirs.

    Returns
    -------
    pandas.DataFrame
        A row per `check`, with its `result` (pass, fail or not checked) and `detail`. Its attrs have the overall
        `verdict` (pass or fail), and the counts of `files` and `rows`.
    """
    description = None if detector is None else load_detector(detector)
    files = [
        Inspection(str(table) if isinstance(table, str | Path) else f"table {number}", table, description)
        for number, table in enumerate(_list_tables(datasets), 1)
    ]
    if not files:
        raise InputError("give a data set to audit: a table, or a directory of tables")
    return run_checks(files)


def _list_tables(datasets: Sequence) -> Iterator[TableLike]:
    for dataset in datasets:
        for source in dataset if isinstance(dataset, list | tuple) else [dataset]:
            paths = Path(source).glob("[!.]*") if isinstance(source, str | Path) else ()
            # A directory with no CSV or Parquet file may itself be a data set, which its format reads or rejects.
            yield from sorted(path for path in paths if path.suffix.lower() in TABLE_EXTENSIONS) or [source]
