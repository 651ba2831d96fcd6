"""A detector drawn to scale, from its solids. Each kind of detector registers its own views and labels."""

from collections import defaultdict
from collections.abc import Iterable
from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.outline import Polygon
from scintloc.detector.plate import PlateDetector
from scintloc.detector.solids import Solid, make_rectangle
from scintloc.report.figures import SENSOR_COLOUR
from scintloc.report.page import create_figure, escape_figure_text

# Later roles are drawn over earlier ones, since coatings would hide everything else.
_ROLES = ("coating", "crystal", "sensor", "absorber")
_COLOURS = {
    "crystal": "#a8d5ee",
    "sensor": SENSOR_COLOUR,
    "absorber": "#5b4b6e",
    "black": "#22262b",
    "mirror": "#9aa5b1",
    "diffuse": "#e3cf94",
    "bare": "#bfe3c6",
}
_MAX_LABELS = 40


class Drawing:
    """The face and side views of `detector`, with a title and a legend, to which a kind adds its own labels.

    `extra_view` adds empty axes of that name. `sensor_label` names the sensors in the legend, and `show_sensors` is
    False to omit them from the face. With `thick_edges`, thin coatings and sensors are outlined to be visible.
    """

    def __init__(
        self,
        detector: Description,
        *,
        extra_view: str = "",
        sensor_label: str = "sensor window",
        show_sensors: bool = True,
        thick_edges: bool = False,
    ) -> None:
        width, height, depth = np.ptp(detector.geometry.bounds, axis=0)
        self.side_axis = 0 if width >= height * 0.999 else 1  # the longer axis of the face
        self.groups = _group_solids(detector, sensor_label)
        self.figure = create_figure(11, 3.2 + 2.8 * min(1.0, 2 * height / width))
        mosaic: list = [["face"], ["side"]] if width > 3 * max(height, depth) else [["face", "side"]]
        self.axes = self.figure.subplot_mosaic([["face", "side"], ["face", extra_view]] if extra_view else mosaic)
        face, side = self.axes["face"], self.axes["side"]
        for (role, colour, _), solids in self.groups.items():
            edge_width = {"coating": 3.0, "sensor": 3.5}.get(role, 0.0) * thick_edges
            if show_sensors or role != "sensor":
                _fill_polygons(face, (solid.outline for solid in solids), role, colour, edge_width)
            _fill_polygons(side, _project_solids(solids, self.side_axis), role, colour, edge_width)
        margin = 0.2 if thick_edges else 0.04
        _format_axes(face, "Face", "x", "y", margin)
        _format_axes(side, "Side", "xy"[self.side_axis], "z", margin)
        handles = [
            Patch(color=colour, label=escape_figure_text(label)) for _, colour, label in list(self.groups)[:_MAX_LABELS]
        ]
        self.figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
        self.figure.suptitle(escape_figure_text(detector.name))


@singledispatch
def draw_detector(detector: Description) -> Figure:
    """Return a scale drawing of the face and the side. A kind adds to it with `draw_detector.register`."""
    return Drawing(detector).figure


@draw_detector.register
def _draw_array(array: PixelArray) -> Figure:
    """Add a magnified section through pixel 0, and the indices of the corner pixels."""
    drawing = Drawing(array, extra_view="section", sensor_label="coupling", show_sensors=False)
    count, centres, section = array.channel_count, array.pixel_centres, drawing.axes["section"]
    for (role, colour, _), solids in drawing.groups.items():
        parts = (solid for solid in solids if solid.name.startswith("pixel 0's"))
        crossed = (solid for solid in parts if solid.bounds[1] < centres[0, 1] < solid.bounds[4])
        _fill_polygons(section, _project_solids(crossed, 0), role, colour)
    _format_axes(section, "Section through pixel 0. X-rays come from below", "x", "z", 0.06)
    for pixel in {0, array.columns - 1, count - array.columns, count - 1}:
        drawing.axes["face"].annotate(str(pixel), centres[pixel], ha="center", va="center", fontsize=8)
    return drawing.figure


@draw_detector.register
def _draw_plates(detector: PlateDetector) -> Figure:
    """Add the names of the sensors, and of a stack's plates."""
    drawing = Drawing(detector, thick_edges=True)
    names = [sensor.name for plate in detector.plates for sensor in plate.sensors]
    labels: dict[tuple, dict[str, None]] = defaultdict(dict)
    for solid in detector.geometry.solids:
        if solid.role == "sensor":
            labels[tuple(np.mean(solid.outline, axis=0).round(3))][names[solid.channel]] = None
    upper_corner = detector.geometry.bounds[1]
    for position, texts in list(labels.items())[:_MAX_LABELS]:
        # Labels near an edge are offset outwards, so that they do not cover the plate.
        direction = np.where(np.abs(position) > 0.7 * np.abs(upper_corner[:2]), np.sign(position), 0).astype(int)
        drawing.axes["face"].annotate(
            ", ".join(texts),
            position,
            xytext=tuple(8 * direction),
            textcoords="offset points",
            ha=("center", "left", "right")[direction[0]],
            va=("center", "bottom", "top")[direction[1]],
            fontsize=9,
        )
    for index, z in enumerate(detector.plate_z if detector.measures_tracks else ()):
        position = upper_corner[drawing.side_axis], z
        drawing.axes["side"].annotate(
            f"plate{index}", position, xytext=(6, 0), textcoords="offset points", va="center", fontsize=9
        )
    return drawing.figure


def _group_solids(detector: Description, sensor_label: str) -> dict[tuple[str, str, str], list[Solid]]:
    """Return the solids by role, colour and legend entry, in drawing order."""
    by_identity = defaultdict(list)  # hashing or comparing each solid's material would be slow
    for solid in detector.geometry.solids:
        by_identity[solid.role, id(solid.material), id(solid.finish)].append(solid)
    groups: dict[tuple[str, str, str], list[Solid]] = defaultdict(list)
    for solids in sorted(by_identity.values(), key=lambda solids: _ROLES.index(solids[0].role)):
        role, material, finish = solids[0].role, solids[0].material, solids[0].finish
        if role == "coating":
            label = ("" if material == detector.medium else f"{material.name}, ") + finish.format_summary()
        else:
            label = f"{material.name} " + {"crystal": "scintillator", "sensor": sensor_label}.get(role, role)
        groups[role, _COLOURS[finish.kind if role == "coating" else role], label] += solids
    return groups


def _project_solids(solids: Iterable[Solid], axis: int) -> list[Polygon]:
    """Return each solid's bounding rectangle in the plane of `axis` and z."""
    return [make_rectangle(solid.bounds[axis], solid.bounds[axis + 3], solid.z_low, solid.z_high) for solid in solids]


def _fill_polygons(axes: Axes, outlines: Iterable[Polygon], role: str, colour: str, edge_width: float = 0.0) -> None:
    polygons = PolyCollection(list(dict.fromkeys(outlines)), color=colour, linewidths=edge_width)
    if role == "absorber":
        polygons.set(alpha=0.6, linewidth=0.4)
    axes.add_collection(polygons)


def _format_axes(axes: Axes, title: str, x_name: str, y_name: str, margin: float) -> None:
    axes.margins(margin)
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel=f"{x_name} (mm)", ylabel=f"{y_name} (mm)", title=title)
