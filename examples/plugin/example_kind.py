# examples/plugin/example_kind.py
from typing import Literal

from scintloc.detector.description import register_kind
from scintloc.detector.plate import Plate
from scintloc.report.summary import SummaryRows, describe_kind


@register_kind
class Tile(Plate):
    kind: Literal["tile"] = "tile"
    serial_number: int = 0


@describe_kind.register
def describe_tile(detector: Tile) -> SummaryRows:
    yield from describe_kind.dispatch(Plate)(detector)
    yield "Serial number", str(detector.serial_number)
