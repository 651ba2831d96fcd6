"""The options of `audit`."""

from collections.abc import Sequence

from scintloc.options.base import Options, argument, option


class AuditOptions(Options):
    datasets: Sequence[str] = argument(
        "Tables, or directories of them. Each file is a split.", "DATASET...", kw_only=False
    )
    detector: str | None = option("The detector, for files that do not record theirs.", "DETECTOR")
