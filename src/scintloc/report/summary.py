"""The text summary of a detector. Each kind of detector registers its own rows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import singledispatch

from scintloc.detector.array import Layer, PixelArray
from scintloc.detector.description import Description
from scintloc.detector.outline import compute_bounding_box
from scintloc.detector.plate import Plate, PlateDetector
from scintloc.detector.sensor import Electronics
from scintloc.detector.solids import Finish
from scintloc.physics.materials import Material
from scintloc.physics.units import ENERGY, TIME

SummaryRows = Iterator[tuple[str, str]]
_MAX_LISTED_SENSORS = 12


def describe_detector(detector: Description) -> list[tuple[str, str]]:
    """Return the rows of the summary, as pairs of a heading and a text."""
    low, high = detector.geometry.bounds
    rows = [
        ("Detector", f"{detector.name} ({detector.kind}, fingerprint {detector.fingerprint})"),
        *describe_kind(detector),
        ("Medium", _format_material(detector.medium)),
        ("Overall size", _format_size(high - low)),
    ]
    return [(heading, "".join(char if char.isprintable() else " " for char in text)) for heading, text in rows]


@singledispatch
def describe_kind(detector: Description) -> SummaryRows:
    """Yield the rows that depend on the kind of `detector`. A kind adds its own with `describe_kind.register`."""
    yield "Channels", f"{detector.channel_count:,}"


@describe_kind.register
def _describe_array(array: PixelArray) -> SummaryRows:
    size = f"{array.size[0]:g} mm across and {array.thickness:g} mm thick"
    crystal = _format_size([*array.size, array.thickness]) if array.shape == "box" else f"cylinders, {size}"
    yield (
        "Pixels",
        f"{array.channel_count:,}: {array.rows} rows (along y) × {array.columns} columns (along x), facing -z",
    )
    yield "Crystals", crystal + (f", at a pitch of {_format_size(array.spacing)}" if array.channel_count > 1 else "")
    yield from _describe_scintillator(array.scintillator)
    yield "Wrapping", _format_layers(array.wrapping)
    yield "Window", _format_layers(array.window)
    coupling = array.coupling
    yield (
        "Coupling",
        f"{coupling.thickness:g} mm {coupling.material.name}, refractive index {coupling.material.refractive_index:g}",
    )
    readout = array.readout
    low, high = readout.accepted_range
    energy_range = f"from {ENERGY.format(low)}" + (f" to {ENERGY.format(high)}" if high < math.inf else " up")
    yield "Readout", f"counts hits {energy_range}" if low or high < math.inf else "counts every hit that gives light"
    if readout.resolution and readout.resolution_at:
        yield "Resolution", f"{_format_percentage(readout.resolution)} FWHM at {ENERGY.format(readout.resolution_at)}"
    absorber_counts = Counter(box.material.name for box in array.absorbers)
    yield "Absorbers", ", ".join(f"{count:,} of {name}" for name, count in absorber_counts.items()) or "none"
    yield "Default line", ENERGY.format(array.default_line) if array.default_line else "none"


@describe_kind.register
def _describe_plates(detector: PlateDetector) -> SummaryRows:
    plates = detector.plates
    if detector.measures_tracks:
        yield "Plates", f"{len(plates)}, with mid-planes at z = {', '.join(f'{z:z.6g}' for z in detector.plate_z)} mm"
        names = detector.channel_names
        yield "Channels", f"{len(names)}: {names[0]} to {names[-1]}"
    distinct_plates = list(dict.fromkeys(plates))
    for plate in distinct_plates:
        if len(distinct_plates) > 1:
            yield "For plates", ", ".join(str(index) for index, other in enumerate(plates) if other == plate)
        yield from _describe_plate(plate)


def _describe_plate(plate: Plate) -> SummaryRows:
    x_low, x_high, y_low, y_high = compute_bounding_box(plate.outline)
    yield "Plate", f"{_format_size([x_high - x_low, y_high - y_low, plate.thickness])}, with {len(plate.outline)} sides"
    yield from _describe_scintillator(plate.scintillator)
    covered = {face for face, patch in plate.sensor_patches if patch == plate.get_face_polygon(face)}
    faces: dict[Finish, list[str]] = {}
    for face, (name, finish) in enumerate(zip(plate.face_names, plate.face_finishes, strict=True)):
        if face not in covered:
            faces.setdefault(finish, []).append(name)
    for index, (finish, names) in enumerate(faces.items()):
        yield "" if index else "Faces", f"{', '.join(names)}: {finish.format_summary()}"
    for index, sensor in enumerate(plate.sensors[:_MAX_LISTED_SENSORS]):
        coverage = f"{_format_size(sensor.size)} on face" if sensor.size else "all of face"
        offset = f", offset by {sensor.offset[0]:g} and {sensor.offset[1]:g} mm" if any(sensor.offset) else ""
        override = f"; {_format_electronics(sensor.electronics)}" if sensor.electronics else ""
        yield "" if index else "Sensors", f"{sensor.name}: {coverage} {sensor.face}{offset}{override}"
    if len(plate.sensors) > _MAX_LISTED_SENSORS:
        yield "", f"and {len(plate.sensors) - _MAX_LISTED_SENSORS} more"
    yield "Electronics", _format_electronics(plate.electronics)


def _format_electronics(electronics: Electronics) -> str:
    parts = [
        f"efficiency {_format_percentage(electronics.efficiency)}",
        electronics.cells and f"{electronics.cells:,} cells",
        electronics.crosstalk and f"crosstalk {_format_percentage(electronics.crosstalk)}",
        electronics.dark_rate
        and f"dark rate {electronics.dark_rate / 1e3:g} kHz in a {TIME.format(electronics.gate)} gate",
        electronics.gain != 1 and f"gain {electronics.gain:g}",
        electronics.pedestal and f"pedestal {electronics.pedestal:g}",
        electronics.noise and f"noise {electronics.noise:g}",
        electronics.threshold and f"threshold {electronics.threshold:g}",
        electronics.adc_max and f"saturates at {electronics.adc_max}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _describe_scintillator(crystal: Material) -> SummaryRows:
    yield "Scintillator", _format_material(crystal)
    light = [f"{crystal.light_yield:,.6g} photons/MeV", f"refractive index {crystal.refractive_index:g}"]
    light.append(
        f"absorption length {crystal.absorption_length:g} mm" if crystal.absorption_length else "no absorption"
    )
    if crystal.decay_time:
        light.append(f"decay time {TIME.format(crystal.decay_time)}")
    yield "Light", ", ".join(light)
    quenching = f"Birks' law, with kB = {crystal.birks:g} mm/MeV"
    yield "Quenching", quenching if crystal.birks else "none: light is in proportion to the deposit (birks is 0)"


def _format_layers(layers: Iterable[Layer]) -> str:
    parts = [f"{layer.thickness:g} mm {layer.material.name} ({layer.finish.format_summary()})" for layer in layers]
    return ", then ".join(parts) or "none"


def _format_material(material: Material) -> str:
    formula = f" ({material.formula})" if material.formula != material.name and " " not in material.formula else ""
    return f"{material.name}{formula}, {material.density:g} g/cm3"


def _format_size(lengths: Iterable[float]) -> str:
    return f"{' × '.join(f'{length:.5g}' for length in lengths)} mm"


def _format_percentage(fraction: float) -> str:
    return f"{100 * fraction:g}%"
