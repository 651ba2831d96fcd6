import numpy as np
import pytest
from plates import block

from scintloc.detector.loading import load_detector
from scintloc.response.light_map import LightMap, light_map, load_packed_light_maps
from scintloc.response.light_map_building import build_light_map
from scintloc.response.local_fit import fit_corners
from scintloc.response.plate_symmetry import find_symmetries
from scintloc.transport.optics import trace_light

SIDE_AND_TOP = [
    {"name": "side", "face": "side1", "size": ["4 mm", "3 mm"], "offset": ["1 mm", "0.5 mm"]},
    {"name": "top", "face": "+z", "size": "4 mm", "offset": ["-3 mm", "1 mm"]},
]


def test_map_matches_tracing_at_edges_and_sensors():
    plate = load_detector("sspd")
    points = [(0, 0, 0), (12, -20, 3), (34.9, 5, 0), (-20, -34.9, -3), (32.5, 32.5, 0), (-31, 32, 2), (28, -34.5, 0)]
    traced = trace_light(plate.geometry, points, 2_000_000, seed=1)[0] / 2_000_000
    assert light_map(plate).at(points) == pytest.approx(traced, rel=0.03)


@pytest.mark.parametrize(
    "finish",
    [
        {},
        {"all": {"kind": "diffuse", "reflectivity": 0.9}},
        {"all": {"kind": "diffuse", "reflectivity": 0.9, "air_gap": True}},
        {"large": {"kind": "mirror", "reflectivity": 0.9}, "sides": "black"},
    ],
)
def test_adjoint_tracing_matches_forward_tracing(finish):
    shape = {"sides": 5, "width": "16 mm"}
    plate = block(thickness=5, index=1.8, absorption=100, shape=shape, finish=finish, sensors=SIDE_AND_TOP)
    points = np.random.default_rng(0).uniform(-1, 1, (400, 3)) * [5.5, 5.5, 2.5]
    traced = trace_light(plate.geometry, points, 1000, seed=1)[0] / 1000
    mapped = LightMap(**build_light_map(plate, effort=0.1)).at(points)
    for half in (points[:, 0] > 0, points[:, 1] > 0, points[:, 2] < 0):
        assert mapped[half].mean(axis=0) == pytest.approx(traced[half].mean(axis=0), rel=0.04)


def test_symmetry_group_order():
    assert len(find_symmetries(load_detector("sspd"))) == 16
    assert (
        len(find_symmetries(load_detector({"base": "sspd", "finish": {"all": "black", "+z": "mirror", "+x": "bare"}})))
        == 2
    )
    assert len(find_symmetries(block(shape={"sides": 5, "width": "16 mm"}, sensors=SIDE_AND_TOP))) == 1


def test_identical_plates_use_one_map():
    stack = load_detector({"base": "sspd-stack", "count": 10})
    assert load_packed_light_maps(stack).values.size == light_map(load_detector("sspd")).values.size


def test_local_fit_reduces_noise_without_boundary_bias():
    def compute_field(x, y):
        return 1 + 0.05 * x + 0.002 * (y - 20) ** 2

    cells, corners = compute_field(*np.indices((40, 40)) + 0.5), compute_field(*np.indices((41, 41)))
    halves = cells + np.random.default_rng(0).normal(0, 0.1, (2, 1, 40, 40))
    error = fit_corners(halves[..., None], np.ones((40, 40, 1)))[0, ..., 0] - corners
    assert error.std() < 0.02
    assert max(abs(edge.mean()) for edge in (error[0], error[-1], error[:, 0], error[:, -1])) < 0.03


def test_response_interface_on_a_linear_map():
    gradient = np.array([[0.01, 0.02], [0.03, -0.01], [0.0, 0.005]])
    linear = LightMap(
        np.zeros(3), np.ones(3), (0.2 + np.moveaxis(np.indices((5, 5, 5)), 0, -1) @ gradient).astype("f4")
    )
    positions = np.random.default_rng(0).uniform(1, 3, (4, 6, 3))
    assert linear.compute_counts(positions).shape == (4, 6, 2, 1)
    assert linear.expected(positions) == pytest.approx(0.2 + positions @ gradient, abs=1e-6)
    assert linear.compute_derivatives(positions)[0, 0, ..., 0] == pytest.approx(gradient, abs=1e-6)
