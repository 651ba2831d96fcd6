"""`scintloc limit`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_findings
from scintloc.options.limit import LimitOptions


@define_command(LimitOptions)
def limit(options: LimitOptions) -> None:
    """Map the best accuracy that a design allows, with the counting time that it needs and its range."""
    print_findings(options.apply(scintloc.limit), options.out, options.report)
