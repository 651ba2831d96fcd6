"""The options of `export`."""

from dataclasses import MISSING
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.options.base import Options, argument, option

if TYPE_CHECKING:
    from scintloc.estimators.registry import ModelLike


class ExportOptions(Options):
    model: ModelLike = argument("A model from `scintloc train`.", "MODEL", kw_only=False)
    out: str | Path = option(
        "For ONNX, the file. For C, NAME.c or a directory: NAME.h and NAME_test.c are written too.",
        "PATH",
        default=MISSING,
        cli="required",
    )
    format: str | None = option("The output format. Default: from the extension of --out.", "onnx|c")
    calibration: Any = option(
        "A calibration from `scintloc calibrate` to embed, so that the inputs are raw values.", "FILE"
    )
