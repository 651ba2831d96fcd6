"""`scintloc audit`."""

from typer import Exit

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_table
from scintloc.options.audit import AuditOptions


@define_command(AuditOptions)
def audit(options: AuditOptions) -> None:
    """Check a data set's checksums, counts, coordinates, channels, seeds, splits and configurations.

    Exits with status 1 if any check fails.
    """
    checks = scintloc.audit(*options.datasets, detector=options.detector)
    print_table(checks)
    print("\n{}: {rows:,} rows in {files} file(s)".format(checks.attrs["verdict"].upper(), **checks.attrs))
    if checks.attrs["verdict"] == "fail":
        raise Exit(1)
