import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc.detector.solids import Geometry, Solid, make_rectangle
from scintloc.physics.materials import get_material
from scintloc.runtime.jit import kernel
from scintloc.transport.scene import MEDIUM, build_scene, find_next_solid


@kernel
def _cast_ray(scene, p, u, t):
    return find_next_solid(scene, p[0], p[1], p[2], u[0], u[1], u[2], t)


def list_crossings(geometry, start, direction):
    actual, t = [], 0.0
    while True:
        solid, enter, t, _ = _cast_ray(build_scene(geometry), np.array(start, float), np.array(direction, float), t)
        if solid == MEDIUM:
            return actual
        actual.append((solid, enter, t))


def build_geometry(*shapes):
    return Geometry(
        tuple(Solid("box", "absorber", *shape, get_material("Cu")) for shape in shapes), get_material("air")
    )


def build_random_geometry(rng):
    """Prisms of three to seven sides, each inside its own cell of a lattice."""
    shapes = []
    for x, y, z in rng.permutation(list(np.ndindex(4, 4, 3)))[: rng.integers(1, 48)] * 10.0:
        angles = rng.random() + np.linspace(0, 2 * np.pi, rng.integers(3, 8), endpoint=False)
        radius, half = rng.uniform(1, 5, 2)
        shapes.append(
            (tuple(zip(x + radius * np.cos(angles), y + radius * np.sin(angles), strict=True)), z - half, z + half)
        )
    return build_geometry(*shapes)


@given(st.integers(0, 10**6))
def test_ray_crossings_match_point_containment(seed):
    rng = np.random.default_rng(seed)
    geometry, distances = build_random_geometry(rng), np.linspace(0.01, 120, 1500)
    for start, target_box in zip(rng.uniform(-20, 50, (4, 3)), rng.choice(geometry.boxes, 4), strict=True):
        direction = (target_box[:3] + target_box[3:]) / 2 - start
        direction /= np.linalg.norm(direction)
        points, expected, actual = (
            start + distances[:, None] * direction,
            np.full(len(distances), MEDIUM),
            np.full(len(distances), MEDIUM),
        )
        for index, solid in enumerate(geometry.solids):
            expected[np.all(points @ solid.planes[:, :3].T < solid.planes[:, 3], axis=1)] = index
        for solid, enter, leave in list_crossings(geometry, start, direction):
            actual[(enter < distances) & (distances < leave)] = solid
        assert (expected != MEDIUM).any() and (actual == expected).all()


def test_touching_solids_are_crossed_in_order():
    row = build_geometry(*((make_rectangle(x, x + 1, 0, 1), 0, 1) for x in range(3)))
    assert list_crossings(row, (-2, 0.5, 0.5), (1, 0, 0)) == [(0, 2, 3), (1, 3, 4), (2, 4, 5)]
    assert list_crossings(row, (1.5, 0.5, 0.5), (-1, 0, 0)) == [(1, 0, 0.5), (0, 0.5, 1.5)]
    assert list_crossings(row, (-2, 0.5, 0.5), (-1, 0, 0)) == list_crossings(row, (-2, 1.5, 0.5), (1, 0, 0)) == []


def test_ray_in_common_face_is_counted_once():
    pair = build_geometry((make_rectangle(0, 1, 0, 1), 0, 1), (make_rectangle(1, 2, 0, 1), 0, 1))
    assert sum(leave - enter for _, enter, leave in list_crossings(pair, (1, 0.5, 5), (0, 0, -1))) == pytest.approx(1)
