"""The options of `simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.options.base import Options, argument, option
from scintloc.options.common import (
    DETECTOR_HELP,
    KeepOption,
    ParticleOptions,
    SeedOption,
    SpectrumOptions,
    WorkersOption,
)

if TYPE_CHECKING:
    import pandas as pd

    from scintloc.detector.loading import DetectorLike
    from scintloc.io.tables import TableLike

_POSITIONS_HELP = "For an array: a table with the columns r_mm, theta_deg, phi_deg and emitted."


class OptionalDetectorArgument(Options):
    detector: DetectorLike | None = argument(DETECTOR_HELP, "DETECTOR", kw_only=False, default=None)


class PointSourceOptions(SpectrumOptions):
    positions: TableLike | None = option(_POSITIONS_HELP, "FILE")


class BeamOptions(ParticleOptions):
    beam: str | None = option("For plates: cone (the default), fixed:30deg,45deg, isotropic, cosmic or orbit.", "NAME")


class ArraySimulationOptions(PointSourceOptions):
    per_event: bool = option("For an array: write a row per hit, not per exposure.", default=False)
    cone: bool = option(
        "For an array in Geant4: emit only towards the detector. This omits air scatter: 4% at 1 m.", default=False
    )


class PlateSimulationOptions(BeamOptions):
    events: int | None = option("For plates: the number of particles.")
    tracks: TableLike | None = option("For plates: a table of tracks, which replaces the beam.", "FILE")


class SimulationOptions(SeedOption, PlateSimulationOptions, ArraySimulationOptions):
    """The options that determine the result. The provenance records them."""

    light: str | None = option(
        "For plates: sample light from a map (the fast engine's default), trace it (Geant4's default), or omit it. "
        "For an array in Geant4, off gives each deposit the pixel's mean light, with no leakage to its neighbours.",
        "map|trace|off",
    )
    engine: str | None = option("The simulation engine. Default: fast.", "fast|geant4")
    device: str | None = option(
        "cuda transports X-rays, or traces a plate's light, on an NVIDIA GPU. Default: cpu.", "cpu|cuda"
    )


class SimulateCommandOptions(KeepOption, WorkersOption, SimulationOptions, OptionalDetectorArgument):
    scheduler: Any = option("Run the shards on this Dask cluster.", "ADDRESS")
    repeat: str | Path | pd.DataFrame | None = option(
        "Repeat the run that wrote this file, with its detector, source, engine and seed.", "FILE"
    )
    out: str | Path | None = option("The table to write: .csv or .parquet.", "FILE", cli="required")


class SimulateOptions(SimulateCommandOptions):
    """In Python, `positions` is also the second positional parameter."""

    positions: TableLike | None = argument(_POSITIONS_HELP, "FILE", kw_only=False, default=None)
