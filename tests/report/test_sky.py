import numpy as np
import pytest

from scintloc.report.sky import Projection, to_unit_vector


@pytest.mark.parametrize(("theta_deg", "phi_deg"), [(0, 0), (40, 0), (40, 90), (130, 250)])
def test_map_axes_follow_the_detector_axes(theta_deg, phi_deg):
    projection, point = Projection(to_unit_vector(theta_deg, phi_deg)), to_unit_vector(theta_deg + 5, phi_deg)
    expected = 5 * np.array([np.cos(np.radians(phi_deg)), np.sin(np.radians(phi_deg))])
    assert projection.to_map(point) == pytest.approx(expected, abs=1e-9)
    assert projection.to_sky(*expected) == pytest.approx(point, abs=1e-9)
