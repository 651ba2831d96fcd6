"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.options.base import Options, argument, option

if TYPE_CHECKING:
    from scintloc.detector.loading import DetectorLike

DETECTOR_HELP = "A preset's name, such as yso-array, or a YAML file."


class DetectorArgument(Options):
    detector: DetectorLike = argument(DETECTOR_HELP, "DETECTOR", kw_only=False)


class TableOutputOption(Options):
    out: str | Path | None = option("The table to write: .csv or .parquet.", "FILE")


class KeepOption(Options):
    keep: bool = option(
        "Return the whole table. With False, only the first 1,000 rows are held in memory.", default=True, cli="absent"
    )


class ReportOption(Options):
    report: str | Path | None = option("Also write a report with figures.", "FILE.html")


class WorkersOption(Options):
    workers: int | None = option("The number of cores to use. Default: all.")


class SeedOption(Options):
    seed: int | None = option("The same seed gives the same result. Default: a random seed, recorded in the output.")


class SpectrumOptions(Options):
    line: Any = option(
        "The source's line (11.6keV), lines with yields per decay (13.6keV:0.04,17.2keV:0.05), or a table with the "
        "columns energy_kev and yield. Default: the detector's default_line.",
        "ENERGY",
    )
    nuclide: str | None = option("The source's nuclide, such as Pu-238.", "NAME")


class PhotonPriorOptions(Options):
    distance: Any = option(
        "A prior on the source's distance, like 100mm:1m. In a survey it is measured from the nearest pose. "
        "Default: from just off the face to 5m, or to three times a survey's size.",
        "NEAR:FAR",
    )
    max_polar: str | None = option(
        "A prior on the largest angle off the axis. Default: 90deg. A survey searches all directions.", "ANGLE"
    )


class ReadoutOptions(Options):
    mask: Any = option("Channels to exclude, like 3,17,40-45. For single crystals, their labels.", "LIST")
    dead_time: str | None = option(
        "The dead time of the whole readout per hit, like 2us, if live_time_s is not already corrected for it.", "TIME"
    )
    channel_dead_time: str | None = option("The dead time per hit, where a hit blocks only its own channel.", "TIME")


class ParticleOptions(Options):
    particle: str | None = option("For plates: the particle, such as mu-, proton or O-16.", "NAME")
    energy: str | None = option("For plates: the kinetic energy, in total (4GeV) or per nucleon (1GeV/u).", "ENERGY")
    max_zenith: str | None = option("For plates: the largest angle between a track and −z, like 60deg.", "ANGLE")
    region: str | None = option("For plates: the side of a centred square that contains every hit, like 50mm.", "SIDE")
