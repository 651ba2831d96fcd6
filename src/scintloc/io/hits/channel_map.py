"""The mapping from a hit's board and channel to a sensor, a pixel or a tagging counter."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from scintloc.detector.acquisition import Wiring
from scintloc.detector.description import Description
from scintloc.io.columns import format_names
from scintloc.io.hits.lists import ADDRESSES_PER_BOARD
from scintloc.runtime.errors import InputError

UNMAPPED = -1


def format_addresses(addresses: np.ndarray | pd.Index) -> str:
    """Return text like `board 0, channels 0-15, 17`."""
    boards, channels = np.divmod(np.unique(addresses), ADDRESSES_PER_BOARD)
    parts = []
    for board in np.unique(boards)[:4]:
        board_channels = channels[boards == board]
        runs = np.split(board_channels, np.flatnonzero(np.diff(board_channels) > 1) + 1)
        spans = (f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs)
        parts.append(f"board {board}, channel{'s' * (len(board_channels) > 1)} {format_names(spans)}")
    return "; ".join(parts)


class ChannelMap:
    """Maps each hit to a target: a detector channel, or a tagging counter, numbered from the channel count up."""

    def __init__(self, detector: Description, first_hits: pd.DataFrame, origin: str) -> None:
        self.detector, self.origin = detector, origin
        count, has_pixels = detector.channel_count, not detector.records_events
        self.pedestals, self.energies_per_count = np.zeros(count), np.full(count, np.nan)
        self.tag_positions: list[tuple[float, float]] = []  # x and y, or NaN
        self._names = [f"pixel {pixel}" for pixel in range(count)] if has_pixels else detector.channel_names
        self._uses_pixel_column = has_pixels and "pixel" in first_hits
        wirings = detector.acquisition.channels if detector.acquisition else ()
        self._infers_single_channel = has_pixels and count == 1 and not wirings
        if not self._uses_pixel_column:
            if "address" not in first_hits:
                raise InputError(f"{origin} has no column channel")
            wirings = wirings or (self._infer_wiring(first_hits["address"].to_numpy()),)
        targets = {
            wiring.board * ADDRESSES_PER_BOARD + channel: target
            for wiring in wirings
            for channel, target in zip(wiring.channel, self._add_wiring(wiring), strict=True)
        }
        self.addresses, self._targets = pd.Index(targets, dtype=np.int64), np.array([*targets.values(), UNMAPPED])
        if not self._uses_pixel_column:
            self._check_coverage(Counter(targets.values()))

    def map_hits(self, hits: pd.DataFrame) -> np.ndarray:
        """Return each hit's target, or `UNMAPPED`."""
        if self._uses_pixel_column:
            if (pixel := hits["pixel"].max()) >= self.detector.channel_count:
                raise InputError(f"{self.origin} has a hit on pixel {pixel}, which {self.detector.name} does not have")
            return hits["pixel"].to_numpy()
        targets = self._targets[self.addresses.get_indexer(hits["address"])]
        if self._infers_single_channel and (targets == UNMAPPED).any():
            raise self._create_missing_map_error(np.append(hits["address"], self.addresses))
        return targets

    def _infer_wiring(self, addresses: np.ndarray) -> Wiring:
        """With one board, a sensor named ch17 is on channel 17, and a single crystal is on the only channel."""
        board, channel = divmod(int(addresses[0]), ADDRESSES_PER_BOARD)
        if self._infers_single_channel:
            return Wiring.model_validate({"board": board, "channel": channel, "pixel": 0})
        channels = [match[1] for name in self._names if (match := re.fullmatch(r"ch_?(\d{1,4})", name.lower()))]
        if len(channels) < len(self._names) or (addresses // ADDRESSES_PER_BOARD != board).any():
            raise self._create_missing_map_error(addresses)
        return Wiring.model_validate({"board": board, "channel": channels, "sensor": self._names})

    def _create_missing_map_error(self, addresses: np.ndarray) -> InputError:
        board, channel = divmod(int(addresses.min()), ADDRESSES_PER_BOARD)
        target = f"sensor: {self._names[0]}" if self.detector.records_events else "pixel: 0"
        return InputError(
            f"{self.origin} lists hits on {format_addresses(addresses)}, but {self.detector.name} has no channel map. "
            f"Add one to its description, starting like:\nacquisition:\n  channels:\n"
            f"    - {{board: {board}, channel: {channel}, {target}}}"
        )

    def _add_wiring(self, wiring: Wiring) -> list[int]:
        """Store the energy scale or the tag positions of `wiring`, and return the target of each of its channels."""
        detector = self.detector
        if detector.records_events == (wiring.pixel is not None):
            allowed = "sensors and tagging counters" if wiring.pixel else "pixels"
            raise InputError(f"the channel map of {detector.name}, of kind {detector.kind}, can name only {allowed}")
        if pixels := list(wiring.pixel or ()):
            if max(pixels) >= detector.channel_count:
                raise InputError(f"the channel map names pixel {max(pixels)}, which {detector.name} does not have")
            self.pedestals[pixels], self.energies_per_count[pixels] = wiring.pedestal, wiring.energy_per_count or np.nan
            return pixels
        if wiring.sensor:
            indices = {name.lower(): index for index, name in enumerate(self._names)}
            if unknown := [name for name in wiring.sensor if name.lower() not in indices]:
                raise InputError(
                    f"the channel map names {format_names(unknown)}, but the sensors are {format_names(indices)}"
                )
            return [indices[name.lower()] for name in wiring.sensor]
        start = detector.channel_count + len(self.tag_positions)
        x, y = (np.nan if coordinate is None else coordinate for coordinate in (wiring.x, wiring.y))
        offsets = np.arange(len(wiring.channel)) * (wiring.step or 0.0)
        self.tag_positions += zip(x + offsets, y + offsets, strict=True)
        return list(range(start, start + len(offsets)))

    def _check_coverage(self, target_counts: Counter[int]) -> None:
        """Each detector channel needs exactly one address. An unmapped one would read 0, and bias every result."""
        prefix = f"the channel map of {self.detector.name}"
        if missing := [name for index, name in enumerate(self._names) if not target_counts[index]]:
            raise InputError(f"{prefix} has no channel for {format_names(missing)}")
        if duplicates := [name for index, name in enumerate(self._names) if target_counts[index] > 1]:
            raise InputError(f"{prefix} has more than one channel for {format_names(duplicates)}")
