"""The source positions over which `limit` and `design` evaluate an array."""

import math

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.inference.quasi_random import generate_quasi_random_points
from scintloc.io.coordinates import to_cartesian, to_spherical
from scintloc.options.limit import FieldOfViewOptions
from scintloc.runtime.errors import InputError
from scintloc.sources.prior import SourcePrior, parse_source_prior

type Box = tuple[np.ndarray, np.ndarray]  # the low and the high corner, in mm

DEFAULT_MAX_POLAR = "80deg"
_NEAREST_IN_WIDTHS, _DISTANCE_RATIO = 1.25, 10


def round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def create_field_of_view(detector: PixelArray, options: FieldOfViewOptions, excluded: Box | None = None) -> SourcePrior:
    """The default is one decade of distance, starting at 1.25 array widths or just outside the box `excluded`."""
    distance = options.distance
    if distance is None:
        low, high = detector.copy_without_absorbers().geometry.bounds
        clearance = 1.06 * _compute_bounding_radius(excluded) if excluded else 0.0
        nearest = round_to_two_digits(max(_NEAREST_IN_WIDTHS * max(high - low), clearance))
        distance = f"{nearest}mm:{_DISTANCE_RATIO * nearest}mm"
    return parse_source_prior(detector, distance, options.max_polar or DEFAULT_MAX_POLAR)


def describe_field_of_view(prior: SourcePrior) -> str:
    return (
        f"from {prior.nearest:g} to {prior.furthest:g} mm, and up to {math.degrees(prior.max_polar):.4g}° off the axis"
    )


def _compute_bounding_radius(box: Box) -> float:
    return float(np.linalg.norm(np.abs(box).max(axis=0)))


def check_sources_outside(sources: np.ndarray, box: Box, box_name: str) -> None:
    inside = np.all((sources > box[0]) & (sources < box[1]), axis=1)
    if inside.any():
        raise InputError(
            f"a source {np.linalg.norm(sources[inside], axis=1).max():.3g} mm away can lie inside {box_name}: "
            f"give a distance above {_compute_bounding_radius(box):.3g} mm, or a smaller max_polar"
        )


def sample_positions(count: int, prior: SourcePrior, seed: int, min_polar: float = 0.0) -> np.ndarray:
    """Return (count, 3) quasi-random positions, uniform in ln R and in solid angle. Any prefix is also uniform."""
    polar, azimuth, radial = ((generate_quasi_random_points(count, 3) + np.random.default_rng(seed).random(3)) % 1).T
    theta = np.arccos(math.cos(min_polar) + polar * (math.cos(prior.max_polar) - math.cos(min_polar)))
    distance = prior.nearest * (prior.furthest / prior.nearest) ** radial
    return np.column_stack(to_cartesian(distance, theta, 2 * math.pi * azimuth))


def compute_tangents(sources: np.ndarray) -> np.ndarray:
    """Return (sources, 3, 3): each position's derivatives by θ, by the angle perpendicular to θ, and by ln R."""
    r, theta, phi = to_spherical(*sources.T)
    polar, azimuthal = to_cartesian(r, theta + math.pi / 2, phi), (-r * np.sin(phi), r * np.cos(phi), 0 * r)
    return np.transpose([polar, azimuthal, sources.T], (2, 0, 1))
