"""The constraints on a plate's design."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from scintloc.detector.outline import Polygon
from scintloc.detector.plate import LARGE_FACES, Plate
from scintloc.detector.solids import Finish, Point
from scintloc.options.design import DesignOptions, SensorOptions
from scintloc.options.parsing import parse_choices, parse_integer, parse_positive
from scintloc.particles.design.layouts import FINISHES, SIDES
from scintloc.physics.units import LENGTH
from scintloc.runtime.errors import InputError

MAX_SENSORS = 32
MAX_LENGTH = 1e5  # mm


@dataclass(frozen=True)
class PlateConstraints:
    """If `sensor_count` is None, the sensors do not change. `width` bounds the outline in x and y."""

    sensor_count: int | None
    sensor_face: str
    sensor_size: Point
    finishes: tuple[Finish, ...]
    vary_outline: bool
    width: float

    @classmethod
    def from_options(cls, plate: Plate, options: DesignOptions) -> Self:
        """The defaults are the number of sensors of `plate`, and its first sensor's face and size."""
        keep = parse_choices(options.keep or [], ("sensors", "finishes", "outline"), "keep")
        sensor_options = options.get_non_defaults(SensorOptions)
        if ("sensors" in keep and sensor_options) or ("finishes" in keep and options.finishes is not None):
            raise InputError("an item of --keep takes no options of its own: omit either the item or the option")
        face_index, patch = plate.sensor_patches[0]
        face = options.sensor_face or (LARGE_FACES[face_index] if face_index < len(LARGE_FACES) else SIDES)
        (face,) = parse_choices([face.strip().replace("−", "-")], (SIDES, *LARGE_FACES), "sensor_face")
        size = np.ptp(patch, axis=0).round(4).tolist()
        if options.sensor_size is not None:
            parts = re.split("[x×]", str(options.sensor_size), maxsplit=1)
            size = [parse_positive(part, LENGTH, "sensor_size") for part in parts]
        names = [] if "finishes" in keep else parse_choices(options.finishes or FINISHES, FINISHES, "finishes")
        count = None
        if "sensors" not in keep and (sensor_options or len(plate.sensors) <= MAX_SENSORS):
            count = parse_integer(options.sensors, "sensors", 2, MAX_SENSORS, len(plate.sensors))
            if face == SIDES and size[-1] > plate.thickness + 1e-3:
                raise InputError(f"a sensor of {size[-1]:g} mm does not fit on a side only {plate.thickness:g} mm high")
        elif not names:
            raise InputError("with the sensors and the finishes kept, there is nothing left to design")
        width = parse_positive(options.width, LENGTH, "width", MAX_LENGTH) or math.inf
        finishes = tuple(FINISHES[name] for name in names)
        return cls(count, face, (size[0], size[-1]), finishes, "outline" not in keep and count is not None, width)

    def allows_outline(self, outline: Polygon) -> bool:
        return np.ptp(outline, axis=0).max() <= self.width + 1e-3

    def allows_plate(self, plate: Plate) -> bool:
        return len(plate.sensors) <= (self.sensor_count or math.inf) and self.allows_outline(plate.outline)

    def describe_sensors(self) -> str:
        face = "the sides" if self.sensor_face == SIDES else f"face {self.sensor_face}"
        return f"{self.sensor_count} sensors of {self.sensor_size[0]:g} × {self.sensor_size[1]:g} mm on {face}"

    def format_summary(self) -> str:
        sensors = f"at most {self.describe_sensors()}" if self.sensor_count else "the same sensors"
        outline = "the same outline"
        if self.vary_outline:
            outline = "an outline of the same area" + f" within {self.width:g} mm" * (self.width < math.inf)
        finishes = ", ".join(finish.kind for finish in self.finishes)
        return f"With {sensors}, {outline}, and the same finishes{f' or any of {finishes}' if finishes else ''}."
