"""The options of `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import argument, option
from scintloc.options.common import ReportOption

if TYPE_CHECKING:
    from scintloc.io.tables import TableLike


class EvaluateOptions(ReportOption):
    results: TableLike = argument(
        "The output of locate or reconstruct, with `true_` columns.", "RESULTS", kw_only=False
    )
    region: str | None = option(
        "Also score the hits or tracks whose truth is in this centred square, like 50mm.", "SIDE"
    )
    out: str | Path | None = option("Also write the metrics: .csv or .parquet.", "FILE")
