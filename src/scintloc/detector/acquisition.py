"""How a detector is wired to its digitisers, and how their hits become events or exposures."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scintloc.physics.description_part import DescriptionPart
from scintloc.physics.units import Energy, Length, Time
from scintloc.runtime.errors import InputError

MAX_ADDRESS = 65_535  # of a board or a channel
_RANGE = re.compile(r"\s*(\d{1,5})\s*(?:(?:-|–|\.\.)\s*(\d{1,5})\s*)?")


def _wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _parse_numbers(value: Any) -> list[int]:
    """Parse `3`, `0-15`, `15-0`, or a list of those."""
    numbers: list[int] = []
    for part in (part for item in _wrap_in_list(value) for part in str(item).split(",")):
        if not (match := _RANGE.fullmatch(part)):
            raise InputError(f"{part[:40]!r} is neither an integer nor a range like 0-15")
        first, last = int(match[1]), int(match[2] or match[1])
        numbers += range(first, last + 1) if first <= last else range(first, last - 1, -1)
        if max(first, last) > MAX_ADDRESS or len(numbers) > MAX_ADDRESS:
            raise InputError(f"the numbers exceed the limit of {MAX_ADDRESS:,}")
    return numbers


Numbers = Annotated[tuple[int, ...], BeforeValidator(_parse_numbers), Field(min_length=1)]


class Wiring(DescriptionPart):
    """Channels of one board, and in the same order the sensors or pixels on them.

    With `x` or `y` instead, they are tagging counters: the first is at that position, and the spacing is `step`.
    """

    board: Annotated[int, Field(ge=0, le=MAX_ADDRESS)] = 0
    channel: Numbers
    sensor: Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list)] | None = None
    pixel: Numbers | None = None
    x: Length | None = None
    y: Length | None = None
    step: Length | None = None
    pedestal: float = 0.0  # a pixel's energy is (amplitude − pedestal) × energy_per_count
    energy_per_count: Annotated[Energy, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        is_tag = self.x is not None or self.y is not None
        if (self.sensor is not None) + (self.pixel is not None) + is_tag != 1:
            raise InputError("give one of sensor, pixel, or a tagging counter's x or y")
        targets = self.sensor or self.pixel or ()
        if not is_tag and len(targets) != len(self.channel):
            kind = "pixels" if self.pixel else "sensors"
            raise InputError(f"there are {len(self.channel)} channels for {len(targets)} {kind}")
        if is_tag and len(self.channel) > 1 and (self.step is None or None not in (self.x, self.y)):
            raise InputError("several tagging counters need a step, and either x or y")
        if not is_tag and self.step is not None:
            raise InputError("step is the spacing of tagging counters, so it requires x or y")
        if self.pixel is None and (self.pedestal or self.energy_per_count):
            raise InputError("pedestal and energy_per_count are for pixels: a sensor's are in its electronics")
        return self


class Acquisition(DescriptionPart):
    """Settings for reading hit lists. They affect no response, model or calibration."""

    channels: tuple[Wiring, ...] = ()
    amplitude: Literal["low_gain", "high_gain", "energy", "energy_short"] | None = None
    window: Annotated[Time, Field(ge=0, le=1)] | None = None  # an event's length, instead of the trigger's number
    time_slice: Annotated[Time, Field(ge=1e-6, le=1e9)] | None = None  # an exposure's length. Default: the whole run
    amplitude_window: tuple[float, float] | None = None  # the raw amplitudes that count as hits
    tag_threshold: float = 0.0  # the amplitude from which a tagging counter has fired

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.amplitude_window and self.amplitude_window[0] > self.amplitude_window[1]:
            raise InputError("amplitude_window must be [lowest, highest]")
        counts = Counter((wiring.board, channel) for wiring in self.channels for channel in wiring.channel)
        for (board, channel), count in counts.items():
            if count > 1:
                raise InputError(f"board {board}, channel {channel} is listed twice")
        return self
