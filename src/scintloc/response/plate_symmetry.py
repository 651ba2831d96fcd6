"""The symmetry group of a plate's optics: reflections and 90° rotations."""

from itertools import product
from typing import NamedTuple

import numpy as np

from scintloc.detector.plate import LARGE_FACES, Plate
from scintloc.detector.solids import CONTACT_TOLERANCE
from scintloc.transport.optical.tables import list_face_corners


class Symmetry(NamedTuple):
    """Reverse the `flipped` axes about the plate's centre, then exchange x and y if `swapped`."""

    flipped: tuple[int, ...]
    swapped: bool
    sensors: list[int]  # the index of each sensor's image

    def apply(self, field: np.ndarray) -> np.ndarray:
        """Transform values on a grid that spans the plate's bounding box."""
        field = np.flip(field, self.flipped)
        return field.swapaxes(0, 1) if self.swapped else field


def compute_patch_corners(plate: Plate) -> list[np.ndarray]:
    """The corners (n, 3) of each sensor's contact area with the plate."""
    corners = []
    for face, patch in plate.sensor_patches:
        if face < len(LARGE_FACES):
            corners.append(np.array([(x, y, (face - 0.5) * plate.thickness) for x, y in patch]))
        else:
            side = plate.sides[face - len(LARGE_FACES)]
            corners.append(np.array([(*side.compute_point(along), z) for along, z in patch]))
    return corners


def find_symmetries(plate: Plate) -> list[Symmetry]:
    """Every symmetry of the plate, the identity first."""
    crystal = plate.geometry.solids[0]
    centre = np.reshape(crystal.bounds, (2, 3)).mean(axis=0)
    faces = [corners - centre for corners in list_face_corners(crystal)]
    patches = [corners - centre for corners in compute_patch_corners(plate)]
    finishes, group = plate.face_finishes, []
    for *signs, swapped in product((1, -1), (1, -1), (1, -1), (False, True)):
        matrix = np.diag(signs)[:, [1, 0, 2] if swapped else [0, 1, 2]]
        face_images, sensor_images = _find_images(faces, matrix), _find_images(patches, matrix)
        if face_images and sensor_images and [finishes[image] for image in face_images] == finishes:
            flipped = tuple(axis for axis, sign in enumerate(signs) if sign < 0)
            group.append(Symmetry(flipped, bool(swapped), sensor_images))
    return group


def _find_images(polygons: list[np.ndarray], matrix: np.ndarray) -> list[int] | None:
    """The index of each polygon's image under `matrix`, or None if an image is not among `polygons`."""
    centres, images = np.array([corners.mean(axis=0) for corners in polygons]), []
    for corners in polygons:
        transformed = corners @ matrix
        image = int(np.abs(centres - transformed.mean(axis=0)).max(axis=1).argmin())
        if np.abs(transformed[:, None] - polygons[image]).max(axis=2).min(axis=1).max() > CONTACT_TOLERANCE:
            return None
        images.append(image)
    return images
