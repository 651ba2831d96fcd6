"""Tables of a pixel array's exposures, and of source positions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
import pandas as pd

from scintloc.detector.description import Description
from scintloc.io.arrays import QUANTITIES
from scintloc.io.columns import (
    DEFAULT_ORIGIN,
    check_rows,
    format_names,
    read_column,
    read_numeric_columns,
    read_optional_column,
    select_columns,
)
from scintloc.io.coordinates import to_spherical
from scintloc.io.input_file import WaitCallback
from scintloc.io.tables import TableLike, get_source_name, read_batches
from scintloc.runtime.errors import InputError

Quantity = Literal["hits", "light", "adc"]

SPHERICAL_COLUMNS = ("r_mm", "theta_deg", "phi_deg")
CARTESIAN_COLUMNS = ("x_mm", "y_mm", "z_mm")
ARRAY_FIELDS = ("counts", "emitted", "live_time", "activity")  # of Exposures
_PIXEL_COLUMN = re.compile(rf"({'|'.join(QUANTITIES)})_\d+")


@dataclass(frozen=True, eq=False)
class Exposures:
    """A batch of validated exposures.

    Attributes
    ----------
    counts : numpy.ndarray
        (exposures, pixels).
    quantity : {"hits", "light", "adc"}
        What `counts` measures.
    emitted, live_time, activity : numpy.ndarray
        For each exposure: photons into 4π, seconds and becquerels. NaN where the table has no value.
    other_columns : pandas.DataFrame
        Every column of the table that is not a pixel's.
    """

    counts: np.ndarray
    quantity: Quantity
    emitted: np.ndarray
    live_time: np.ndarray
    activity: np.ndarray
    other_columns: pd.DataFrame

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray) -> Exposures:
        """Return the exposures at the indices `rows`."""
        arrays = {name: getattr(self, name)[rows] for name in ARRAY_FIELDS}
        return replace(self, other_columns=self.other_columns.iloc[rows], **arrays)


def read_exposures(
    source: TableLike,
    detector: Description,
    quantity: Quantity | None = None,
    max_rows: int | None = None,
    wait: WaitCallback = None,
    allow_adc: bool = False,
    constant_columns: Mapping[str, float] | None = None,
) -> Iterator[Exposures]:
    """Read and validate exposures, in batches.

    Parameters
    ----------
    source, detector, max_rows, wait
        As for `read_batches`.
    quantity : {"hits", "light", "adc"}, optional
        The pixel columns to read. Default: hits if the table has them, and otherwise light.
    allow_adc : bool, default False
        Without `quantity`, read ADC values if the table has neither hits nor light.
    constant_columns : mapping, optional
        Columns to add, each with one value for all rows. The table must not have them.
    """
    origin = get_source_name(source)
    if quantity not in (None, *QUANTITIES):
        raise InputError(f"the quantity must be one of {', '.join(QUANTITIES)}, not {quantity!r}")
    names = _list_pixel_columns(quantity or "hits", detector)
    other_names = None
    for batch in read_batches(source, max_rows, detector=detector, channels=names, wait=wait):
        if constant_columns:
            if duplicates := [name for name in constant_columns if name in batch.columns]:
                raise InputError(
                    f"{origin} has its own {format_names(duplicates)}: leave out the option, or the column"
                )
            batch = pd.concat([batch, pd.DataFrame(constant_columns, index=batch.index)], axis=1)
        if other_names is None:
            columns = group_pixel_columns(batch.columns.tolist())
            other_names = columns[""]
            if quantity is None:
                quantity = cast(Quantity, next((name for name in QUANTITIES if columns[name]), "hits"))
                if quantity == "adc" and not allow_adc:
                    raise InputError(f"{origin} holds raw ADC values (adc_0 onwards), which need --calibration")
                names = _list_pixel_columns(quantity, detector)
            _check_pixel_columns(columns[quantity], names, batch, detector, origin)
        counts = read_numeric_columns(batch, names, origin, allow_negative=quantity == "adc")
        other_columns = select_columns(batch, other_names, origin)
        emitted, live_time, activity = (
            read_optional_column(other_columns, name, origin) for name in ("emitted", "live_time_s", "activity_bq")
        )
        yield Exposures(counts, cast(Quantity, quantity), emitted, live_time, activity, other_columns)


def group_pixel_columns(columns: Iterable[str]) -> defaultdict[str, list[str]]:
    """Return the pixel columns by quantity, and all other columns under the key ""."""
    groups = defaultdict(list)
    for name in columns:
        groups[match[1] if (match := _PIXEL_COLUMN.fullmatch(name)) else ""].append(name)
    return groups


def _list_pixel_columns(quantity: str, detector: Description) -> list[str]:
    return [f"{quantity}_{pixel}" for pixel in range(detector.channel_count)]


def _check_pixel_columns(
    actual: list[str], expected: list[str], batch: pd.DataFrame, detector: Description, origin: str
) -> None:
    span = f"{expected[0]} to {expected[-1]}" if len(expected) > 1 else expected[0]
    if not actual:
        raise InputError(f"{origin} has no counts: it needs the columns {span}, but has {format_names(batch.columns)}")
    if difference := set(actual) ^ set(expected):
        details = (
            f"{heading}: {format_names(name for name in names if name in difference)}"
            for heading, names in (("Missing", expected), ("Not in the detector", actual))
            if difference.intersection(names)
        )
        raise InputError(
            f"{origin} has {len(actual)} {expected[0].removesuffix('_0')} columns, "
            f"and {detector.name} needs {len(expected)}: {span}. {'. '.join(details)}"
        )


def find_positions(
    frame: pd.DataFrame, prefix: str = "", origin: str = DEFAULT_ORIGIN, *, allow_empty: bool = False
) -> np.ndarray | None:
    """Return rows of R (mm), θ and φ (degrees) from the spherical or Cartesian columns with `prefix`, or None."""
    for names in (SPHERICAL_COLUMNS, CARTESIAN_COLUMNS):
        columns = [prefix + name for name in names]
        if all(column in frame.columns for column in columns):
            values = read_numeric_columns(frame, columns, origin, allow_empty=allow_empty, allow_negative=True)
            if names is SPHERICAL_COLUMNS:
                return values
            r, *angles = to_spherical(*values.T)
            return np.column_stack([r, *np.degrees(angles)])
    return None


def read_positions(source: TableLike) -> pd.DataFrame:
    """Read the sources to simulate, as the columns r_mm, theta_deg, phi_deg and emitted."""
    origin = get_source_name(source)
    is_unnamed = isinstance(source, np.ndarray | list | tuple)
    frames = []
    for batch in read_batches(source, channels=[*SPHERICAL_COLUMNS, "emitted"] if is_unnamed else []):
        # A table of results has both estimated and true positions, and the sources were at the true ones.
        positions = find_positions(batch, "true_", origin)
        if positions is None and (positions := find_positions(batch, "", origin)) is None:
            raise InputError(
                f"{origin} needs the columns r_mm, theta_deg, phi_deg (or x_mm, y_mm, z_mm) and emitted, "
                f"but has {format_names(batch.columns)}"
            )
        frame = pd.DataFrame(positions, batch.index, SPHERICAL_COLUMNS).assign(
            emitted=read_column(batch, "emitted", origin)
        )
        check_rows(frame, "r_mm", frame["r_mm"] <= 0, "a distance must be above 0, not {:g}", origin)
        is_invalid = ~frame["theta_deg"].between(0, 180)
        check_rows(frame, "theta_deg", is_invalid, "a polar angle must be from 0 to 180, not {:g}", origin)
        frames.append(frame)
    return pd.concat(frames)


def join_results(inputs: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Join the columns of `inputs` and `results`, row by row. An input with a result's name becomes input_NAME."""
    results = results.set_axis(inputs.index)
    if inputs.columns.empty:
        return results
    used_names = {*inputs.columns.tolist(), *results.columns.tolist()}
    renames = {}
    for name in inputs.columns.intersection(results.columns):
        new_name = f"input_{name}"
        while new_name in used_names:
            new_name = f"input_{new_name}"
        used_names.add(new_name)
        renames[name] = new_name
    return pd.concat([inputs.rename(columns=renames) if renames else inputs, results], axis=1)
