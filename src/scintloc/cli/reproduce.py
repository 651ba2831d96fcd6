"""`scintloc reproduce`."""

from pathlib import Path

import scintloc
from scintloc.cli.command import define_command
from scintloc.options.base import option
from scintloc.options.reproduce import OUT_HELP, ReproduceOptions


class _CommandOptions(ReproduceOptions):
    out: str | Path = option(OUT_HELP, "DIR", cli="required")  # positional only in Python


@define_command(_CommandOptions)
def reproduce(options: ReproduceOptions) -> None:
    """Run a paper's study from the start, and report its results with the paper's values.

    An interrupted run resumes when the same command is run again.
    """
    tables = options.apply(scintloc.reproduce)
    print(f"Wrote {Path(options.out, 'report.html')}, and {len(tables)} tables in {Path(options.out, 'tables')}")
