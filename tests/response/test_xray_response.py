"""The tabulated response, compared with an independent Monte Carlo simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import load_detector, simulate
from scintloc.io.coordinates import to_cartesian
from scintloc.physics.spectrum import parse_lines
from scintloc.response.xray import xray_response

BAR = {"material": "W", "size": ["5 mm", "30 mm", "0.1 mm"], "centre": ["4 mm", "0 mm", "-8 mm"]}
SMALL = {"base": "yso-array", "rows": 3, "columns": 4}


@pytest.mark.parametrize(
    ("detector", "line", "tolerance"),
    [
        ("yso-array", "11.6keV", 0.01),
        (SMALL | {"absorbers": [BAR]}, "11.6keV", 0.03),
        (SMALL | {"scintillator": "CsI", "thickness": "15 mm", "readout": {"threshold": "30 keV"}}, "356keV", 0.03),
    ],
)
def test_the_response_is_the_mean_of_simulation(detector, line, tolerance):
    r, theta, phi = np.array([[120, 20, 30], [300, 55, 160], [800, 70, 290.0]]).T
    response = xray_response(load_detector(detector), parse_lines(line))
    rates = response.expected(np.column_stack(to_cartesian(r, np.radians(theta), np.radians(phi))))
    emitted = np.round(20_000 / rates.sum(axis=1))
    positions = pd.DataFrame({"r_mm": r, "theta_deg": theta, "phi_deg": phi, "emitted": emitted})
    observed = simulate(detector, positions, line=line, seed=1).filter(regex="^hits").to_numpy()
    expected = rates * emitted[:, None]
    assert observed.sum(axis=1) == pytest.approx(expected.sum(axis=1), rel=0.025 + tolerance)
    assert np.mean((observed - expected) ** 2 / (expected + (tolerance * expected.mean()) ** 2)) < 1.6


@given(st.floats(10, 1e4), st.floats(0, np.pi), st.floats(0, 2 * np.pi))
def test_a_mirrored_source_gives_a_mirrored_pattern(r, theta, phi):
    response = xray_response(load_detector("yso-array"), parse_lines("11.6keV"))
    source = np.array(to_cartesian(r, theta, phi))
    pattern, mirrored = response.expected(np.array([source, source * [-1, 1, 1]])).reshape(2, 12, 12)
    assert np.all(pattern >= 0)
    assert mirrored[:, ::-1] == pytest.approx(pattern, abs=0.03 * pattern.max())


def test_summed_light_has_the_statistics_of_the_x_rays():
    response = xray_response(load_detector("yso-array"), parse_lines("11.6keV"), "light")
    assert response.dispersion == pytest.approx(155.4, rel=0.03)
