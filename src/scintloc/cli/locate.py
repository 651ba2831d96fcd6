"""`scintloc locate`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_results, print_table
from scintloc.options.locate import LocateOptions

if TYPE_CHECKING:
    import pandas as pd


@define_command(LocateOptions)
def locate(options: LocateOptions) -> None:
    """Find an X-ray source's direction and distance, or its position in a room, with 90% error bars."""
    from scintloc.report.sources.table import format_detection_note, format_latest_rows, format_located_rows

    def print_update(results: pd.DataFrame) -> None:
        print_table(format_latest_rows(results))
        print(flush=True)

    results = replace(options, follow=options.follow and print_update, keep=False).apply(scintloc.locate)
    print_results(results, options.out, format_located_rows)
    if note := format_detection_note(results):
        print(note)
