"""Tables for the terminal. pandas is imported only when one is printed."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from scintloc.io.findings import Findings

MAX_PRINTED_ROWS = 40


def print_table(table: pd.DataFrame, title: str | None = None) -> None:
    """Print aligned text without markup, which is the same in a terminal, a pipe and a log."""
    from scintloc.report.numbers import format_cell, is_text_column

    columns = []
    for name, column in table.items():
        cells = [format_cell(name), *map(format_cell, column)]
        width = max(map(len, cells))
        align = str.ljust if is_text_column(column) else str.rjust
        columns.append([align(cell, width) for cell in (cells[0], "-" * width, *cells[1:])])
    if title:
        print(format_cell(title))
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


def print_results(
    results: pd.DataFrame, out: str | Path | None, format_rows: Callable[[pd.DataFrame, int], pd.DataFrame]
) -> None:
    """Print the first few sources, hits or tracks with any truth, and the row count of each status."""
    from scintloc.report.tables import format_incidence_note, format_status_summary

    print_table(format_rows(results, MAX_PRINTED_ROWS))
    omitted_count = results.attrs.get("rows", len(results)) - min(MAX_PRINTED_ROWS, len(results))
    if omitted_count > 0:
        print(f"... and {omitted_count:,} more")
    print(f"\n{format_status_summary(results)}")
    if note := format_incidence_note(results):
        print(note)
    if out is not None:
        print(f"Wrote {out}")


def print_findings(findings: Findings, *output_paths: object) -> None:
    """Print the result of `limit` or `design`, and the `output_paths` that are not None."""
    from scintloc.report.numbers import format_cell

    print("\n".join(map(format_cell, findings.notes)))
    for title, table in findings.tables.items():
        print()
        print_table(table, title)
    if paths := [str(path) for path in output_paths if path is not None]:
        print(f"\nWrote {', '.join(paths)}")
