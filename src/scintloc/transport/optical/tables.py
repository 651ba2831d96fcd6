"""A geometry's optical properties as flat arrays, with the neighbour of each face precomputed."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scintloc.detector.solids import BARE as NO_FINISH
from scintloc.detector.solids import CONTACT_TOLERANCE, Finish, Geometry, Solid
from scintloc.physics.materials import Material
from scintloc.transport.optical.surfaces import BARE, BLACK, DIFFUSE, MIRROR
from scintloc.transport.scene import FIRST_FACE, INFINITY, MEDIUM, Scene, build_scene

# Columns of Optics.regions. Light whose |uz| is below FOLD_COSINE is reflected specularly by both z faces, with the
# losses LOSS_LOW and LOSS_HIGH, so it can be moved directly to a side. SENSOR_CHANNEL is −1 for other solids.
REFRACTIVE_INDEX, ATTENUATION, FINISH, AIR_GAP, LOSS, SENSOR_CHANNEL, FOLD_COSINE, LOSS_LOW, LOSS_HIGH = range(9)
MULTIPLE_SOLIDS = -2  # in Optics.neighbours: the neighbour depends on the position on the face

_FINISH_CODES = {"bare": BARE, "black": BLACK, "mirror": MIRROR, "diffuse": DIFFUSE}


class Optics(NamedTuple):
    scene: Scene
    regions: np.ndarray  # (solids + 1, 9): see the column names above. The last row, MEDIUM, is the medium's
    neighbours: np.ndarray  # (faces,): the solid that covers the whole face, MEDIUM or MULTIPLE_SOLIDS
    absorbing_faces: np.ndarray  # (faces,): 1 where that solid is black and in contact, and so absorbs all light


@lru_cache(maxsize=8)
def build_optics(geometry: Geometry) -> Optics:
    scene = build_scene(geometry)
    rows = [_build_region_row(s.material, s.finish, s.channel if s.role == "sensor" else -1) for s in geometry.solids]
    regions = np.array([*rows, _build_region_row(geometry.medium, NO_FINISH, -1)])
    neighbours = np.full(len(scene.planes), MULTIPLE_SOLIDS, np.int32)
    for index, solid in enumerate(geometry.solids):
        if solid.finish.kind == "bare" and solid.role != "sensor":
            face_neighbours = _find_face_neighbours(geometry, scene, index)
            first = scene.solids[index, FIRST_FACE]
            neighbours[first : first + len(face_neighbours)] = face_neighbours
            (low, low_loss), (high, high_loss) = (
                _compute_fold_parameters(regions, index, neighbour) for neighbour in face_neighbours[:2]
            )
            regions[index, [FOLD_COSINE, LOSS_LOW, LOSS_HIGH]] = min(low, high), low_loss, high_loss
    absorbing_faces = (
        (neighbours != MULTIPLE_SOLIDS) & (regions[neighbours, FINISH] == BLACK) & (regions[neighbours, AIR_GAP] == 0)
    )
    return Optics(scene, regions, neighbours, absorbing_faces.astype(np.int64))


def count_sensors(optics: Optics) -> int:
    return int(optics.regions[:, SENSOR_CHANNEL].max()) + 1


def _build_region_row(material: Material, finish: Finish, channel: int) -> list[float]:
    if finish.kind == "bare":
        material.require_transparent()
    code = _FINISH_CODES[finish.kind] if finish.reflectivity > 0 or finish.kind == "bare" else BLACK
    loss = 0.0 if code == BARE else INFINITY if code == BLACK else -math.log(finish.reflectivity)
    attenuation = 1 / (material.absorption_length or math.inf)
    return [
        material.refractive_index or 1.0,
        attenuation,
        code,
        finish.air_gap and code != BARE,
        loss,
        channel,
        0,
        0,
        0,
    ]


def _compute_fold_parameters(regions: np.ndarray, solid: int, neighbour: int) -> tuple[float, float]:
    """The cosine of incidence below which a face only reflects specularly or absorbs, and its loss."""
    if neighbour == MULTIPLE_SOLIDS:
        return 0.0, 0.0
    region = regions[neighbour]
    if region[FINISH] == BARE or region[AIR_GAP]:
        ratio = (1.0 if region[AIR_GAP] else region[REFRACTIVE_INDEX]) / regions[solid, REFRACTIVE_INDEX]
        return math.sqrt(max(0.0, 1 - ratio**2)), 0.0
    return (1.0, region[LOSS]) if region[FINISH] == MIRROR else (0.0, 0.0)


def list_face_corners(solid: Solid) -> list[np.ndarray]:
    """The corners of each face, in the order of `Solid.planes`."""
    low, high = (np.column_stack([solid.outline, np.full(len(solid.outline), z)]) for z in (solid.z_low, solid.z_high))
    sides = np.stack([low, np.roll(low, -1, axis=0), np.roll(high, -1, axis=0), high], axis=1)
    return [low, high, *sides]


def _find_face_neighbours(geometry: Geometry, scene: Scene, index: int) -> list[int]:
    """For each face of a solid, its entry in `Optics.neighbours`."""
    solid = geometry.solids[index]
    planes, corners = solid.planes, list_face_corners(solid)
    face_neighbours = [MEDIUM] * len(planes)
    for other in _find_touching_solids(geometry, scene, index):
        other_planes = geometry.solids[other].planes
        for face, facing in np.argwhere(np.abs(planes[:, None] + other_planes).max(axis=2) < CONTACT_TOLERANCE):
            outside = np.delete(corners[face] @ other_planes[:, :3].T - other_planes[:, 3], facing, axis=1)
            if outside.max() < CONTACT_TOLERANCE:
                face_neighbours[face] = other
            elif face_neighbours[face] == MEDIUM and outside.min(axis=0).max() < -CONTACT_TOLERANCE:
                face_neighbours[face] = MULTIPLE_SOLIDS
    return face_neighbours


def _find_touching_solids(geometry: Geometry, scene: Scene, index: int) -> list[int]:
    """The other solids whose boxes touch this one's."""
    low, high = geometry.boxes[index, :3] - CONTACT_TOLERANCE, geometry.boxes[index, 3:] + CONTACT_TOLERANCE
    origin, _, size, counts = scene.grid
    first, last = (np.clip((corner - origin) // size, 0, counts - 1).astype(int) for corner in (low, high))
    block = np.ix_(*(np.arange(a, b + 1) for a, b in zip(first, last, strict=True)))
    cells = np.ravel_multi_index(block, tuple(counts.astype(int))).ravel()
    candidates = np.unique(np.concatenate([scene.cells[scene.cells[cell] : scene.cells[cell + 1]] for cell in cells]))
    is_touching = np.all((geometry.boxes[candidates, :3] <= high) & (low <= geometry.boxes[candidates, 3:]), axis=1)
    return candidates[is_touching & (candidates != index)].tolist()
