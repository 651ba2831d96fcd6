"""The base class of results that print as text at a prompt and as HTML in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Summary = tuple[Sequence[str], Mapping[str, "pd.DataFrame"]]
_TABLE_STYLE: dict[str, Any] = {"index": False, "na_rep": "", "float_format": "{:.4g}".format, "max_rows": 60}


class Printable:
    def format_summary(self) -> Summary:
        """Return the paragraphs to print, and the tables by title."""
        raise NotImplementedError

    def __repr__(self) -> str:
        paragraphs, tables = self.format_summary()
        parts = (f"{title}\n{table.to_string(**_TABLE_STYLE)}" for title, table in tables.items() if len(table))
        return "\n\n".join(["\n".join(paragraphs), *parts])

    def _repr_html_(self) -> str:
        paragraphs, tables = self.format_summary()
        parts = (
            f"<h4>{escape(title)}</h4>{table.to_html(**_TABLE_STYLE)}" for title, table in tables.items() if len(table)
        )
        return "".join([*(f"<p>{escape(text)}</p>" for text in paragraphs), *parts])
