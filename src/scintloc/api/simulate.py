"""`simulate`: exposures of an array, or particles through plates."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from scintloc.detector.loading import load_detector
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance, read_provenance
from scintloc.io.tables import get_source_name, write_batches
from scintloc.options.base import accept_options
from scintloc.options.simulate import SimulateOptions, SimulationOptions
from scintloc.runtime.errors import InputError
from scintloc.simulation.checkpoint import Checkpoint
from scintloc.simulation.dispatch import create_engine
from scintloc.simulation.manifest import create_manifest
from scintloc.simulation.runner import run_shards


@accept_options(SimulateOptions)
def simulate(options: SimulateOptions) -> pd.DataFrame:
    """Simulate X-ray exposures of an array, or particles through a plate or stack.

    With `out`, an interrupted run resumes when it is called again with the same arguments.

    Returns
    -------
    pandas.DataFrame
        A row per exposure of an array (or per hit, with `per_event`), or per particle through plates.
        `attrs["provenance"]` has the description, the settings, the seed and the manifest of shards.
    """
    settings = options.get_non_defaults(SimulationOptions)
    check_outputs(options.detector, options.repeat, *settings.values(), table=options.out)
    detector = options.detector
    simulation: SimulationOptions = options
    if options.repeat is not None:
        if settings or detector is not None:
            raise InputError("repeat takes the detector, the source, the engine and the seed from its file: give none")
        detector, simulation = _read_recorded_run(options.repeat)
    if detector is None:
        raise InputError("give a detector: a preset's name, such as yso-array, or a YAML file")

    description = load_detector(detector)
    engine, checkpoint = create_engine(description, simulation), None
    if options.out is not None:
        checkpoint = Checkpoint(Path(options.out), engine, simulation.seed)
        engine = checkpoint.resume(engine)

    record = build_provenance(
        "simulate", description, seed=engine.job.seed, engine=engine.name, settings=engine.settings
    )
    record["versions"] |= engine.get_versions()
    record["manifest"] = create_manifest()
    batches = run_shards(engine, record["manifest"], options.workers, options.scheduler, checkpoint)
    table = write_batches(batches, options.out, record, options.keep)
    if checkpoint:
        checkpoint.remove()
    signal = table.filter(regex=r"^(hits_\d+|true_deposit_mev)$")
    if signal.size and not signal.any(axis=None):
        advice = f"check the energy's unit, and {description.name}'s readout and what covers it"
        warnings.warn(f"nothing was detected in the first {len(table):,} rows: {advice}", stacklevel=3)
    return table


def _read_recorded_run(source: str | Path | pd.DataFrame) -> tuple[dict[str, Any], SimulationOptions]:
    """The description and the options in the provenance of `source`."""
    match record := read_provenance(source) or {}:
        case {"command": "simulate", "detector": dict(detector), "engine": str(engine), "seed": int(seed)}:
            try:
                return detector, SimulationOptions(**record["settings"], engine=engine, seed=seed)
            except KeyError, TypeError:
                raise InputError(f"the settings in the provenance of {get_source_name(source)} are invalid") from None
    raise InputError(f"{get_source_name(source)} has no record of a simulation. A CSV's is the .json file beside it")
