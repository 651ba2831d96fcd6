"""`scintloc show`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.options.show import ShowOptions


@define_command(ShowOptions)
def show(options: ShowOptions) -> None:
    """Describe and draw a detector."""
    print(options.apply(scintloc.show).rstrip())
