"""The results of `limit` and `design`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from scintloc.detector.description import Description
from scintloc.detector.outline import Polygon
from scintloc.io.printable import Printable, Summary


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Printable):
    """`notes` are sentences that give the conditions and the conclusion. `tables` are keyed by title."""

    notes: list[str]
    tables: dict[str, pd.DataFrame]

    def format_summary(self) -> Summary:
        return self.notes, self.tables


@dataclass(frozen=True, eq=False, repr=False)
class Limits(Findings):
    """`map` is by distance, polar angle and time for arrays, and by position on the face for plates and stacks."""

    map: pd.DataFrame
    trial_count: int


@dataclass(frozen=True, eq=False, repr=False)
class Design(Findings):
    """The new `detector`, the `outlines` of any parts to cut, and the `files` that were written."""

    detector: Description
    outlines: list[Polygon] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def concat_labelled(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """Concatenate `tables`, with each one's key in a new first `column`."""
    return pd.concat(tables, names=[column]).reset_index(0).reset_index(drop=True)
