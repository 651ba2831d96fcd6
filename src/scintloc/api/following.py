"""Update the results of `locate` while its input file grows."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from scintloc.io.exposures import Exposures
from scintloc.io.hits.lists import find_hit_columns
from scintloc.io.surveys import is_survey, join_exposures, read_labels, select_constant_columns
from scintloc.io.tables import read_batches, write_batches
from scintloc.options.locate import LocateOptions
from scintloc.physics.units import TIME
from scintloc.runtime.errors import InputError
from scintloc.sources.locator import Locator

POLL_INTERVAL_SECONDS = 0.5


def follow_file(locator: Locator, options: LocateOptions) -> tuple[Exposures, pd.DataFrame]:
    """Write the results whenever the reader reaches the file's end. Returns what `Locator.process_table` returns."""
    if not isinstance(path := options.exposures, str | Path):
        raise InputError("only a file can be followed")
    if options.emitted is not None:
        raise InputError("emitted applies to a finished exposure, so it takes no follow: give activity instead")
    timeout = math.inf if options.idle is None else TIME.parse(options.idle)
    follower, pending = _Follower(locator, options, path), list[Exposures]()
    size, last_growth_time = -1, time.monotonic()

    def wait_for_growth() -> bool:
        nonlocal size, last_growth_time
        follower.update(pending)
        pending.clear()
        if changed := size != (size := Path(path).stat().st_size):
            last_growth_time = time.monotonic()
        time.sleep(min(POLL_INTERVAL_SECONDS, max(timeout, 0.0)))
        return changed or time.monotonic() - last_growth_time < timeout

    with suppress(KeyboardInterrupt):  # Ctrl-C is the normal way to stop.
        for batch in locator.read_batches(path, wait_for_growth):
            pending.append(batch)
        follower.update(pending)
    if follower.table is None:
        raise InputError(f"stopped before {path} had a complete record")
    return follower.table, follower.results


class _Follower:
    """Hits accumulate in one exposure. In a table, each new row is located, or the survey that it joins is refitted."""

    def __init__(self, locator: Locator, options: LocateOptions, path: str | Path) -> None:
        self._locator, self._options, self._path = locator, options, path
        self._is_hit_list = False
        self.table: Exposures | None = None
        self.results = pd.DataFrame()

    def update(self, batches: list[Exposures]) -> None:
        if not batches:
            return
        locator, origin = self._locator, str(self._path)
        if self.table is None:
            self._is_hit_list = _is_hit_list(self._path)
        previous = [] if self.table is None else [self.table]
        if self._is_hit_list:
            table = _sum_exposures(join_exposures(previous + batches, origin))
            results = locator.predict_batch(table, origin)
        elif is_survey(batches[0].other_columns):
            table = join_exposures(previous + batches, origin)
            results = self._refit_surveys(table, sum(map(len, previous)))
        else:
            table = (previous + batches)[0]
            results = pd.concat([self.results, *(locator.predict_batch(batch, origin) for batch in batches)])
        self.table, self.results = table, write_batches([results], self._options.out, locator.build_provenance(table))
        if callable(self._options.follow):
            self._options.follow(self.results.copy(deep=False))

    def _refit_surveys(self, table: Exposures, first_new_row: int) -> pd.DataFrame:
        surveys = read_labels(table.other_columns, "survey", str(self._path))[0]
        changed = np.unique(surveys[first_new_row:])
        refitted = self._locator.predict_batch(table.take(np.flatnonzero(np.isin(surveys, changed))), str(self._path))
        results = pd.concat([self.results.drop(changed, errors="ignore"), refitted.set_axis(changed)]).sort_index()
        # An input column is kept only while it is constant within every survey.
        varying = table.other_columns.columns.difference(select_constant_columns(table.other_columns, surveys).columns)
        return results.drop(columns=varying.difference(results.loc[:, "poses":].columns), errors="ignore")


def _sum_exposures(parts: Exposures) -> Exposures:
    total = replace(parts.take(np.array([0])), counts=parts.counts.sum(axis=0, keepdims=True))
    if "live_time_s" not in parts.other_columns.columns:
        return total
    live_time = np.array([np.nansum(parts.live_time) or np.nan])
    return replace(total, live_time=live_time, other_columns=total.other_columns.assign(live_time_s=live_time))


def _is_hit_list(path: str | Path) -> bool:
    columns = next(read_batches(path, wait=lambda: False)).columns
    return bool(find_hit_columns(columns)) and not columns.str.fullmatch(r"(hits|light|adc)_\d+").any()
