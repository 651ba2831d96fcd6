"""Materials: composition, density, and optical and scintillation properties."""

from functools import cache
from typing import Annotated, Any, Self

import xraylib
from pydantic import Field, model_validator

from scintloc.physics.description_part import DescriptionPart
from scintloc.physics.units import BirksConstant, Density, Length, LightYield, Time
from scintloc.runtime.errors import InputError


def _describe_scintillator(
    formula: str, density: float, index: float, photons: int, decay_ns: float, length: int
) -> dict:
    return {
        "formula": formula,
        "density": f"{density} g/cm3",
        "refractive_index": index,
        "light_yield": f"{photons} photons/MeV",
        "decay_time": f"{decay_ns} ns",
        "absorption_length": f"{length} mm",
    }


# Typical values. Production batches differ, mainly in light yield and absorption length.
LIBRARY: dict[str, dict[str, Any]] = {
    "YSO": _describe_scintillator("Y2SiO5", 4.45, 1.80, 15300, 70, 400),
    "LYSO": _describe_scintillator("Lu1.8Y0.2SiO5", 7.1, 1.81, 33000, 36, 400),
    "GAGG": _describe_scintillator("Gd3Al2Ga3O12", 6.63, 1.90, 46000, 90, 400),
    "CsI": _describe_scintillator("CsI", 4.51, 1.79, 54000, 1000, 400),
    "NaI": _describe_scintillator("NaI", 3.67, 1.85, 38000, 250, 1000),
    "BGO": _describe_scintillator("Bi4Ge3O12", 7.13, 2.15, 8500, 300, 1000),
    "PVT": _describe_scintillator("C9H10", 1.032, 1.58, 10000, 2.1, 2100),
    "air": {"formula": "Air, Dry (near sea level)", "density": "0.001205 g/cm3", "refractive_index": 1.0},
    "vacuum": {"formula": "H", "density": "1e-20 g/cm3", "refractive_index": 1.0},
    "helium": {"formula": "He", "density": "0.000166 g/cm3", "refractive_index": 1.0},
    "water": {"formula": "H2O", "density": "1 g/cm3", "refractive_index": 1.33},
    "glue": {"formula": "C5H8O2", "density": "1.19 g/cm3", "refractive_index": 1.50},
    "PMMA": {"formula": "C5H8O2", "density": "1.19 g/cm3", "refractive_index": 1.49},
    "glass": {"formula": "SiO2", "density": "2.2 g/cm3", "refractive_index": 1.46},
    "ESR": {"formula": "C10H8O4", "density": "1.38 g/cm3"},
    "PTFE": {"formula": "C2F4", "density": "2.2 g/cm3"},
    "BaSO4": {"formula": "BaSO4", "density": "4.5 g/cm3"},
    "MgO": {"formula": "MgO", "density": "3.58 g/cm3"},
    "steel": {"formula": "Fe70Cr20Ni10", "density": "8 g/cm3"},
    "brass": {"formula": "Cu63Zn37", "density": "8.44 g/cm3"},
    "concrete": {"formula": "Concrete, Portland", "density": "2.3 g/cm3"},
}
_ELEMENT_NAMES = {
    "aluminium": "Al",
    "aluminum": "Al",
    "beryllium": "Be",
    "copper": "Cu",
    "iron": "Fe",
    "lead": "Pb",
    "molybdenum": "Mo",
    "nickel": "Ni",
    "tantalum": "Ta",
    "tin": "Sn",
    "titanium": "Ti",
    "tungsten": "W",
}
_MAX_ATOMIC_NUMBER = 98


def _find_library_entry(name: str) -> dict[str, Any] | None:
    """The fields of a library material or an element, ignoring case."""
    for library_name, values in LIBRARY.items():
        if library_name.lower() == name.lower():
            return {**values, "name": library_name}
    symbol = _ELEMENT_NAMES.get(name.lower(), name.capitalize())
    try:
        density = xraylib.ElementDensity(xraylib.SymbolToAtomicNumber(symbol))
    except ValueError:
        return None
    return {"name": symbol, "formula": symbol, "density": f"{density:.6g} g/cm3"}


@cache
def parse_mass_fractions(formula: str) -> tuple[tuple[int, float], ...]:
    """(Z, mass fraction) for a chemical formula or the name of one of NIST's compounds."""
    parse = (
        xraylib.GetCompoundDataNISTByName if formula in xraylib.GetCompoundDataNISTList() else xraylib.CompoundParser
    )
    try:
        compound = parse(formula)
    except ValueError:
        raise InputError(f"cannot read the chemical formula {formula!r}: write it like Y2SiO5") from None
    if max(compound["Elements"]) > _MAX_ATOMIC_NUMBER:
        raise InputError(f"{formula!r} has an element past californium, for which there are no cross sections")
    return tuple(zip(compound["Elements"], compound["massFractions"], strict=True))


class Material(DescriptionPart):
    """Specified as a name (`YSO`, `tungsten`, `Cu`), as a name with overrides, or as a formula with a density."""

    name: str
    formula: Annotated[str, Field(max_length=200)]
    density: Annotated[Density, Field(gt=0, le=30)]
    refractive_index: float | None = None
    absorption_length: Annotated[Length, Field(gt=0)] | None = None
    light_yield: Annotated[LightYield, Field(gt=0, le=1e6)] | None = None
    decay_time: Annotated[Time, Field(gt=0)] | None = None
    birks: Annotated[BirksConstant, Field(ge=0)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _fill_from_library(cls, fields: Any) -> Any:
        if isinstance(fields, str):
            fields = {"name": fields}
        if not isinstance(fields, dict):
            return fields
        if "formula" in fields:
            return {"name": fields["formula"], **fields}
        entry = _find_library_entry(str(fields.get("name", "")))
        if entry is None:
            raise InputError(
                f"unknown material {fields.get('name', '')!r}: give its formula and density, "
                f"or use an element or one of {', '.join(LIBRARY)}"
            )
        return {**entry, **fields, "name": entry["name"]}

    @model_validator(mode="after")
    def _validate_properties(self) -> Self:
        parse_mass_fractions(self.formula)
        if self.refractive_index is not None and not 1 <= self.refractive_index <= 5:
            raise InputError(f"{self.name} has a refractive index of {self.refractive_index}: it must be from 1 to 5")
        return self

    @property
    def elements(self) -> tuple[tuple[int, float], ...]:
        """(Z, mass fraction) for each element."""
        return parse_mass_fractions(self.formula)

    def require_transparent(self) -> None:
        if self.refractive_index is None:
            raise InputError(f"light passes through {self.name}, so it needs a refractive_index")

    def require_scintillating(self) -> None:
        self.require_transparent()
        if self.light_yield is None:
            raise InputError(f"{self.name} is the scintillator, so it needs a light_yield, like '10000 photons/MeV'")


def get_material(name: str) -> Material:
    """Look up a library material or an element by name."""
    return Material.model_validate(name)
