"""`scintloc design`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_findings
from scintloc.options.design import DesignOptions


@define_command(DesignOptions)
def design(options: DesignOptions) -> None:
    """Search for a better detector: a mask or fins, a plate's sensors, finishes and outline, or a stack's spacing."""
    result = options.apply(scintloc.design)
    print_findings(result, *result.files)
