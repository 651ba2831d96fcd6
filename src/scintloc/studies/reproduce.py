"""`reproduce`: run a paper's study from the start, and report its results with the paper's values."""

from importlib import import_module
from pathlib import Path

import pandas as pd

from scintloc.detector.loading import load_detector, load_kind
from scintloc.options.base import accept_options
from scintloc.options.reproduce import ReproduceOptions
from scintloc.report.page import Section, write_page
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import get_worker_count
from scintloc.studies.comparison import TABLE_LEGEND
from scintloc.studies.study import REPORT_FILE, Study

PRESETS = {"array": "yso-array", "plate": "sspd"}
MAX_REPLICAS = 1000
QUICK_REPLICAS = 2


@accept_options(ReproduceOptions)
def reproduce(options: ReproduceOptions) -> dict[str, pd.DataFrame]:
    """Run a paper's study, and write report.html and the tables as CSV in the directory `out`.

    An interrupted run resumes after its completed steps.

    Returns
    -------
    dict of pandas.DataFrame
        The tables, by name.
    """
    name, engine = options.study.strip().lower(), (options.engine or "fast").lower()
    if name not in PRESETS:
        raise InputError(f"unknown study {options.study!r}: use {' or '.join(PRESETS)}")
    if engine not in ("fast", "geant4"):
        raise InputError(f"unknown engine {engine!r}: use fast or geant4")
    if options.replicas is not None and not 1 <= options.replicas <= MAX_REPLICAS:
        raise InputError(f"replicas must be from 1 to {MAX_REPLICAS}, not {options.replicas}")
    if options.all_trees and name != "plate":
        raise InputError("--all-trees applies only to the plate study")
    get_worker_count(options.workers)
    preset = load_detector(PRESETS[name])
    detector = load_kind(preset if options.detector is None else options.detector, type(preset), f"the {name} study")
    protocol = import_module(f"scintloc.studies.{name}")
    study = Study(
        name,
        Path(options.out),
        detector,
        uses_paper_detector=detector.fingerprint == preset.fingerprint,
        quick=options.quick,
        engine=engine,
        replicas=options.replicas or (QUICK_REPLICAS if options.quick else protocol.REPLICAS),
        seed=options.seed,
        workers=options.workers,
        all_trees=options.all_trees,
    )
    study.prepare_directory()
    notes = [f"Engine: {engine}. Independent simulations: {study.replicas}. Seed: {study.seed}.", TABLE_LEGEND]
    if study.quick:
        notes.append("This is a quick run, with less data and training than the paper's: it tests the protocol only.")
    if not study.uses_paper_detector:
        notes.append("This is not the paper's detector, so the paper's values are a reference and not a target.")
    sections = [Section("This run", notes), *protocol.run_study(study)]
    write_page(study.directory / REPORT_FILE, f"The {name} paper's study, on {detector.name}", sections)
    return study.tables
