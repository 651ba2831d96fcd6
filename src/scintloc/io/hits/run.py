"""The hits of one run, from one or more files, with their channel map applied."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from scintloc.detector.acquisition import Acquisition
from scintloc.detector.description import Description
from scintloc.io.hits.channel_map import UNMAPPED, ChannelMap, format_addresses
from scintloc.io.hits.lists import read_hits
from scintloc.runtime.errors import InputError


class HitRun:
    """`fields` are the columns of the hits, and `settings` is the detector's `acquisition` block."""

    def __init__(
        self, files: Mapping[str, Iterator[pd.DataFrame]], detector: Description, origin: str, is_growing: bool
    ) -> None:
        self.origin, self.is_growing = origin, is_growing
        self.settings = detector.acquisition or Acquisition()
        readers = (read_hits(frames, self.settings.amplitude, name) for name, frames in files.items())
        heads = {reader: first for reader in readers if (first := next(reader, None)) is not None}
        if not heads:
            raise InputError(f"{origin} has no hits")
        self.fields, *other_fields = {frozenset(first.columns) for first in heads.values()}
        if other_fields:
            raise InputError(f"the files of {origin} do not all record the same fields")
        self.channel_map = ChannelMap(detector, pd.concat(heads.values()), origin)
        self._readers = [chain([first], reader) for reader, first in heads.items()]
        self._has_detector_hit = False
        self._unmapped_addresses: set[int] = set()

    def read_streams(self) -> list[Iterator[pd.DataFrame]]:
        """Return an iterator of hits per file, with each hit's `target` added. The hits can be read only once."""
        return [map(self._add_targets, reader) for reader in self._readers]

    def _add_targets(self, hits: pd.DataFrame) -> pd.DataFrame:
        targets = self.channel_map.map_hits(hits)
        if self._has_detector_hit or np.any(
            (targets != UNMAPPED) & (targets < self.channel_map.detector.channel_count)
        ):
            self._has_detector_hit = True
        else:
            self._unmapped_addresses.update(hits["address"].unique().tolist())
        return hits.drop(columns=["address", "pixel", "trigger_size"], errors="ignore").assign(target=targets)

    def require_detector_hit(self) -> None:
        """Once the streams have ended, raise an `InputError` if no hit was on a channel of the detector."""
        if not self._has_detector_hit:
            raise InputError(
                f"{self.origin} has no hit on {self.channel_map.detector.name}: "
                f"its hits are on {format_addresses(np.array(list(self._unmapped_addresses)))}, "
                f"and the channel map has {format_addresses(self.channel_map.addresses)}"
            )
