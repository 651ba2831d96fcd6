"""Several plates, one behind another along z."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scintloc.detector.description import register_kind
from scintloc.detector.loading import load_kind
from scintloc.detector.plate import Plate, PlateDetector
from scintloc.detector.solids import CONTACT_TOLERANCE
from scintloc.physics.description_part import DescriptionPart, Size
from scintloc.physics.units import Length
from scintloc.runtime.errors import InputError

MAX_PLATES = 32


def _load_preset_plate(value: Any) -> Any:
    """Load a plate that is a preset's name, or that extends a preset with `base`."""
    if isinstance(value, str):
        value = {"base": value}
    if isinstance(value, dict) and "base" in value:
        return load_kind(value, Plate, "a stack's plate")
    return value


StackedPlate = Annotated[Plate, BeforeValidator(_load_preset_plate)]


class Layer(DescriptionPart):
    """A plate with its mid-plane at z. Without one of its own, it is the stack's `plate`."""

    z: Length
    plate: StackedPlate | None = None


@register_kind
class Stack(PlateDetector):
    """`count` plates at a `pitch`, centred on z = 0, or `layers` with their own z. Plate 0 is at the highest z."""

    measures_tracks = True

    kind: Literal["stack"] = "stack"
    plate: StackedPlate | None = None
    count: Annotated[int, Field(ge=2, le=MAX_PLATES)] | None = None
    pitch: Size | None = None
    layers: Annotated[tuple[Layer, ...], Field(min_length=2, max_length=MAX_PLATES)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if (self.count is not None, self.pitch is not None) != (not self.layers,) * 2:
            raise InputError("give either count and pitch, or layers")
        if self.plate is None and not (self.layers and all(layer.plate for layer in self.layers)):
            raise InputError("plate is required, unless every layer has its own")
        self.medium.require_transparent()
        for index, ((upper, high), (lower, low)) in enumerate(pairwise(zip(self.plates, self.plate_z, strict=True))):
            if high < low:
                raise InputError("list the layers from the highest z down: that is how plates are numbered")
            min_pitch = sum(plate.thickness / 2 + plate.coating_thickness for plate in (upper, lower))
            if high - low < min_pitch - CONTACT_TOLERANCE:
                raise InputError(
                    f"plates {index} and {index + 1} overlap: their mid-planes are {high - low:g} mm apart, "
                    f"but with their coatings they need {min_pitch:g} mm"
                )
        return self

    @property
    def plates(self) -> tuple[Plate, ...]:
        plates = [layer.plate or self.plate for layer in self.layers or ()] or [self.plate] * (self.count or 0)
        return tuple(plate.model_copy(update={"medium": self.medium}) for plate in plates if plate)

    @property
    def plate_z(self) -> tuple[float, ...]:
        if self.layers:
            return tuple(layer.z for layer in self.layers)
        assert self.count and self.pitch
        return tuple(((self.count - 1) / 2 - index) * self.pitch for index in range(self.count))
