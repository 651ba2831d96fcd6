"""A scintillator plate: a convex prism along z, with sensors and a finish on its faces."""

from abc import abstractmethod
from itertools import accumulate, combinations, pairwise, starmap
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from scintloc.detector.description import Description, register_kind
from scintloc.detector.outline import (
    Polygon,
    Shape,
    Side,
    compute_bounding_box,
    intersect_polygons,
    list_sides,
    make_centred_rectangle,
    subtract_polygons,
)
from scintloc.detector.sensor import Electronics, FaceName, Sensor
from scintloc.detector.solids import BARE, Finish, Solid
from scintloc.physics.description_part import Size
from scintloc.physics.materials import Material, get_material
from scintloc.runtime.errors import InputError

MAX_SENSORS = 256
# Faces are numbered as in Solid.planes: −z, +z, then the sides.
LARGE_FACES = ("-z", "+z")
_FACE_GROUPS = ("all", "large", "sides")
_MAX_OVERHANG = 1e-3  # mm: a sensor may overhang its face by a rounding error, and is clipped

# A mapping in the file, stored as pairs so that it is hashable.
Finishes = Annotated[
    tuple[tuple[FaceName, Finish], ...],
    BeforeValidator(
        lambda value: sorted(value.items(), key=lambda pair: pair[0]) if isinstance(value, dict) else value
    ),
    PlainSerializer(dict, return_type=dict[str, Finish]),
]


class PlateDetector(Description):
    """The base class of plates and stacks. Most code treats a plate as a stack of one."""

    records_events = True
    measures_tracks: ClassVar[bool] = False
    """True if an event has a hit in each of several plates, and therefore a direction."""

    @property
    @abstractmethod
    def plates(self) -> tuple[Plate, ...]:
        """From +z down. Each is in its own frame, with its mid-plane at z = 0."""

    @property
    @abstractmethod
    def plate_z(self) -> tuple[float, ...]:
        """Each plate's mid-plane."""

    @property
    def plate_prefixes(self) -> tuple[str, ...]:
        """The prefix of each plate's columns: `plate0_`, `plate1_`, ... in a stack, and "" for a single plate."""
        return tuple(f"plate{index}_" for index in range(len(self.plate_z))) if self.measures_tracks else ("",)

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The data columns: the first plate's sensors, then the next plate's."""
        plates = zip(self.plate_prefixes, self.plates, strict=True)
        return tuple(prefix + sensor.name for prefix, plate in plates for sensor in plate.sensors)

    @property
    def channel_count(self) -> int:
        return sum(len(plate.sensors) for plate in self.plates)

    @property
    def channel_slices(self) -> tuple[slice, ...]:
        """Each plate's channels."""
        return tuple(starmap(slice, pairwise(accumulate((len(plate.sensors) for plate in self.plates), initial=0))))

    @property
    def channel_electronics(self) -> tuple[Electronics, ...]:
        return tuple(sensor.electronics or plate.electronics for plate in self.plates for sensor in plate.sensors)

    def build_solids(self) -> list[Solid]:
        layers = zip(self.plates, self.plate_z, self.channel_slices, self.plate_prefixes, strict=True)
        return [
            solid
            for index, (plate, z, channels, prefix) in enumerate(layers)
            for solid in plate.build_plate_solids(z, index, channels.start, prefix)
        ]


@register_kind
class Plate(PlateDetector):
    """One plate, with its mid-plane at z = 0."""

    kind: Literal["plate"] = "plate"
    shape: Shape
    thickness: Size
    scintillator: Material
    finish: Finishes = ()
    sensors: Annotated[tuple[Sensor, ...], Field(min_length=1, max_length=MAX_SENSORS)]
    electronics: Electronics = Electronics()
    sensor_window: Material = Field(default_factory=lambda: get_material("PMMA"))
    coating: Material | None = None  # the material of the finishes. Default: the medium
    coating_thickness: Size = 0.05  # also the thickness of the sensors' windows

    @model_validator(mode="before")
    @classmethod
    def _merge_electronics(cls, value: Any) -> Any:
        """Complete each sensor's electronics, which list only the fields that differ from the plate's."""
        if not isinstance(value, dict) or not isinstance(value.get("sensors"), list | tuple):
            return value
        defaults = value.get("electronics")

        def apply_defaults(sensor: Any) -> Any:
            if isinstance(defaults, dict) and isinstance(sensor, dict) and isinstance(sensor.get("electronics"), dict):
                return {**sensor, "electronics": {**defaults, **sensor["electronics"]}}
            return sensor

        return {**value, "sensors": [apply_defaults(sensor) for sensor in value["sensors"]]}

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        self.scintillator.require_scintillating()
        self.medium.require_transparent()
        self.sensor_window.require_transparent()
        faces = [name if name in _FACE_GROUPS else self.get_face_index(name) for name, _ in self.finish]
        if len(set(faces)) < len(faces):
            raise InputError("finish names one face twice")
        names = [sensor.name.lower() for sensor in self.sensors]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two sensors are named {duplicates[0]!r}: each needs its own column in the data")
        for (a, (face_a, patch_a)), (b, (face_b, patch_b)) in combinations(
            zip(self.sensors, self.sensor_patches, strict=True), 2
        ):
            if face_a == face_b and intersect_polygons(patch_a, patch_b):
                raise InputError(f"sensors {a.name} and {b.name} overlap on face {a.face}")
        return self

    @property
    def plates(self) -> tuple[Plate, ...]:
        return (self,)

    @property
    def plate_z(self) -> tuple[float, ...]:
        return (0.0,)

    @property
    def outline(self) -> Polygon:
        return self.shape.outline

    @property
    def sides(self) -> list[Side]:
        return list_sides(self.outline)

    @property
    def face_names(self) -> list[str]:
        """A name per face: its outward direction if that is an axis or a diagonal, and otherwise its number."""
        return [*LARGE_FACES, *(side.direction_name or f"side{index}" for index, side in enumerate(self.sides))]

    def get_face_index(self, name: str) -> int:
        for names in ([*LARGE_FACES, *(f"side{index}" for index in range(len(self.outline)))], self.face_names):
            if name in names:
                return names.index(name)
        raise InputError(f"this plate has no face {name!r}: its faces are {', '.join(self.face_names)}")

    @property
    def face_finishes(self) -> list[Finish]:
        """A finish per face. A face's own entry overrides `large` or `sides`, which override `all`."""
        by_name = dict(self.finish)
        default = by_name.get("all", BARE)
        groups = ["large"] * len(LARGE_FACES) + ["sides"] * len(self.outline)
        finishes = [by_name.get(group, default) for group in groups]
        for name, finish in self.finish:
            if name not in _FACE_GROUPS:
                finishes[self.get_face_index(name)] = finish
        return finishes

    def get_face_polygon(self, face: int) -> Polygon:
        """Return a face in its own coordinates: x and y, or on a side the anticlockwise distance and z."""
        if face < len(LARGE_FACES):
            return self.outline
        return make_centred_rectangle((self.sides[face - len(LARGE_FACES)].length, self.thickness))

    @property
    def sensor_patches(self) -> list[tuple[int, Polygon]]:
        """Each sensor's face, and its polygon in that face's coordinates."""
        patches = []
        for sensor in self.sensors:
            face = self.get_face_index(sensor.face)
            face_polygon = self.get_face_polygon(face)
            if sensor.size is None and any(sensor.offset):
                raise InputError(f"sensor {sensor.name} has an offset, so it needs a size")
            patch = make_centred_rectangle(sensor.size, sensor.offset) if sensor.size else face_polygon
            overhang = max(
                side.compute_signed_distance(corner) for side in list_sides(face_polygon) for corner in patch
            )
            clipped = intersect_polygons(patch, face_polygon)
            if overhang > _MAX_OVERHANG or not clipped:
                raise InputError(
                    f"sensor {sensor.name} reaches {overhang:.3g} mm beyond the edge of face {sensor.face}"
                )
            patches.append((face, clipped))
        return patches

    def build_plate_solids(self, z: float, index: int, first_channel: int, prefix: str) -> list[Solid]:
        """Return the crystal, sensors and coatings of plate `index`, with its mid-plane at `z`."""
        top, depth, sides = self.thickness / 2, self.coating_thickness, self.sides

        def extrude_patch(face: int, patch: Polygon) -> tuple[Polygon, float, float]:
            """Return the outline, lowest z and highest z of a layer that covers `patch`."""
            if face < len(LARGE_FACES):
                outline, (low, high) = patch, ((-top - depth, -top), (top, top + depth))[face]
            else:
                start, end, low, high = compute_bounding_box(patch)
                side = sides[face - len(LARGE_FACES)]
                outline = (
                    side.compute_point(start),
                    side.compute_point(start, depth),
                    side.compute_point(end, depth),
                    side.compute_point(end),
                )
            return outline, z + low, z + high

        solids = [Solid(f"{prefix}crystal", "crystal", self.outline, z - top, z + top, self.scintillator, BARE, index)]
        patches = self.sensor_patches
        for channel, (sensor, patch) in enumerate(zip(self.sensors, patches, strict=True), first_channel):
            prism = extrude_patch(*patch)
            solids.append(Solid(prefix + sensor.name, "sensor", *prism, self.sensor_window, BARE, channel))
        for face, (name, finish) in enumerate(zip(self.face_names, self.face_finishes, strict=True)):
            if finish.kind != "bare":
                holes = [patch for sensor_face, patch in patches if sensor_face == face]
                for piece in subtract_polygons(self.get_face_polygon(face), holes):
                    prism = extrude_patch(face, piece)
                    solids.append(
                        Solid(f"{prefix}{name} coating", "coating", *prism, self.coating or self.medium, finish)
                    )
        return solids
