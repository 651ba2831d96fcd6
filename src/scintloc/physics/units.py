"""Quantities written with their unit, such as `6 mm`.

Inside the package numbers are plain floats in mm, MeV, s, rad and g/cm³.
"""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from scintloc.runtime.errors import InputError

KEV = 1e-3

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*([^\d\s.,].{0,30}?)?\s*")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

# A registry of only these units loads 20 times faster than pint's default, and gives angles a dimension.
_DEFINITIONS = """
pico- = 1e-12 = p-
nano- = 1e-9 = n-
micro- = 1e-6 = µ- = μ- = u-
milli- = 1e-3 = m-
centi- = 1e-2 = c-
kilo- = 1e3 = k-
mega- = 1e6 = M-
giga- = 1e9 = G-
tera- = 1e12 = T-
meter = [length] = m = metre
inch = 25.4 * millimeter = in = inches
gram = [mass] = g
second = [time] = s = sec
minute = 60 * second = min
hour = 3600 * second = h
hertz = 1 / second = Hz
becquerel = hertz = Bq
curie = 3.7e10 * becquerel = Ci
electron_volt = [energy] = eV = ev
degree = [angle] = deg
radian = 57.29577951308232 * degree = rad
photon = [] = ph
percent = 0.01
"""
_SPELLINGS = {"kev": "keV", "mev": "MeV", "gev": "GeV", "mm": "mm", "cm": "cm", "deg": "deg", "°": "deg"}


@cache
def _get_unit_registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(None)
    registry.load_definitions(_DEFINITIONS.splitlines())
    return registry


@dataclass(frozen=True)
class Dimension:
    """A physical dimension: its name, the unit used for output, and that unit's value in internal units."""

    name: str
    unit: str
    scale: float = 1.0

    def parse(self, text: object) -> float:
        """Convert `6 mm` to 6.0. A non-zero number without a unit raises an `InputError`."""
        match = _QUANTITY.fullmatch(str(text).replace("−", "-"))
        if not match:
            raise InputError(f"{str(text)[:40]!r} is not {self.name}: write a number and a unit, like '2 {self.unit}'")
        digits, unit = match.groups()
        if _THOUSANDS_OR_DECIMAL.fullmatch(digits):
            raise InputError(
                f"the comma in {text!r} could mark thousands or decimals: use a decimal point, or remove it"
            )
        number = float(digits.replace(",", "."))
        if not math.isfinite(number):
            raise InputError(f"{text!r} is too large")
        if unit is None:
            if number == 0:
                return 0.0
            raise InputError(f"{str(text)!r} has no unit: write it like '{digits} {self.unit}'")
        # Rounding makes a description's hash independent of the units in which it is written.
        return (
            float(f"{number * self._compute_conversion_factor(_SPELLINGS.get(unit.lower(), unit)):.12g}") * self.scale
        )

    def _compute_conversion_factor(self, unit: str) -> float:
        if unit == self.unit:
            return 1.0
        import pint

        def to_pint_syntax(name: str) -> str:
            return re.sub(r"(?<=[a-z])([23])\b", r"**\1", "1" + name if name.startswith("/") else name)

        try:
            return float(_get_unit_registry().Quantity(1.0, to_pint_syntax(unit)).m_as(to_pint_syntax(self.unit)))
        except pint.DimensionalityError:
            raise InputError(f"{unit!r} is not a unit for {self.name}: use one like {self.unit}") from None
        except Exception:  # pint's parser raises many types
            raise InputError(f"unknown unit {unit!r}: for {self.name}, use one like {self.unit}") from None

    def format(self, value: float) -> str:
        return f"{value / self.scale:.12g} {self.unit}"


LENGTH = Dimension("a length", "mm")
ANGLE = Dimension("an angle", "deg", math.pi / 180)
ENERGY = Dimension("an energy", "keV", KEV)
TIME = Dimension("a time", "ns", 1e-9)
RATE = Dimension("a rate", "Hz")
ACTIVITY = Dimension("an activity", "Bq")
DENSITY = Dimension("a density", "g/cm3")
LIGHT_YIELD = Dimension("a light yield", "photons/MeV")
BIRKS = Dimension("Birks' constant", "mm/MeV")


def _convert_percentage(value: Any) -> Any:
    """Convert `96%` to 0.96."""
    if isinstance(value, str):
        text = value.strip().replace(",", ".")
        return round(float(text[:-1]) / 100, 12) if text.endswith("%") else text
    return value


Length = Annotated[float, BeforeValidator(LENGTH.parse), PlainSerializer(LENGTH.format)]
Energy = Annotated[float, BeforeValidator(ENERGY.parse), PlainSerializer(ENERGY.format)]
Time = Annotated[float, BeforeValidator(TIME.parse), PlainSerializer(TIME.format)]
Rate = Annotated[float, BeforeValidator(RATE.parse), PlainSerializer(RATE.format)]
Density = Annotated[float, BeforeValidator(DENSITY.parse), PlainSerializer(DENSITY.format)]
LightYield = Annotated[float, BeforeValidator(LIGHT_YIELD.parse), PlainSerializer(LIGHT_YIELD.format)]
BirksConstant = Annotated[float, BeforeValidator(BIRKS.parse), PlainSerializer(BIRKS.format)]
Fraction = Annotated[float, BeforeValidator(_convert_percentage)]


def parse_fraction(value: object, name: str) -> float:
    """Parse `10%` or 0.1 as a number from 0 to 1. `name` is the option's name, for the error message."""
    try:
        fraction = float(_convert_percentage(value))
    except TypeError, ValueError:
        fraction = math.nan
    if not 0 <= fraction <= 1:
        raise InputError(f"{name} must be from 0 to 1, or a percentage like 10%, not {value!r}")
    return fraction
