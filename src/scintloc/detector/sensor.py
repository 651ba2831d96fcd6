"""A plate's light sensors, and the electronics behind them."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scintloc.detector.outline import Sizes
from scintloc.physics.description_part import DescriptionPart, Probability
from scintloc.physics.units import TIME, Length, Rate, Time
from scintloc.runtime.errors import InputError


def _normalise_face_name(value: Any) -> str:
    return str(value).lower().replace("−", "-").replace(" ", "")


def _validate_sensor_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise InputError(f"{name!r} cannot name a sensor: use letters, digits and _, starting with a letter")
    if name.lower().startswith("true_") or name.lower() == "status" or name.lower().endswith(("_mm", "_mev", "_deg")):
        raise InputError(f"{name!r} cannot name a sensor: that name is reserved for a column of truth or of results")
    return name


FaceName = Annotated[str, BeforeValidator(_normalise_face_name)]


class Electronics(DescriptionPart):
    """The conversion of the photons that enter a sensor to a reading. The defaults count the photons.

    The reading is pedestal + gain × fired cells + noise. It is 0 when less than `threshold` above the pedestal.
    With `adc_max`, it is rounded to an integer from 0 to that.
    """

    efficiency: Annotated[Probability, Field(gt=0)] = 1.0
    cells: Annotated[int, Field(ge=1)] | None = None  # microcells, each of which fires at most once
    # The probability that an avalanche triggers at least one more.
    crosstalk: Annotated[Probability, Field(le=0.5)] = 0.0
    dark_rate: Annotated[Rate, Field(ge=0)] = 0.0
    gate: Annotated[Time, Field(gt=0)] = TIME.parse("100 ns")  # the time over which dark counts accumulate
    gain: Annotated[float, Field(gt=0)] = 1.0  # reading per fired cell
    pedestal: Annotated[float, Field(ge=0)] = 0.0
    noise: Annotated[float, Field(ge=0)] = 0.0  # standard deviation, in the reading's units
    threshold: Annotated[float, Field(ge=0)] = 0.0
    adc_max: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.adc_max is not None and self.pedestal + self.threshold >= self.adc_max:
            raise InputError(f"pedestal + threshold must be below adc_max, {self.adc_max}")
        return self


class Sensor(DescriptionPart):
    """A rectangle on one face. Without a size, it covers the face.

    On a side, `size` and `offset` run anticlockwise along it and then along z, from its middle. On a large face they
    are x and y.
    """

    name: Annotated[str, Field(max_length=64), AfterValidator(_validate_sensor_name)]
    face: FaceName
    size: Sizes | None = None
    offset: tuple[Length, Length] = (0.0, 0.0)
    electronics: Electronics | None = None  # where it differs from the plate's
