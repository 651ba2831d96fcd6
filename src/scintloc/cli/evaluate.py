"""`scintloc evaluate`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_table
from scintloc.options.evaluate import EvaluateOptions


@define_command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> None:
    """Compare results with their truth: errors and coverage, with 90% intervals."""
    from scintloc.report.tables import format_metrics

    for index, (title, table) in enumerate(format_metrics(options.apply(scintloc.evaluate))):
        if index:
            print()
        print_table(table, title)
