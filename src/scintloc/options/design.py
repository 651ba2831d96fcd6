"""The options of `design`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scintloc.options.base import Options, option
from scintloc.options.common import DetectorArgument
from scintloc.options.limit import BeamOptions, FieldOfViewOptions, TrialOptions


class DepthOption(Options):
    depth: str | None = option(
        "The clearance in front of an array (default: 1.7 pitches), or a stack's depth (default: twice its own).",
        "LENGTH",
    )


class WidthOption(Options):
    width: str | None = option("The side of the square that a mask, fins or a plate must fit in.", "LENGTH")


class ArrayDesignOptions(FieldOfViewOptions):
    style: str | None = option("For arrays: the type of absorber. Default: mask.", "mask|fins")
    feature: str | None = option("For arrays: the narrowest bar or hole. Default: about 1/13 of the pitch.", "LENGTH")
    materials: Any = option("For arrays: the allowed materials, like steel,brass. Default: tungsten.", "NAMES")
    replace_absorbers: bool = option("For arrays: remove absorbers that overlap the design's volume.", default=False)
    counts: int | None = option("For arrays: the counts from an on-axis source, with no mask. Default: 4000.")
    cut: str | Path | None = option("For arrays: the parts to cut. Default: NAME.cut.svg and NAME.cut.dxf.", "FILE")


class SensorOptions(Options):
    sensors: int | None = option("For plates: the maximum number of sensors. Default: the current number.")
    sensor_size: str | None = option("For plates: like 6mm or 6mmx3mm. Default: the first sensor's size.", "SIZE")
    sensor_face: str | None = option("For plates: the sensors' face. Default: the first sensor's.", "sides|+z|-z")


class PlateDesignOptions(SensorOptions):
    finishes: str | Sequence[str] | None = option(
        "For plates: the finishes to try. Default: black,bare,mirror,diffuse.", "NAMES"
    )
    keep: str | Sequence[str] | None = option("For plates: what must not change, of sensors,finishes,outline.", "NAMES")
    target: str | None = option("For plates: use the fewest sensors that reach this RMS error.", "LENGTH")


class DesignOptions(
    TrialOptions, BeamOptions, PlateDesignOptions, ArrayDesignOptions, WidthOption, DepthOption, DetectorArgument
):
    out: str | Path | None = option(
        "The description to write. A report, a drawing and cutting files go beside it.", "NAME.yaml", cli="required"
    )
    report: str | Path | None = option("The report. Default: NAME.report.html.", "FILE.html")
    plot: str | Path | None = option("The drawing. Default: NAME.drawing.png.", "FILE")
    quick: bool = option("Run a shorter search, with fewer finalists and trials.", default=False)
