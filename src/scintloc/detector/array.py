"""A rectangular array of scintillator pixels, centred on the origin and facing −z."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from scintloc.detector.description import Description, register_kind
from scintloc.detector.outline import Polygon, Sizes, make_regular_polygon
from scintloc.detector.solids import BLACK, CONTACT_TOLERANCE, Finish, Point, Solid, make_rectangle
from scintloc.physics.description_part import DescriptionPart, Size
from scintloc.physics.materials import Material, get_material
from scintloc.physics.units import KEV, Energy, Fraction, Length
from scintloc.runtime.errors import InputError

MAX_PIXELS = 128 * 128
MAX_ABSORBERS = 20_000
_CYLINDER_SIDES = 24


class Layer(DescriptionPart):
    """A sheet of wrapping or of window."""

    material: Material
    thickness: Size
    finish: Finish = BLACK


class Coupling(DescriptionPart):
    """The layer behind each crystal. A pixel's light is the photons that cross into it."""

    material: Material = Field(default_factory=lambda: get_material("glue"))
    thickness: Size = 0.1


class Readout(DescriptionPart):
    """Which events count as hits. Energy is measured from the light, so its spread is at least the light's."""

    threshold: Annotated[Energy, Field(ge=0)] = 0.0
    energy_window: tuple[Energy, Energy] | None = None
    resolution: Annotated[Fraction, Field(ge=0)] = 0.0
    resolution_at: Annotated[Energy, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.resolution > 2:
            raise InputError(f"a resolution is a fraction of at most 200%: for {self.resolution:g}%, write the % sign")
        if self.resolution and self.resolution_at is None:
            raise InputError("a resolution needs resolution_at, the energy at which it holds, like '662 keV'")
        if self.accepted_range[0] >= self.accepted_range[1]:
            raise InputError("no energy passes both the threshold and the energy_window [low, high]")
        return self

    @property
    def accepted_range(self) -> tuple[float, float]:
        """The lowest and highest measured energy of a hit."""
        low, high = self.energy_window or (0.0, math.inf)
        return max(low, self.threshold), high

    @property
    def variance_per_energy(self) -> float:
        """σ²/E of the measured energy. `resolution` is the FWHM over the energy, and falls as 1/√E."""
        return self.resolution**2 / (8 * math.log(2)) * (self.resolution_at or 0.0)


class Absorber(DescriptionPart):
    """A passive box with its edges along the axes: part of a mask, a fin or a housing."""

    material: Material
    size: tuple[Size, Size, Size]
    centre: tuple[Length, Length, Length]


@register_kind
class PixelArray(Description):
    """Pixel K = row × columns + column. Columns rise with x, and rows with y."""

    records_events = False

    kind: Literal["array"] = "array"
    rows: Annotated[int, Field(ge=1)]
    columns: Annotated[int, Field(ge=1)]
    shape: Literal["box", "cylinder"] = "box"
    size: Sizes
    thickness: Size
    pitch: Sizes | None = None
    scintillator: Material
    wrapping: Annotated[tuple[Layer, ...], Field(max_length=8)] = ()
    window: Annotated[tuple[Layer, ...], Field(max_length=8)] = ()
    coupling: Coupling = Field(default_factory=Coupling)
    readout: Readout = Readout()
    absorbers: Annotated[tuple[Absorber, ...], Field(max_length=MAX_ABSORBERS)] = ()
    default_line: Annotated[Energy, Field(ge=3 * KEV, le=800 * KEV)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.channel_count > MAX_PIXELS:
            raise InputError(f"{self.rows} × {self.columns} pixels exceeds the limit of {MAX_PIXELS:,}")
        if self.shape == "cylinder" and self.size[0] != self.size[1]:
            raise InputError("a cylinder's size is its diameter: give one length")
        for axis, width, step in zip("xy", self.wrapped_size, self.spacing, strict=True):
            if width > step + CONTACT_TOLERANCE:
                raise InputError(
                    f"neighbouring pixels overlap: with its wrapping a pixel is {width:g} mm wide in {axis}, "
                    f"but the pitch is {step:g} mm"
                )
        self.scintillator.require_scintillating()
        transparent = [layer.material for layer in self.wrapping + self.window if layer.finish.kind == "bare"]
        for optical_material in (self.medium, self.coupling.material, *transparent):
            optical_material.require_transparent()
        if self.absorbers:
            self.geometry.check_overlaps("absorber")
        return self

    @property
    def channel_count(self) -> int:
        return self.rows * self.columns

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(f"hits_{pixel}" for pixel in range(self.channel_count))

    @property
    def channel_grid(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def wrapped_size(self) -> Point:
        margin = 2 * sum(layer.thickness for layer in self.wrapping)
        return self.size[0] + margin, self.size[1] + margin

    @property
    def spacing(self) -> Point:
        """The pitch. Without one, wrapped pixels touch."""
        return self.pitch or self.wrapped_size

    @property
    def pixel_centres(self) -> np.ndarray:
        """(x, y) of every pixel, in channel order."""
        row, column = np.divmod(np.arange(self.channel_count), self.columns)
        return np.column_stack([column - (self.columns - 1) / 2, row - (self.rows - 1) / 2]) * self.spacing

    def copy_without_absorbers(self) -> PixelArray:
        return self.model_copy(update={"absorbers": ()})

    def build_solids(self) -> list[Solid]:
        pixel = self._build_pixel_solids()
        solids = [
            Solid(
                f"pixel {channel}'s {part.name}",
                part.role,
                tuple((x + dx, y + dy) for dx, dy in part.outline),
                part.z_low,
                part.z_high,
                part.material,
                part.finish,
                channel if part.role != "coating" else -1,
            )
            for channel, (x, y) in enumerate(self.pixel_centres.tolist())
            for part in pixel
        ]
        for index, box in enumerate(self.absorbers):
            (x0, x1), (y0, y1), (z0, z1) = ((c - s / 2, c + s / 2) for c, s in zip(box.centre, box.size, strict=True))
            solids.append(
                Solid(f"absorbers.{index}", "absorber", make_rectangle(x0, x1, y0, y1), z0, z1, box.material, BLACK)
            )
        return solids

    def _build_pixel_solids(self) -> list[Solid]:
        """Return the solids of one pixel, at the origin. The window covers the wrapping too."""
        z_low, z_high = -self.thickness / 2, self.thickness / 2
        coupling, face = self.coupling, self._build_outline(0)
        solids = [
            Solid("crystal", "crystal", face, z_low, z_high, self.scintillator),
            Solid("coupling", "sensor", face, z_high, z_high + coupling.thickness, coupling.material),
        ]
        margin = 0.0
        for layer in self.wrapping:
            for piece in self._build_ring(margin, margin + layer.thickness):
                solids.append(Solid("wrapping", "coating", piece, z_low, z_high, layer.material, layer.finish))
            margin += layer.thickness
        front = z_low
        for layer in self.window:
            outline = self._build_outline(margin)
            solids.append(
                Solid("window", "coating", outline, front - layer.thickness, front, layer.material, layer.finish)
            )
            front -= layer.thickness
        return solids

    def _build_outline(self, margin: float) -> Polygon:
        a, b = self.size[0] / 2 + margin, self.size[1] / 2 + margin
        if self.shape == "box":
            return make_rectangle(-a, a, -b, b)
        # The polygon has the circle's area, and flat sides along the axes so that neighbours can touch.
        step = 2 * math.pi / _CYLINDER_SIDES
        return make_regular_polygon(a * math.sqrt(step / math.sin(step)), _CYLINDER_SIDES, 0.5)

    def _build_ring(self, inner: float, outer: float) -> list[Polygon]:
        """Return the region between the outlines at the margins `inner` and `outer`, as convex pieces."""
        inner_corners, outer_corners = self._build_outline(inner), self._build_outline(outer)
        if self.shape == "box":
            (a, b), (c, d) = inner_corners[2], outer_corners[2]
            return [
                make_rectangle(-c, c, -d, -b),
                make_rectangle(-c, c, b, d),
                make_rectangle(-c, -a, -b, b),
                make_rectangle(a, c, -b, b),
            ]
        return [
            (inner_corners[side - 1], outer_corners[side - 1], outer_corners[side], inner_corners[side])
            for side in range(len(inner_corners))
        ]
