"""Range checks of a method's settings."""

import math
from collections.abc import Mapping
from typing import Any

from scintloc.runtime.errors import InputError

POSITIVE = (1, math.inf)
LEARNING_RATE_RANGE = (1e-12, 1)


def check_settings(settings: Mapping[str, Any], **limits: tuple[float, float]) -> None:
    """Raise an `InputError` if a setting is outside its inclusive limits."""
    for name, (low, high) in limits.items():
        if not low <= settings[name] <= high:
            expected = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
            raise InputError(f"the setting {name} must be {expected}, not {settings[name]}")
