"""`scintloc calibrate`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import MAX_PRINTED_ROWS, print_table
from scintloc.options.calibrate import CalibrateOptions


@define_command(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> None:
    """Fit pedestals, gains or efficiencies, dead and hot channels, background and the absolute scale."""
    from scintloc.report.numbers import format_cell

    calibration = options.apply(scintloc.calibrate)
    if len(table := calibration.table()) <= MAX_PRINTED_ROWS:
        print_table(table)
        print()
    print(*map(format_cell, calibration.summary()), sep="\n")
    if len(calibration.held_out):
        print()
        print_table(calibration.held_out, "On held-out data")
    print(f"\nWrote {options.out}")
