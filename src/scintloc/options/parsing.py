"""Parse and validate the values of options."""

import math
from collections.abc import Collection
from numbers import Real
from typing import TYPE_CHECKING, Any

from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    from scintloc.physics.units import Dimension


def parse_list(value: Any) -> list[Any]:
    """Convert comma-separated text, or any iterable, to a list."""
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else list(value)


def parse_choices(value: Any, choices: Collection[str], name: str) -> list[str]:
    """Return the distinct items of the list `value` in lower case. Each must be one of `choices`."""
    items = [str(item).lower() for item in parse_list(value)]
    if unknown := [item for item in items if item not in choices]:
        raise InputError(f"{name} takes {', '.join(choices)}, not {unknown[0]!r}")
    return list(dict.fromkeys(items))


def parse_positive(value: Any, dimension: Dimension, name: str, maximum: float = math.inf) -> Any:
    """Parse a quantity with a unit, in the interval (0, `maximum`]. None is returned unchanged."""
    if value is None:
        return None
    number = dimension.parse(value)
    if not 0 < number <= maximum:
        limit = f" and at most {dimension.format(maximum)}" if maximum < math.inf else ""
        raise InputError(f"{name} must be above 0{limit}, not {value}")
    return number


def parse_integer(value: Any, name: str, minimum: int, maximum: int, default: int | None = None) -> int:
    """Validate an integer, which may be a float such as 1e4. None selects `default`."""
    value = default if value is None else value
    if not (isinstance(value, Real) and minimum <= float(value) <= maximum and float(value) % 1 == 0):
        raise InputError(f"{name} must be a whole number from {minimum:,} to {maximum:,}, not {value}")
    return int(float(value))
