"""`scintloc reconstruct`."""

from dataclasses import replace

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_results
from scintloc.options.reconstruct import ReconstructOptions


@define_command(ReconstructOptions)
def reconstruct(options: ReconstructOptions) -> None:
    """Find where particles crossed a plate or a stack, and their deposit and LET, with 90% error bars."""
    from scintloc.report.tables import format_results

    print_results(replace(options, keep=False).apply(scintloc.reconstruct), options.out, format_results)
