"""Geant4's materials, surfaces and volumes for a detector's solids."""

import re
from typing import Any

import geant4_pybind as g4
import numpy as np

from scintloc.detector.solids import Finish, Geometry, Role, Solid
from scintloc.physics.materials import Material

# Descriptions have no wavelength dependence, so any narrow band is sufficient.
PHOTON_ENERGIES = (2.9 * g4.eV, 3.0 * g4.eV)
_ENVELOPE_MARGIN = 1.0
# In mm. Light is absorbed as it enters a sensor, but not in the empty step that follows a reflection.
_SENSOR_ABSORPTION_LENGTH = 1e-4
_DEFAULT_ABSORPTION_LENGTH = 3000  # in crystal sizes: light that is trapped in a lossless material must terminate


def _create_property_table(**constants: float) -> Any:
    table = g4.G4MaterialPropertiesTable()
    for name, value in constants.items():
        table.AddProperty(name, g4.G4doubleVector(PHOTON_ENERGIES), g4.G4doubleVector([value, value]))
    return table


def _format_identifier(text: str, index: int) -> str:
    """A unique name that GDML accepts."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', 'x' + text if not text[:1].isalpha() else text)}_{index}"


def _create_shape(name: str, outline: np.ndarray, half_height: float) -> Any:
    """A prism about the origin."""
    half = outline.max(axis=0)
    if len(outline) == 4 and np.allclose(np.abs(outline), half, rtol=0, atol=1e-10):
        return g4.G4Box(name, *half, half_height)
    clockwise = g4.G4TwoVectorVector([g4.G4TwoVector(x, y) for x, y in outline[::-1]])
    return g4.G4ExtrudedSolid(name, clockwise, half_height, g4.G4TwoVector(), 1.0, g4.G4TwoVector(), 1.0)


def _create_surface(name: str, finish: Finish) -> Any:
    """Geant4's back-painted finishes correspond to finishes with an air gap: Fresnel's laws first, then the paint."""
    diffuse = finish.kind == "diffuse"
    if finish.air_gap:
        geant4_finish, kind = g4.groundbackpainted if diffuse else g4.polishedbackpainted, g4.dielectric_dielectric
        table = _create_property_table(REFLECTIVITY=finish.reflectivity, RINDEX=1.0, SPECULARSPIKECONSTANT=1.0)
    else:
        geant4_finish, kind = (
            (g4.groundfrontpainted, g4.dielectric_dielectric) if diffuse else (g4.polished, g4.dielectric_metal)
        )
        table = _create_property_table(REFLECTIVITY=finish.reflectivity)
    surface = g4.G4OpticalSurface(name, g4.unified, geant4_finish, kind, 0.0)
    surface.SetMaterialPropertiesTable(table)
    return surface


class Volumes:
    """The world, with a placement for every solid. A placement's copy number is its solid's channel."""

    def __init__(self, geometry: Geometry, light_fraction: float) -> None:
        self._light_fraction = light_fraction
        self.by_role: dict[Role, list[Any]] = {"crystal": [], "sensor": [], "coating": [], "absorber": []}
        self._materials: dict[tuple[Material, str], Any] = {}
        self._surfaces: dict[Finish, Any] = {}
        self._logical: dict[tuple, Any] = {}
        self._references: list[Any] = []  # Python owns shapes and skins, and Geant4 would keep pointers to deleted ones
        crystals = geometry.boxes[[solid.role == "crystal" for solid in geometry.solids]]
        self._default_absorption_length = _DEFAULT_ABSORPTION_LENGTH * float(np.max(crystals[:, 3:] - crystals[:, :3]))

        medium = self._get_material(geometry.medium, "medium")
        low, high = geometry.bounds
        self.min_world_half_size = float(np.abs([low, high]).max()) + 2 * _ENVELOPE_MARGIN
        self.world_box = g4.G4Box("world", *[self.min_world_half_size] * 3)
        world = g4.G4LogicalVolume(self.world_box, medium, "world")
        self.world = g4.G4PVPlacement(None, g4.G4ThreeVector(), world, "world", None, False, 0)
        # An envelope of the same medium saves a search among the solids for photons that miss it.
        centre = (low + high) / 2
        envelope = g4.G4LogicalVolume(g4.G4Box("envelope", *(high - centre + _ENVELOPE_MARGIN)), medium, "envelope")
        g4.G4PVPlacement(None, g4.G4ThreeVector(*centre), envelope, "envelope", world, False, 0)
        for index, (solid, box) in enumerate(zip(geometry.solids, geometry.boxes, strict=True)):
            middle = (box[:3] + box[3:]) / 2
            position, name = g4.G4ThreeVector(*(middle - centre)), _format_identifier(solid.name, index)
            g4.G4PVPlacement(
                None, position, self._get_logical_volume(solid, middle), name, envelope, False, max(solid.channel, 0)
            )

    def _get_logical_volume(self, solid: Solid, middle: np.ndarray) -> Any:
        """Solids that differ only in their position share a logical volume."""
        outline, half_height = np.array(solid.outline) - middle[:2], (solid.z_high - solid.z_low) / 2
        size = (*np.round(outline, 10).ravel().tolist(), round(half_height, 10))
        key = (size, solid.material, solid.role, solid.finish)
        if key not in self._logical:
            name = _format_identifier(solid.role, len(self._logical))
            usage = solid.role if solid.role in ("crystal", "sensor") else "passive"
            shape = _create_shape(f"{name}_shape", outline, half_height)
            volume = self._logical[key] = g4.G4LogicalVolume(shape, self._get_material(solid.material, usage), name)
            self.by_role[solid.role].append(volume)
            self._references.append(shape)
            if solid.finish.kind != "bare":
                if solid.finish not in self._surfaces:
                    label = _format_identifier(solid.finish.kind, len(self._surfaces))
                    self._surfaces[solid.finish] = _create_surface(label, solid.finish)
                self._references.append(g4.G4LogicalSkinSurface(f"{name}_skin", volume, self._surfaces[solid.finish]))
        return self._logical[key]

    def _get_material(self, material: Material, usage: str) -> Any:
        """Built from elements and never from another material, whose optical table it would inherit."""
        if (material, usage) not in self._materials:
            name = _format_identifier(f"{material.name} {usage}", len(self._materials))
            geant4_material = g4.G4Material(name, material.density * g4.g / g4.cm3, len(material.elements))
            total = sum(mass_fraction for _, mass_fraction in material.elements)
            for z, mass_fraction in material.elements:
                geant4_material.AddElementByMassFraction(
                    g4.G4NistManager.Instance().FindOrBuildElement(z), mass_fraction / total
                )
            if material.refractive_index is not None:
                geant4_material.SetMaterialPropertiesTable(
                    self._create_optical_table(material, material.refractive_index, usage)
                )
            if usage == "crystal":
                geant4_material.GetIonisation().SetBirksConstant(material.birks)
            self._materials[material, usage] = geant4_material
        return self._materials[material, usage]

    def _create_optical_table(self, material: Material, index: float, usage: str) -> Any:
        if usage == "sensor":
            return _create_property_table(RINDEX=index, ABSLENGTH=_SENSOR_ABSORPTION_LENGTH)
        if usage == "medium" and material.absorption_length is None:
            return _create_property_table(RINDEX=index)
        length = material.absorption_length or self._default_absorption_length
        if usage != "crystal":
            return _create_property_table(RINDEX=index, ABSLENGTH=length)
        table = _create_property_table(RINDEX=index, ABSLENGTH=length, SCINTILLATIONCOMPONENT1=1.0)
        table.AddConstProperty("SCINTILLATIONYIELD", (material.light_yield or 0) * self._light_fraction)
        table.AddConstProperty("RESOLUTIONSCALE", 1.0)
        table.AddConstProperty("SCINTILLATIONTIMECONSTANT1", (material.decay_time or 1e-9) * g4.s)
        return table
