"""The options of `show`."""

from pathlib import Path

from scintloc.options.base import option
from scintloc.options.common import DetectorArgument


class ShowOptions(DetectorArgument):
    yaml: bool = option("Give the whole description as YAML, to start your own from.", default=False)
    plot: str | Path | None = option("Also draw the detector to scale: .png, .svg or .pdf.", "FILE")
