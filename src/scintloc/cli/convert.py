"""`scintloc convert`."""

from dataclasses import replace

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_table
from scintloc.options.convert import ConvertOptions

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 8, 10


@define_command(ConvertOptions)
def convert(options: ConvertOptions) -> None:
    """Convert an acquisition file to a table of events or exposures."""
    table = replace(options, keep=False).apply(scintloc.convert)
    print_table(table.iloc[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS])
    print(f"\n{table.attrs['rows']:,} rows of {table.shape[1]:,} columns")
    if options.out:
        print(f"Wrote {options.out}")
