"""`scintloc validate`."""

from typer import Exit

import scintloc
from scintloc.cli.command import define_command
from scintloc.cli.printing import print_table
from scintloc.options.validate import ValidateOptions


@define_command(ValidateOptions)
def validate(options: ValidateOptions) -> None:
    """Check the fast engine against Geant4 on this detector. Exits with status 1 if they disagree."""
    from scintloc.report.validation import format_conclusion, format_findings

    findings = options.apply(scintloc.validate)
    print_table(format_findings(findings))
    print(f"\n{findings.attrs['sample']}\n{format_conclusion(findings)}")
    print(f"Wrote {options.report}" if options.report else "To see the overlays, add --report FILE.html")
    if findings.attrs["verdict"] == "fail":
        raise Exit(1)
