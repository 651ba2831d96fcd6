"""The tracer against closed forms."""

import numpy as np
import pytest
from plates import block
from scipy.special import expn

from scintloc.detector.loading import load_detector
from scintloc.runtime.errors import InputError
from scintloc.transport.optics import trace_light

PHOTONS = 400_000
COSINES = (np.arange(20_000) + 0.5) / 20_000
SLAB_WIDTH = 5000  # mm: the sides of a slab that is 1 mm thick are then negligible


def assert_detected(plate, expected_fraction, point=(0, 0, 0)):
    counts, _ = trace_light(plate.geometry, [point], PHOTONS, seed=1)
    assert counts.sum() / PHOTONS == pytest.approx(
        expected_fraction, abs=4 * np.sqrt(expected_fraction * (1 - expected_fraction) / PHOTONS) + 3e-4
    )


def compute_reflectances(incident_index, transmitted_index):
    """Fresnel's sine and tangent laws, for s and p, at each of COSINES."""
    incident = np.arccos(COSINES)
    sine = incident_index / transmitted_index * np.sin(incident)
    refracted = np.arcsin(np.minimum(sine, 1))
    pair = [(law(incident - refracted) / law(incident + refracted)) ** 2 for law in (np.sin, np.tan)]
    return np.where(sine < 1, pair, 1.0)


def test_detected_fraction_equals_solid_angle():
    plate = block(20, 10, sensors=[{"name": "top", "face": "+z", "size": ["6 mm", "12 mm"]}])
    assert_detected(plate, np.arcsin(6 * 12 / np.sqrt((6**2 + 4 * 3**2) * (12**2 + 4 * 3**2))) / np.pi, (0, 0, 2))


@pytest.mark.parametrize(("index", "window"), [(1.8, 1.0), (1.58, 1.49), (1.3, 2.5)])
def test_bare_face_matches_fresnel_equations(index, window):
    assert_detected(
        block(SLAB_WIDTH, 1, index=index, window=window), (1 - compute_reflectances(index, window).mean()) / 2
    )


def test_bulk_absorption_matches_beer_law():
    assert_detected(block(SLAB_WIDTH, 1, absorption=2), expn(2, 0.25) / 2)


@pytest.mark.parametrize(
    ("kind", "returned"), [("mirror", expn(2, 0.75)), ("diffuse", expn(2, 0.25) * 2 * expn(3, 0.5)), ("black", 0)]
)
def test_contact_reflector_matches_closed_form(kind, returned):
    back = {"kind": kind, "reflectivity": 0.8 if returned else 0}
    plate = block(SLAB_WIDTH, 1, absorption=2, finish={"all": "black", "-z": back})
    assert_detected(plate, (expn(2, 0.25) + 0.8 * returned) / 2)


@pytest.mark.parametrize(("kind", "reflectivity"), [("black", 0), ("mirror", 0.7), ("diffuse", 0.7)])
def test_air_gap_preserves_total_internal_reflection(kind, reflectivity):
    inner = compute_reflectances(2.2, 1.0)
    gap_reflectance = inner if kind == "mirror" else np.mean(2 * COSINES * compute_reflectances(1.0, 2.2))
    returned = inner + (1 - inner) * reflectivity * (1 - gap_reflectance) / (1 - reflectivity * gap_reflectance)
    finish = {"all": "black", "-z": {"kind": kind, "reflectivity": reflectivity, "air_gap": True}}
    assert_detected(block(SLAB_WIDTH, 1, index=2.2, window=2.2, finish=finish), (1 + returned.mean()) / 2)


def test_folded_flight_applies_loss_per_reflection():
    """Mirror images of the sensor on one side, each attenuated by the reflections that form it."""
    finish = {
        "sides": "black",
        "+z": {"kind": "mirror", "reflectivity": 0.9},
        "-z": {"kind": "mirror", "reflectivity": 0.6},
    }
    plate = block(20, 2, finish=finish, sensors=[{"name": "side", "face": "+x"}])
    image = np.arange(-200, 201)
    edges = 2 * image + np.array([[-1], [1]]) - 0.7
    solid_angles = 2 * np.diff(np.arctan(10 * edges / (10 * np.sqrt(200 + edges**2))), axis=0)[0]
    top_bounces = (abs(image) + (image > 0)) // 2
    assert_detected(
        plate, solid_angles @ (0.9**top_bounces * 0.6 ** (abs(image) - top_bounces)) / (4 * np.pi), (0, 0, 0.7)
    )


def test_lossless_box_caps_photons_outside_escape_cones():
    box = block(index=1.8, window=1.0, finish={})
    _, fates = trace_light(box.geometry, [(1, 2, 3)], 4000, seed=1)
    assert sum(fates) == 4000 and fates.absorbed == 0
    assert fates.capped / 4000 == pytest.approx(1 - 3 * (1 - np.sqrt(1 - 1 / 1.8**2)), abs=0.025)


def test_ideal_diffuse_wrapping_is_lossless():
    plate = block(finish={"all": "diffuse"}, sensors=[{"name": "top", "face": "+z", "size": "3 mm"}])
    assert trace_light(plate.geometry, [(4.99, 4.99, -4.99), (0, 0, 0)], 5000, seed=1)[0].tolist() == [[5000], [5000]]


@pytest.mark.parametrize("index", [None, 0.9])
def test_invalid_refractive_index_error_names_material(index):
    material = {"name": "my-glue", "formula": "C5H8O2", "density": "1 g/cm3", "refractive_index": index}
    with pytest.raises(InputError, match="my-glue"):
        block(sensor_window=material)


def test_nearest_corner_sensor_has_largest_count():
    plate = load_detector("sspd")
    corners = {"top_right": (1, 1), "top_left": (-1, 1), "bottom_left": (-1, -1), "bottom_right": (1, -1)}
    counts, _ = trace_light(plate.geometry, [(25 * x, 25 * y, 0) for x, y in corners.values()], 5000, seed=1)
    assert [plate.channel_names[brightest] for brightest in counts.argmax(axis=1)] == list(corners)
