import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import InputError
from scintloc.physics.materials import get_material
from scintloc.physics.photons import compute_attenuation
from scintloc.physics.spectrum import from_nuclide, parse_lines
from scintloc.physics.units import ANGLE, BIRKS, ENERGY, LENGTH


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        (LENGTH, "2 in", 50.8),
        (LENGTH, "65µm", 0.065),
        (LENGTH, "6,66 MM", 6.66),
        (LENGTH, "−1e-1 m", -100),
        (ENERGY, "11.6kev", 0.0116),
        (ANGLE, "90°", math.pi / 2),
        (BIRKS, "0.0126 cm/MeV", 0.126),
    ],
)
def test_parse_quantity(dimension, text, value):
    assert dimension.parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("dimension", "text", "message"),
    [
        (LENGTH, "6", "no unit"),
        (LENGTH, "6 furlong", "unknown unit"),
        (LENGTH, "6 keV", "not a unit for a length"),
        (LENGTH, "1,000 mm", "thousands or decimals"),
        (BIRKS, "0.126 MeV/mm", "not a unit for Birks"),
        (BIRKS, 0.126, "no unit"),
    ],
)
def test_invalid_quantity_raises(dimension, text, message):
    with pytest.raises(InputError, match=message):
        dimension.parse(text)


@given(st.floats(1e-9, 1e9), st.sampled_from([LENGTH, ANGLE, ENERGY]))
def test_format_and_parse_round_trip(value, dimension):
    assert dimension.parse(dimension.format(value)) == pytest.approx(value, rel=1e-10)


@given(st.text("0123456789.,e-+ mkV/*^()µ", max_size=14))
def test_arbitrary_text_parses_or_raises_input_error(text):
    try:
        assert math.isfinite(LENGTH.parse(text))
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize("text", ["13.6keV:0.04,17.2keV:5%", "17,2 keV:0,05; 13,6 keV:0,04"])
def test_parse_line_list(text):
    spectrum = parse_lines(text)
    assert spectrum.energies == pytest.approx([0.0136, 0.0172])
    assert spectrum.get_photons_per_decay() == pytest.approx(0.09)


@pytest.mark.parametrize(("text", "message"), [("1.2MeV", "3 to 800"), ("2keV", "3 to 800"), ("5keV:1, 6keV", "every")])
def test_invalid_line_list_raises(text, message):
    with pytest.raises(InputError, match=message):
        parse_lines(text)


def test_pu238_photons_per_decay():
    assert from_nuclide("238pu") == from_nuclide("Pu-238")
    assert from_nuclide("Pu-238").get_photons_per_decay() == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize(
    ("name", "kev", "cm2_per_g"),
    [("water", 100, 0.1707), ("lead", 100, 5.549), ("air", 10, 5.12), ("Al", 500, 0.08445)],
)
def test_attenuation_agrees_with_nist(name, kev, cm2_per_g):
    substance = get_material(name)
    mu = compute_attenuation((substance,), parse_lines(f"{kev}keV").energies)[0, 0]
    assert 10 * mu / substance.density == pytest.approx(cm2_per_g, rel=0.01)
