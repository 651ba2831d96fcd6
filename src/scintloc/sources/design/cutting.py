"""Write outlines for laser cutting or etching: closed paths at full size in millimetres, with no kerf."""

from pathlib import Path

import numpy as np

from scintloc.detector.outline import Polygon
from scintloc.runtime.files import write_atomically

_MARGIN = 2.0  # mm


def write_cut(outlines: list[Polygon], path: str | Path) -> None:
    """Write an SVG or DXF file. x points right and y points up, so a mask is seen from the array's side."""
    with write_atomically(path) as temporary_path:
        CUT_WRITERS[temporary_path.suffix.lower()](outlines, temporary_path)


def _write_svg(outlines: list[Polygon], path: Path) -> None:
    flipped = [np.array(outline) * [1, -1] for outline in outlines]  # SVG's y axis points down.
    points = np.concatenate(flipped)
    (left, top), (width, height) = points.min(axis=0) - _MARGIN, np.ptp(points, axis=0) + 2 * _MARGIN
    polygons = "".join(
        f'<polygon points="{" ".join(f"{x:z.4f},{y:z.4f}" for x, y in outline)}"/>\n' for outline in flipped
    )
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.4f}mm" height="{height:.4f}mm" '
        f'viewBox="{left:.4f} {top:.4f} {width:.4f} {height:.4f}" fill="none" stroke="red" stroke-width="0.05">\n'
        f"{polygons}</svg>\n",
        encoding="utf-8",
    )


def _write_dxf(outlines: list[Polygon], path: Path) -> None:
    from ezdxf import units
    from ezdxf.filemanagement import new

    drawing = new("R2000", units=units.MM)
    for outline in outlines:
        drawing.modelspace().add_lwpolyline(outline, close=True)
    drawing.saveas(path)


CUT_WRITERS = {".svg": _write_svg, ".dxf": _write_dxf}
