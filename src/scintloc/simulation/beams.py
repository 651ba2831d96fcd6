"""Beams of primary particles. A particle's track depends only on the seed and its index."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from scintloc.detector.outline import Polygon, intersect_polygons, make_centred_rectangle
from scintloc.detector.plate import PlateDetector
from scintloc.detector.solids import CONTACT_TOLERANCE, Geometry
from scintloc.io.coordinates import to_cartesian
from scintloc.physics.particles import Species
from scintloc.physics.units import ANGLE, LENGTH
from scintloc.runtime.errors import InputError
from scintloc.runtime.jit import kernel
from scintloc.simulation.particle_mix import ParticleMix, parse_particle_mix
from scintloc.simulation.tracks import BEAM_PART, Tracks, create_tracks
from scintloc.transport.optical.surfaces import compute_circle_point, compute_lambertian_direction
from scintloc.transport.random import sample_uniform, start_stream
from scintloc.transport.scene import MEDIUM, Scene, build_scene, find_next_solid
from scintloc.transport.vectors import get_vector

BEAMS = ("cone", "fixed", "isotropic", "cosmic", "orbit")
_DEFAULT_ZENITH = {"cone": "60 deg", "cosmic": "90 deg"}
# Through a horizontal plane, an intensity of cos² θ gives tracks uniform in cos⁴ θ.
_UNIFORM_POWER = {"cone": 1.0, "cosmic": 4.0}
_COSMIC_MUON_ENERGY = "4 GeV"
_SAMPLE_COLUMNS = 8  # numbers per particle: a point, a direction, and two uniforms for the mix


@dataclass(frozen=True, eq=False)
class Beam(ABC):
    mix: ParticleMix

    @property
    def species(self) -> tuple[Species, ...]:
        return self.mix.species

    @property
    def mean_squared_charge(self) -> float:
        return float(self.mix.fractions @ [particle.charge**2 for particle in self.species])

    @abstractmethod
    def generate_tracks(self, detector: PlateDetector, seed: int, start: int, stop: int) -> Tracks:
        """The primaries with the indices `start` to `stop`."""


class _RandomBeam(Beam):
    @abstractmethod
    def _fill_samples(self, seed: int, start: int, samples: np.ndarray) -> None: ...

    def generate_tracks(self, detector: PlateDetector, seed: int, start: int, stop: int) -> Tracks:
        samples = np.empty((stop - start, _SAMPLE_COLUMNS))
        self._fill_samples(seed, start, samples)
        return create_tracks(detector, *self.mix.draw(samples[:, 6:]), samples[:, :3], samples[:, 3:6].copy())


@dataclass(frozen=True, eq=False)
class _PlaneBeam(_RandomBeam):
    """Uniform over a convex target on z = 0. Directions are `fixed`, or uniform in a power of cos θ."""

    target: Polygon
    max_zenith: float = 0.0
    power: float = 1.0
    fixed: tuple[float, float] | None = None

    def _fill_samples(self, seed: int, start: int, samples: np.ndarray) -> None:
        corners = np.array(self.target, float)
        (x0, y0), (x1, y1) = (corners[:-1] - corners[0]).T, (corners[1:] - corners[0]).T
        cumulative_area = np.concatenate([[0], np.cumsum(x0 * y1 - x1 * y0)])
        min_cosine_power = math.cos(self.max_zenith) ** self.power
        _sample_on_plane(
            corners, cumulative_area, min_cosine_power, self.power, seed, start, samples, np.zeros(1, np.uint64)
        )
        if self.fixed:
            samples[:, 3:6] = to_cartesian(1.0, *self.fixed)


@dataclass(frozen=True, eq=False)
class _IsotropicBeam(_RandomBeam):
    """The tracks of a uniform, isotropic flux that cross at least one crystal."""

    crystals: Geometry

    def _fill_samples(self, seed: int, start: int, samples: np.ndarray) -> None:
        _sample_isotropic_flux(build_scene(self.crystals), seed, start, samples, np.zeros(1, np.uint64))


def create_beam(
    detector: PlateDetector,
    beam: str | None,
    particle: str | None,
    energy: str | None,
    max_zenith: str | None,
    region: str | None,
) -> Beam:
    kind, _, angles = (part.strip() for part in (beam or "cone").lower().partition(":"))
    if kind not in BEAMS or (angles and kind != "fixed"):
        raise InputError(f"unknown beam {beam!r}: use {', '.join(BEAMS)}, or fixed:30deg,45deg for θ and φ")
    if kind == "orbit" and particle is not None:
        raise InputError("the orbit beam has its own particles: for others from all sides, use the isotropic beam")
    if kind == "cosmic" and particle is None:
        particle, energy = "mu-", energy or _COSMIC_MUON_ENERGY
    if particle is None and kind != "orbit":
        raise InputError("give the particle, like mu-, proton or O-16")
    mix = parse_particle_mix(particle or "orbit", energy)

    if kind in ("isotropic", "orbit"):
        if max_zenith is not None or region is not None:
            raise InputError(f"the {kind} beam comes from all sides, so it takes no maximum zenith angle or region")
        crystals = tuple(solid for solid in detector.geometry.solids if solid.role == "crystal")
        return _IsotropicBeam(mix, Geometry(crystals, detector.medium))
    if kind == "fixed":
        if max_zenith is not None:
            raise InputError("a fixed beam takes no maximum zenith angle: give its direction like fixed:30deg,45deg")
        return _PlaneBeam(mix, _compute_target(detector, region), fixed=_parse_direction(angles))
    zenith = ANGLE.parse(_DEFAULT_ZENITH[kind] if max_zenith is None else max_zenith)
    if not 0 <= zenith <= math.pi / 2 + 1e-9:
        raise InputError("the maximum zenith angle is from 0 to 90 deg: for all sides, use the isotropic beam")
    return _PlaneBeam(mix, _compute_target(detector, region), min(zenith, math.pi / 2), _UNIFORM_POWER[kind])


def _parse_direction(angles: str) -> tuple[float, float]:
    theta, phi = (ANGLE.parse(text) for text in [*re.split(r"(?<=[^\d])[,:]", angles or "0", maxsplit=1), "0"][:2])
    if not 0 <= theta <= math.pi + 1e-9:
        raise InputError("a fixed beam's θ is from 0 (towards −z) to 180 deg")
    return theta, phi


def _compute_target(detector: PlateDetector, region: str | None) -> Polygon:
    """The outline of the plate nearest z = 0, within the region."""
    outline = detector.plates[int(np.argmin(np.abs(detector.plate_z)))].outline
    if region is None:
        return outline
    side = LENGTH.parse(region)
    if side < 0:
        raise InputError("the region is the side of a centred square, so it cannot be negative")
    if side < 10 * CONTACT_TOLERANCE:
        return make_centred_rectangle((0.0, 0.0))
    if not (target := intersect_polygons(outline, make_centred_rectangle((side, side)))):
        raise InputError(f"a centred square of {side:g} mm does not overlap the plate")
    return target


@kernel
def _sample_on_plane(
    corners: np.ndarray,
    cumulative_area: np.ndarray,
    min_cosine_power: float,
    power: float,
    seed: int,
    start: int,
    samples: np.ndarray,
    stream: np.ndarray,
) -> None:
    """`cumulative_area` is that of the fan of triangles from the first corner."""
    for row in range(len(samples)):
        start_stream(stream, seed, start + row, BEAM_PART)
        area, corner = sample_uniform(stream) * cumulative_area[-1], 2
        while cumulative_area[corner] < area:
            corner += 1
        radial = math.sqrt(sample_uniform(stream))
        last_weight = radial * sample_uniform(stream)
        for axis in range(2):
            edge_term = (radial - last_weight) * corners[corner - 1, axis] + last_weight * corners[corner, axis]
            samples[row, axis] = (1.0 - radial) * corners[0, axis] + edge_term
        cosine = (min_cosine_power + (1.0 - min_cosine_power) * sample_uniform(stream)) ** (1.0 / power)
        sine, (a, b) = math.sqrt(1.0 - cosine * cosine), compute_circle_point(sample_uniform(stream))
        samples[row, 2], samples[row, 3], samples[row, 4], samples[row, 5] = 0.0, a * sine, b * sine, -cosine
        samples[row, 6], samples[row, 7] = sample_uniform(stream), sample_uniform(stream)


@kernel
def _sample_isotropic_flux(crystals: Scene, seed: int, start: int, samples: np.ndarray, stream: np.ndarray) -> None:
    """An isotropic flux enters the bounding box uniformly over its surface, with cosine-weighted directions."""
    grid = crystals.grid
    a, b, c = grid[1, 0] - grid[0, 0], grid[1, 1] - grid[0, 1], grid[1, 2] - grid[0, 2]
    for row in range(len(samples)):
        start_stream(stream, seed, start + row, BEAM_PART)
        while True:
            for axis in range(3):
                samples[row, axis] = grid[0, axis] + sample_uniform(stream) * (grid[1, axis] - grid[0, axis])
            variate = sample_uniform(stream) * (b * c + a * c + a * b)
            inward = math.copysign(1.0, sample_uniform(stream) - 0.5)
            axis = 0 if variate < b * c else 1 if variate < b * c + a * c else 2
            samples[row, axis] = grid[0 if inward > 0.0 else 1, axis]
            normal = inward * (axis == 0), inward * (axis == 1), inward * (axis == 2)
            ux, uy, uz = compute_lambertian_direction(normal, sample_uniform(stream), sample_uniform(stream))
            x, y, z = get_vector(samples, row)
            if find_next_solid(crystals, x, y, z, ux, uy, uz, 0.0)[0] != MEDIUM:
                break
        samples[row, 3], samples[row, 4], samples[row, 5] = ux, uy, uz
        samples[row, 6], samples[row, 7] = sample_uniform(stream), sample_uniform(stream)
