"""`scintloc geant4`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_table
from scintloc.options.geant4 import Geant4Options


@define_command(Geant4Options)
def geant4(options: Geant4Options) -> None:
    """Find or fetch Geant4's data sets, or export a detector as GDML."""
    data_sets = options.apply(scintloc.geant4)
    if options.gdml:
        print(f"Wrote {options.gdml}")
    else:
        print_table(data_sets)
