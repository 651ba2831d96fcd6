"""Tables of events in a plate or a stack: a column per sensor, matched by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.io.columns import (
    DEFAULT_ORIGIN,
    format_names,
    normalise_name,
    read_numeric_columns,
    read_optional_column,
    select_columns,
)
from scintloc.io.tables import TableLike, get_source_name, read_batches
from scintloc.runtime.errors import InputError

_STACK_COLUMN = re.compile(r"plate_?\d+_(.*)")


@dataclass(frozen=True, eq=False)
class Events:
    """A batch of validated events.

    Attributes
    ----------
    readings : numpy.ndarray
        (events, channels), in the detector's channel order. An empty cell is NaN.
    other_columns : pandas.DataFrame
        The table's remaining columns.
    """

    readings: np.ndarray
    other_columns: pd.DataFrame

    @classmethod
    def from_readings(cls, readings: np.ndarray) -> Events:
        """Return a batch with these `readings` and no other column."""
        return cls(np.ascontiguousarray(readings, float), pd.DataFrame(index=pd.RangeIndex(len(readings))))

    def __len__(self) -> int:
        return len(self.readings)


def read_events(source: TableLike, detector: PlateDetector, max_rows: int | None = None) -> Iterator[Events]:
    """Yield batches of at most `max_rows` events. A reading may be negative only if the electronics have noise."""
    origin, names = get_source_name(source), detector.channel_names
    has_noise = any(electronics.noise > 0 for electronics in detector.channel_electronics)
    other_names = None
    for batch in read_batches(source, max_rows, detector=detector):
        if other_names is None:
            columns = batch.columns.tolist()
            other_names = [name for name in columns if name not in names]
            _check_sensor_columns(columns, other_names, detector, origin)
        readings = read_numeric_columns(batch, names, origin, allow_empty=True, allow_negative=has_noise)
        yield Events(readings, select_columns(batch, other_names, origin))


def _check_sensor_columns(columns: list[str], other_names: list[str], detector: PlateDetector, origin: str) -> None:
    candidates = {normalise_name(name): name for name in other_names if not name.startswith("true_")}
    if missing := [name for name in detector.channel_names if name not in columns]:
        hint = f"Its columns are {format_names(columns)}"
        if matches := get_close_matches(missing[0], candidates, 1, 0.75):
            hint = f"Is {candidates[matches[0]]} meant to be {missing[0]}?"
        raise InputError(f"{origin} has no column for {detector.name}'s sensors {format_names(missing)}. {hint}")
    # A table from a stack with more plates has all the columns, but its plates are at other heights.
    sensors = {normalise_name(name) for plate in detector.plates for name in plate.channel_names}
    extra = [name for key, name in candidates.items() if (match := _STACK_COLUMN.match(key)) and match[1] in sensors]
    if extra and detector.measures_tracks:
        raise InputError(
            f"{origin} has sensors that {detector.name}, with {len(detector.plates)} plates, lacks: "
            + format_names(extra)
        )


def compute_true_let(table: pd.DataFrame, origin: str = DEFAULT_ORIGIN, plate: int | None = None) -> np.ndarray:
    """Return the true LET in MeV/mm, in one `plate` of a stack or in all. It is NaN where the path length is 0."""
    prefix = "true_" if plate is None else f"true_plate{plate}_"
    deposit, path = (read_optional_column(table, prefix + name, origin) for name in ("deposit_mev", "path_mm"))
    return deposit / np.where(path > 0, path, np.nan)
