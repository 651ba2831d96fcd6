"""The prior distribution of the particles that cross a plate or a stack."""

import math
from dataclasses import dataclass

from scintloc.detector.outline import Polygon, intersect_polygons, make_centred_rectangle
from scintloc.detector.plate import Plate, PlateDetector
from scintloc.physics.units import ANGLE, LENGTH
from scintloc.runtime.errors import InputError
from scintloc.simulation.particle_mix import parse_particle_mix


@dataclass(frozen=True)
class EventPrior:
    """With `max_zenith`, particles travel towards −z, uniformly in cos θ. Without it, the flux is isotropic."""

    particle: str | None = None
    energy: str | None = None
    max_zenith: float | None = None  # radians
    region: float | None = None  # the side of a centred square, in mm

    def get_region_on(self, plate: Plate) -> Polygon:
        """The polygon in which tracks cross the mid-plane of `plate`."""
        if self.region is None:
            return plate.outline
        if not (overlap := intersect_polygons(plate.outline, make_centred_rectangle((self.region, self.region)))):
            raise InputError(f"region, a centred square of {self.region:g} mm, contains no part of the plate")
        return overlap

    def get_target_region(self, detector: PlateDetector) -> Polygon:
        """The polygon in which tracks cross z = 0: as in `simulate`, that of the plate nearest to z = 0."""
        distances = [abs(z) for z in detector.plate_z]
        return self.get_region_on(detector.plates[distances.index(min(distances))])

    def is_uniform_flux(self, detector: PlateDetector) -> bool:
        """Whether the flux is uniform over all plates, so that a track need not cross the target region."""
        spans_origin = min(detector.plate_z) <= 0 <= max(detector.plate_z)
        return self.region is None and (self.max_zenith is None or not spans_origin)

    @property
    def has_spectrum(self) -> bool:
        """Whether both the particles and their energies are specified."""
        return self.energy is not None or (self.particle or "").strip().lower() == "orbit"

    @property
    def mean_secant(self) -> float:
        """The mean path length through a wide plate, in units of its thickness."""
        if self.max_zenith is None:
            return 2.0
        min_cosine = max(math.cos(self.max_zenith), 0.05)
        return math.log(min_cosine) / (min_cosine - 1) if min_cosine < 1 else 1.0

    @property
    def incidence(self) -> str:
        """The angular distribution, as text."""
        if self.max_zenith is None:
            return "an isotropic flux, from all sides"
        return f"uniform in cos θ up to {math.degrees(self.max_zenith):g}° from the normal"

    def to_options(self) -> dict[str, str | None]:
        return {
            "particle": self.particle,
            "energy": self.energy,
            "max_zenith": None if self.max_zenith is None else f"{math.degrees(self.max_zenith):.10g}deg",
            "region": None if self.region is None else f"{self.region:.10g}mm",
        }


def parse_event_prior(
    particle: str | None = None, energy: str | None = None, max_zenith: str | None = None, region: str | None = None
) -> EventPrior:
    """Parse and validate the options that define a prior."""
    if particle is None and energy is not None:
        raise InputError("an energy needs a particle: give one, like mu-, proton or O-16")
    if particle is not None:
        parse_particle_mix(particle, energy or (None if particle.strip().lower() == "orbit" else "1GeV"))
    zenith = None if max_zenith is None else ANGLE.parse(max_zenith)
    if zenith is not None and not 0 <= zenith <= math.pi / 2 + 1e-9:
        raise InputError(f"max_zenith must be from 0 to 90 deg, not {max_zenith}: omit it for an isotropic flux")
    return EventPrior(particle, energy, zenith and min(zenith, math.pi / 2), parse_region(region))


def parse_region(region: str | None) -> float | None:
    """Parse the option `region`, into mm."""
    side = None if region is None else LENGTH.parse(region)
    if side is not None and not side > 0:
        raise InputError(f"region is the side of a centred square, so it must be above 0, not {region}")
    return side
