"""Grouping hit lists into the rows of a detector's table. Each kind of detector registers its own rule."""

from collections.abc import Iterator, Mapping
from functools import singledispatch

import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.plate import PlateDetector
from scintloc.io.hits.event_building import build_events
from scintloc.io.hits.exposure_building import build_exposures
from scintloc.io.hits.run import HitRun
from scintloc.runtime.errors import InputError


@singledispatch
def build_rows(detector: Description, run: HitRun) -> Iterator[pd.DataFrame]:
    """Return the events or exposures of `run`, in batches."""
    raise InputError(f"{run.origin} is a list of hits, which a detector of kind {detector.kind} cannot read")


build_rows.register(PlateDetector, build_events)
build_rows.register(PixelArray, build_exposures)


def group_hit_lists(
    files: Mapping[str, Iterator[pd.DataFrame]], detector: Description, origin: str, *, is_growing: bool
) -> Iterator[pd.DataFrame]:
    """`files` has the rows of each file of one run, by its name."""
    run = HitRun(files, detector, origin, is_growing)
    yield from build_rows(detector, run)
    run.require_detector_hit()
