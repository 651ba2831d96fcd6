import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from scintloc import InputError, load_detector
from scintloc.detector.outline import Shape, compute_area, intersect_polygons, make_centred_rectangle, subtract_polygons

lengths, coordinates = st.floats(1, 40), st.floats(-30, 30)
rectangles = st.builds(make_centred_rectangle, st.tuples(lengths, lengths), st.tuples(coordinates, coordinates))


def test_the_preset_has_a_sensor_on_each_cut_corner():
    plate = load_detector("sspd")
    assert compute_area(plate.outline) == pytest.approx(70**2 - 6.7**2)
    signs = {"top_right": (1, 1), "top_left": (-1, 1), "bottom_left": (-1, -1), "bottom_right": (1, -1)}
    for solid in plate.geometry.solids:
        if solid.role == "sensor":
            assert tuple(np.sign(np.mean(solid.outline, axis=0))) == signs[plate.channel_names[solid.channel]]


@given(st.integers(3, 64), lengths)
def test_regular_polygon_area_matches_the_formula(sides, width):
    outline = Shape(sides=sides, width=f"{width} mm").outline
    assert compute_area(outline) == pytest.approx(sides * (width / 2) ** 2 * math.tan(math.pi / sides))


@given(rectangles)
def test_subtracting_a_hole_partitions_the_face_into_convex_pieces(hole):
    face = Shape(sides=6, width="50 mm").outline
    pieces = subtract_polygons(face, [hole])
    assert sum(map(compute_area, pieces)) + compute_area(intersect_polygons(face, hole)) == pytest.approx(
        compute_area(face), abs=1e-3
    )
    for piece in pieces:
        assert compute_area(piece) == pytest.approx(ConvexHull(piece).volume)
        assert not intersect_polygons(piece, hole)


def test_face_finish_overrides_group_finish():
    plate = load_detector({"base": "sspd", "finish": {"all": "black", "large": "mirror", "+z": "diffuse"}})
    kinds = dict(zip(plate.face_names, (finish.kind for finish in plate.face_finishes), strict=True))
    assert (kinds["+z"], kinds["-z"], kinds["+x"]) == ("diffuse", "mirror", "black")


def test_sensor_electronics_inherit_from_the_plate():
    sensors = [{"name": "a", "face": "+x", "electronics": {"gain": 3}}, {"name": "b", "face": "-x"}]
    plate = load_detector({"base": "sspd", "sensors": sensors, "electronics": {"gain": 2, "pedestal": 7}})
    assert [(electronics.gain, electronics.pedestal) for electronics in plate.channel_electronics] == [(3, 7), (2, 7)]


def test_a_stack_counts_its_plates_from_the_top():
    stack = load_detector("sspd-stack")
    assert stack.plate_z == pytest.approx([24.28, 12.14, 0, -12.14, -24.28])
    assert stack.channel_names[stack.channel_slices[1]][0] == "plate1_top_right"


@pytest.mark.parametrize("preset", ["sspd", "sspd-stack"])
def test_description_round_trips_through_yaml(preset, tmp_path):
    (tmp_path / "copy.yaml").write_text(load_detector(preset).to_yaml(), encoding="utf-8")
    assert load_detector(tmp_path / "copy.yaml").fingerprint == load_detector(preset).fingerprint


def make_shape(*points):
    return {"shape": {"vertices": [[f"{x} mm", f"{y} mm"] for x, y in points]}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (make_shape((0, 0), (0, 9), (9, 0)), "anticlockwise"),
        (make_shape((0, 0), (9, 0), (2, 2), (0, 9)), "convex"),
        ({"shape": {"size": "9 mm", "corner_cut": "7 mm"}}, "cuts of 7 mm meet"),
        ({"sensors": [{"name": "a", "face": "north"}]}, "no face 'north'"),
        ({"sensors": [{"name": "a", "face": "+x"}, {"name": "A", "face": "-x"}]}, "two sensors are named"),
        ({"sensors": [{"name": "a", "face": "+x"}, {"name": "b", "face": "+x", "size": "3 mm"}]}, "overlap"),
        ({"sensors": [{"name": "a", "face": "+x", "size": "8 mm"}]}, "beyond the edge"),
        ({"sensors": [{"name": "x_mm", "face": "+x"}]}, "cannot name a sensor"),
        ({"base": "sspd-stack", "pitch": "6 mm"}, "plates 0 and 1 overlap"),
        ({"base": "sspd-stack", "count": None, "pitch": None, "layers": [{"z": "0 mm"}, {"z": "9 mm"}]}, "highest z"),
    ],
)
def test_invalid_description_raises_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        load_detector({"base": "sspd"} | changes)
