import math
import xml.etree.ElementTree as ET

import ezdxf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path
from scipy import ndimage

from scintloc import load_detector
from scintloc.detector.outline import compute_area
from scintloc.io.spectra import resolve_spectrum
from scintloc.physics.materials import get_material
from scintloc.response.xray import xray_response
from scintloc.sources.design import fins, mask
from scintloc.sources.design.absorbers import Envelope, compute_face_z
from scintloc.sources.design.cutting import write_cut
from scintloc.sources.design.shadow_score import ShadowScore
from scintloc.sources.prior import SourcePrior

ENVELOPE = Envelope(depth=11.3, width=129.0, feature=0.5)
PATTERNS = st.integers(1, 4).flatmap(lambda half: arrays(bool, (2 * half, 2 * half)))


@pytest.fixture(scope="module")
def score():
    array = load_detector("yso-array")
    return ShadowScore(xray_response(array, resolve_spectrum(array)), SourcePrior(100, 1000, math.radians(70)), 4000)


def trace_rays(score, boxes, source):
    """Return the fraction of rays from each pixel's face to `source` that miss every box."""
    offsets = (np.arange(30) + 0.5) / 30 - 0.5
    grid = np.stack(np.meshgrid(offsets * 6, offsets * 6), axis=-1).reshape(-1, 2)
    transmission = []
    for centre in score.detector.pixel_centres:
        start = np.column_stack([centre + grid, np.full(len(grid), score.plane)])[:, None]
        ends = (boxes.reshape(-1, 2, 3).transpose(1, 0, 2)[:, None] - start) / (source - start)
        transmission.append(np.mean(np.all(ends.min(axis=0).max(axis=2) >= ends.max(axis=0).min(axis=2), axis=1)))
    return np.array(transmission)


@given(PATTERNS)
def test_any_pattern_is_connected_and_respects_minimum_feature(closed):
    solid, edges = mask.compute_solid_strips(closed), mask.compute_strip_edges(len(closed), 3.0, 0.5)
    assert ndimage.label(solid)[1] == 1
    fine = np.repeat(
        np.repeat(solid, np.rint(np.diff(edges) * 4).astype(int), 0), np.rint(np.diff(edges) * 4).astype(int), 1
    )
    for phase in (fine, ~fine):
        assert np.array_equal(ndimage.binary_opening(phase, np.ones((2, 2))), phase)
    touching = (fine[1:, 1:] == fine[:-1, :-1]) & (fine[1:, :-1] == fine[:-1, 1:]) & (fine[1:, 1:] != fine[1:, :-1])
    assert not touching.any()


@given(PATTERNS)
def test_rectangles_and_outlines_cover_same_area(closed):
    solid, edges = mask.compute_solid_strips(closed), mask.compute_strip_edges(len(closed), 3.0, 0.5)
    centres = np.stack(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * 2), axis=-1).reshape(-1, 2)
    boxes, loops = np.array(mask.split_into_rectangles(solid, edges)), mask.trace_outlines(solid, edges)
    in_boxes = np.all((centres[:, None] > boxes[:, :2]) & (centres[:, None] < boxes[:, 2:]), axis=2).sum(axis=1)
    in_cuts = sum(Path([*loop, loop[0]]).contains_points(centres) for loop in loops) % 2
    assert np.array_equal(in_boxes, solid.ravel())
    assert np.array_equal(in_cuts, solid.ravel())
    assert compute_area(loops[-1]) == pytest.approx(np.ptp(edges) ** 2)


def test_masked_preset_is_connected_and_within_12_mm():
    masked = load_detector("yso-masked")
    assert masked.copy_without_absorbers().fingerprint == load_detector("yso-array").fingerprint
    boxes = masked.geometry.boxes[-len(masked.absorbers) :]
    assert boxes[:, 2].min() >= -12
    overlaps = np.minimum(boxes[:, None, 3:5], boxes[:, 3:5]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    joined = (overlaps.min(axis=2) > -1e-6) & (overlaps.max(axis=2) > 0.5 - 1e-6)
    assert np.linalg.matrix_power(joined, len(boxes)).all()


def test_mask_transmission_matches_ray_tracing(score):
    edges = mask.compute_strip_edges(12, 7.5, 0.5)
    solid = mask.compute_solid_strips(np.random.default_rng(1).random((12, 12)) < 0.5)
    front = compute_face_z(score.detector) - ENVELOPE.depth
    boxes = np.array(
        [(x0, y0, front, x1, y1, front + 0.1) for x0, y0, x1, y1 in mask.split_into_rectangles(solid, edges)]
    )
    transmission = mask.MaskShadow(score, get_material("W"), 0.1, ENVELOPE.depth, edges).compute_transmission(solid)[0]
    for source in range(2):
        assert transmission[source] == pytest.approx(trace_rays(score, boxes, score.sources[0, source]), abs=0.06)


def test_gradient_matches_finite_differences(score):
    shadow = mask.MaskShadow(score, get_material("W"), 0.1, ENVELOPE.depth, mask.compute_strip_edges(12, 7.5, 0.5))
    openings = np.random.default_rng(2).uniform(0.1, 0.9, (12, 12))
    for weak_fraction in (0.05, 1.0):
        gradient = shadow.backpropagate_gradient(score(shadow.compute_relaxed_transmission(openings), weak_fraction)[1])
        step = 0.003 * np.sign(gradient)
        up, down = (
            score(shadow.compute_relaxed_transmission(openings + sign * step), weak_fraction)[0] for sign in (1, -1)
        )
        assert (up - down) / 2 == pytest.approx(np.sum(gradient * step), rel=0.03)


def test_ambiguity_penalises_periodic_mask(score):
    shadow = mask.MaskShadow(score, get_material("W"), 0.1, ENVELOPE.depth, mask.compute_strip_edges(16, 7.5, 0.5))
    chequered = shadow.compute_transmission(mask.compute_solid_strips(np.indices((16, 16)).sum(axis=0) % 2 == 0))
    random = shadow.compute_transmission(mask.compute_solid_strips(np.random.default_rng(3).random((16, 16)) < 0.5))
    searched = mask.search_mask(score, ENVELOPE, get_material("W"), 0.1, 0.15, 60, 0, cell_size=7.5)
    assert searched.score + 0.03 < score(random, 0.15)[0] < score(chequered, 0.15)[0] - 0.1


def test_fins_do_not_overlap_and_match_ray_tracing(score):
    cutout = fins.search_fins(score, ENVELOPE, get_material("W"), 0.1, 0.5, 24, 0)
    load_detector(
        cutout.add_to(score.detector).model_dump(mode="json", exclude_none=True)
    )  # Validation rejects overlaps.
    assert cutout.boxes[:, 2].min() >= compute_face_z(score.detector) - ENVELOPE.depth - 1e-9
    flat = sum(abs(compute_area(strip)) for strip in cutout.outlines) * cutout.thickness
    assert flat == pytest.approx(np.prod(cutout.boxes[:, 3:] - cutout.boxes[:, :3], axis=1).sum(), rel=0.05)

    walls = fins.WallShadow(score, 0, get_material("W"), 0.1)
    heights, face = np.random.default_rng(4).uniform(1, 10, 13), compute_face_z(score.detector)
    boxes = np.array(
        [(x - 0.05, -500, face - h, x + 0.05, 500, face) for x, h in zip(walls.positions, heights, strict=True)]
    )
    transmission, jacobian = walls.compute_transmission(heights)
    for source in range(3):
        assert transmission[source] == pytest.approx(trace_rays(score, boxes, score.sources[0, source])[:12], abs=0.04)
    assert np.sum(walls.compute_transmission(heights + 1e-5)[0] - transmission) == pytest.approx(
        1e-5 * jacobian.sum(), rel=1e-3
    )


def test_cutting_files_are_full_size_and_not_mirrored(tmp_path):
    triangle = ((0.0, 0.0), (30.0, 0.0), (0.0, 10.0))
    write_cut([triangle], tmp_path / "a.dxf")
    write_cut([triangle], tmp_path / "a.SVG")
    drawing = ezdxf.readfile(tmp_path / "a.dxf")
    (line,) = drawing.modelspace()
    assert drawing.units == ezdxf.units.MM and line.closed and not drawing.audit().has_errors
    assert tuple(line.get_points("xy")) == triangle
    svg = ET.parse(tmp_path / "a.SVG").getroot()
    assert [svg.get("width"), svg.get("height")] == [f"{size}mm" for size in svg.get("viewBox").split()[2:]]
    assert [tuple(map(float, point.split(","))) for point in svg[0].get("points").split()] == [
        (0, 0),
        (30, 0),
        (0, -10),
    ]
