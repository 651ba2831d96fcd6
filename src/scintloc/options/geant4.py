"""The options of `geant4`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import Options, argument, option

if TYPE_CHECKING:
    from scintloc.detector.loading import DetectorLike


class Geant4Options(Options):
    detector: DetectorLike | None = argument(
        "The detector to export with --gdml.", "DETECTOR", kw_only=False, default=None
    )
    fetch: bool = option(
        "Download missing data sets (0.8 GB) from conda-forge, with micromamba, mamba or conda.", default=False
    )
    gdml: str | Path | None = option(
        "Write the volumes, materials and optical surfaces that Geant4 builds.", "FILE.gdml"
    )
