import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import load_detector
from scintloc.detector.outline import compute_area
from scintloc.particles.design.layouts import (
    FINISHES,
    LayoutFamily,
    find_symmetry_groups,
    list_alternative_outlines,
    replace_finishes,
    restore_sensor_names,
)
from scintloc.particles.design.score import estimate_error
from scintloc.particles.design.stack_search import compute_depth, search_stacks
from scintloc.particles.prior import parse_event_prior
from scintloc.response.plate_symmetry import compute_patch_corners

SSPD = load_detector("sspd")
MUONS = parse_event_prior("mu-", "4GeV", "60deg")


def create_family(count, face="sides", outline=SSPD.outline):
    return LayoutFamily(SSPD, outline, face, (6.7, 6.7), count, find_symmetry_groups(outline, count)[0])


@given(st.sampled_from([3, 4, 6, 8]), st.sampled_from(["sides", "+z"]), st.randoms(use_true_random=False))
def test_layouts_have_full_size_symmetric_sensors(count, face, random):
    family = create_family(count, face)
    plate = family.build_plate(np.array([random.random() for _ in range(family.dimensions)])) or family.build_plate(
        family.list_regular_layouts()[-1]
    )
    assert [compute_area(patch) for _, patch in plate.sensor_patches] == pytest.approx([6.7**2] * count, rel=1e-3)
    centres = np.array([corners.mean(axis=0)[:2] for corners in compute_patch_corners(plate)])
    for image in centres @ family.group:
        assert np.linalg.norm(image[:, None] - centres, axis=2).min(axis=1).max() < 0.02


def test_alternative_outlines_preserve_area_and_fit_sensors():
    for outline in list_alternative_outlines(SSPD.outline):
        family = create_family(4, outline=outline)
        plate = family.build_plate(family.list_regular_layouts()[-1])
        assert compute_area(plate.outline) == pytest.approx(compute_area(SSPD.outline), rel=1e-4)
        assert [finish.kind for finish in plate.face_finishes[1:3]] == ["mirror", "black"]


def test_unmoved_sensors_keep_names():
    family = create_family(8)
    names = restore_sensor_names(family.build_plate(np.array([0.0, 0.5])), SSPD).channel_names
    assert names[1::2] == SSPD.channel_names


def test_new_finish_overrides_individual_faces():
    plate = load_detector({"base": "sspd", "finish": {"all": "black", "+x": "mirror", "+z": "diffuse"}})
    kinds = [finish.kind for finish in replace_finishes(plate, None, FINISHES["bare"]).face_finishes]
    assert kinds == ["black", "diffuse"] + ["bare"] * 8


def test_surrogate_score_matches_network_error_on_geant4_deposits():
    assert estimate_error(SSPD, MUONS, 0) == pytest.approx(5.4, rel=0.12)
    assert estimate_error(create_family(8).build_plate(np.array([0.0, 0.5])), MUONS, 0) == pytest.approx(1.8, rel=0.12)


def test_optimal_stack_is_deeper_for_narrow_beam():
    stack = load_detector({"base": "sspd-stack", "count": 3})
    narrow, wide = (
        compute_depth(search_stacks(stack, parse_event_prior("mu-", "4GeV", zenith, "20mm"), 300.0, True, 0)[-1])
        for zenith in ("3deg", "60deg")
    )
    assert 280 < narrow <= 300
    assert wide < 100
