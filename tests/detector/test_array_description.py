import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import InputError, load_detector, show
from scintloc.detector.loading import PRESETS


def make_absorber(x=0, z=-10):
    return {"material": "tungsten", "size": ["4 mm", "4 mm", "1 mm"], "centre": [f"{x} mm", "0 mm", f"{z} mm"]}


def test_pixels_rise_with_x_and_then_with_y():
    array = load_detector({"base": "yso-array", "rows": 2, "columns": 3, "pitch": ["10 mm", "20 mm"]})
    assert array.pixel_centres.tolist() == [[-10, -10], [0, -10], [10, -10], [-10, 10], [0, 10], [10, 10]]


@pytest.mark.parametrize("preset", PRESETS)
def test_written_yaml_loads_as_the_same_detector(preset, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(show(preset, yaml=True), encoding="utf-8")
    assert load_detector(path) == load_detector(preset)


def test_fingerprint_ignores_names_and_spelling_but_not_physics():
    preset = load_detector("yso-array").fingerprint
    assert load_detector({"base": "yso-array", "Size": "0.6 cm", "scintillator": "yso"}).fingerprint == preset
    assert load_detector({"base": "yso-array", "size": "5.9 mm"}).fingerprint != preset


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pitch": "6.1 mm"}, "pixels overlap"),
        ({"absorbers": [make_absorber(), make_absorber(x=3)]}, "absorbers.0 overlaps absorbers.1"),
        ({"absorbers": [make_absorber(z=0)]}, "overlaps pixel"),
        ({"thickness": "1 cubit"}, "thickness: unknown unit"),
        ({"thickness": 1}, "no unit"),
        ({"thicknes": "1 mm"}, "thicknes: unknown key"),
        ({"scintillator": "kryptonite"}, "unknown material"),
        ({"scintillator": {"formula": "CaF2", "density": "3.2 g/cm3"}}, "CaF2, so it needs a refractive_index"),
        ({"scintillator": {"name": "YSO", "refractive_index": 0.9}}, "YSO has a refractive index"),
        ({"readout": {"resolution": "7%"}}, "resolution_at"),
        ({"rows": 10**6}, "exceeds the limit"),
        ({"format": 99}, "later scintloc"),
    ],
)
def test_invalid_field_raises_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        load_detector({"base": "yso-array", **changes})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base: yso-array\nrows: 2\nrows: 3", "line 3.*duplicate key"),
        ("rows: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: " + "[" * 100 + "]" * 100, "exceeds the limit"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)), "exceeds the limit"),
        ("just words", "not a description"),
    ],
)
def test_invalid_yaml_raises_with_its_cause(text, cause, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_detector(tmp_path / "bad.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_load(encoding, tmp_path):
    (tmp_path / "d.yaml").write_text("Base: YSO-Array\nThickness: 1000 µm\n", encoding=encoding, newline="\r\n")
    assert load_detector(tmp_path / "d.yaml").fingerprint == load_detector("yso-array").fingerprint


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-3, 4) | st.sampled_from(["", "1 mm", "-1 mm", "YSO", "9%"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "kind", "material", "size", "formula", "face", "x"]), inner)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("preset", ["yso-array", "sspd", "sspd-stack"])
@given(data=st.data())
def test_any_value_in_any_field_loads_or_raises_input_error(preset, data):
    for field in type(load_detector(preset)).model_fields:
        try:
            assert load_detector({"base": preset, field: data.draw(VALUES)}).geometry.solids
        except InputError as error:
            assert "the description" in str(error)


def test_a_cylinder_keeps_the_circles_area():
    crystal = load_detector({"base": "yso-array", "rows": 1, "columns": 1, "shape": "cylinder"}).geometry.solids[0]
    x, y = np.array(crystal.outline).T
    assert (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 == pytest.approx(np.pi * 9)


def test_show_lists_the_quenching_and_draws(tmp_path):
    quenched = {
        "base": "yso-array",
        "scintillator": {"name": "PVT", "birks": "0.126 mm/MeV"},
        "absorbers": [make_absorber()],
    }
    assert "0.126 mm/MeV" in show(quenched, plot=tmp_path / "d.png")
    assert (tmp_path / "d.png").read_bytes().startswith(b"\x89PNG")
