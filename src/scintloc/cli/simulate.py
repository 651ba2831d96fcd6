"""`scintloc simulate`."""

from dataclasses import replace

import scintloc
from scintloc.cli.command import define_command
from scintloc.options.simulate import SimulateCommandOptions


@define_command(SimulateCommandOptions)
def simulate(options: SimulateCommandOptions) -> None:
    """Simulate X-ray exposures of an array, or particles through a plate or stack.

    An interrupted run resumes when the same command is run again.
    """
    table = replace(options, keep=False).apply(scintloc.simulate)
    record = table.attrs["provenance"]
    print(f"Wrote {table.attrs['rows']:,} rows to {options.out} (engine {record['engine']}, seed {record['seed']})")
