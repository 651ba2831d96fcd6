"""Write a self-contained HTML page, and create and save figures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from scintloc._version import __version__
from scintloc.io.paths import check_outputs
from scintloc.report.numbers import format_cell, is_text_column
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically
from scintloc.runtime.progress import show_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_EXTENSIONS = (".png", ".svg", ".pdf")
MAX_TABLE_ROWS = 500
_DOTS_PER_INCH = 110


@dataclass(frozen=True)
class Section:
    """A heading, followed by paragraphs, tables and figures."""

    heading: str
    parts: Sequence[str | pd.DataFrame | Figure]


def _set_font_sizes(figure: Figure) -> None:
    for axes in figure.axes:
        axes.title.set_fontsize(10)
        for panel in (axes, *axes.child_axes):
            panel.tick_params(which="both", labelsize=8)
            panel.xaxis.label.set_fontsize(9)
            panel.yaxis.label.set_fontsize(9)


def create_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches. It needs no display, and pyplot keeps no reference to it."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=_DOTS_PER_INCH, layout="constrained")


def escape_figure_text(text: object) -> str:
    """Escape user text for a figure, where a dollar sign would start mathtext."""
    return format_cell(text).replace("$", r"\$")


def save_figure(figure: Figure, path: str | Path) -> None:
    if Path(path).suffix.lower() not in FIGURE_EXTENSIONS:
        raise InputError(f"cannot write {path}: a picture's name must end in {', '.join(FIGURE_EXTENSIONS)}")
    _set_font_sizes(figure)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> None:
    """Write an HTML report. All text is escaped, and the page loads no external resource."""
    import jinja2

    check_outputs(report=path)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    contents = []
    with show_progress("Drawing the report", len(sections)) as advance:
        for section in sections:
            contents.append((section.heading, [_render_part(part) for part in section.parts]))
            advance(1)
    page = environment.get_template("page.html").render(title=title, version=__version__, sections=contents)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _render_part(part: str | pd.DataFrame | Figure) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    if isinstance(part, pd.DataFrame):
        head = part.head(MAX_TABLE_ROWS)
        return {
            "columns": [format_cell(name) for name in head.columns],
            "left_aligned": [is_text_column(column) for _, column in head.items()],
            "rows": [[format_cell(cell) for cell in row] for row in head.itertuples(index=False, name=None)],
            "omitted_count": len(part) - len(head),
        }
    _set_font_sizes(part)
    buffer = io.BytesIO()
    part.savefig(buffer, format="png", metadata={"Software": None})
    titles = "; ".join(title for axes in part.axes if (title := axes.get_title()))
    return {"png": base64.b64encode(buffer.getvalue()).decode(), "titles": titles}
