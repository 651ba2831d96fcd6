"""Dead-time correction, and the count rates at which pulses pile up."""

from dataclasses import dataclass, replace

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.io.columns import read_optional_column
from scintloc.io.exposures import Exposures
from scintloc.physics.units import TIME
from scintloc.runtime.errors import InputError

MAX_PILE_UP = 0.02  # the probability that a second pulse overlaps the first, in the busiest channel
MAX_DEAD_FRACTION = 0.5  # above this, the correction depends on whether the dead time is paralysable
_DECAY_TIMES_PER_PULSE = 5  # which contain 99% of its light


@dataclass(frozen=True)
class ReadoutTiming:
    """In seconds. Each hit blocks the whole readout for `dead_time`, and its own channel for `channel_dead_time`."""

    dead_time: float = 0.0
    channel_dead_time: float = 0.0
    pulse_length: float = 0.0

    @property
    def has_dead_time(self) -> bool:
        return bool(self.dead_time or self.channel_dead_time)

    def correct_exposures(
        self, batch: Exposures, signal_per_hit: float, origin: str, live_channels: np.ndarray
    ) -> tuple[Exposures, np.ndarray]:
        """Return the exposures with their true live time, and a status for each, which is empty at safe rates.

        n hits with a non-paralysable dead time τ reduce the live time by exactly n·τ.
        """
        real_time = read_optional_column(batch.other_columns, "real_time_s", origin)
        duration = np.where(np.isnan(batch.live_time), real_time, batch.live_time)
        if np.isnan(duration).all() and not self.has_dead_time:
            return batch, np.full(len(batch), "", object)
        real_time = np.where(np.isnan(real_time), duration, real_time)
        counts = batch.counts
        hits = np.maximum(counts, 0) / signal_per_hit
        live_time = duration - hits.sum(axis=1) * self.dead_time  # a masked channel also blocks the readout
        max_hits = np.max(hits * live_channels, axis=1)
        min_live_time = live_time - max_hits * self.channel_dead_time
        errors = {
            "a dead time needs live_time_s or real_time_s": np.isnan(duration) & self.has_dead_time,
            "live_time_s is longer than real_time_s": duration > real_time * 1.001,
            "there are counts, but no live time": (duration == 0) & (max_hits > 0) & (batch.quantity != "adc"),
            "the hits' dead time is longer than the exposure: check it": (min_live_time <= 0) & (duration > 0),
        }
        for message, rows in errors.items():
            if rows.any():
                raise InputError(f"{origin}, row {batch.other_columns.index[rows.argmax()] + 1}: {message}")
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.channel_dead_time:
                counts = counts / (
                    1 - np.nan_to_num(hits * live_channels * self.channel_dead_time / live_time[:, None])
                )
            saturated = min_live_time < (1 - MAX_DEAD_FRACTION) * duration
            piled_up = max_hits / min_live_time * self.pulse_length > MAX_PILE_UP
            emitted = np.where(real_time > 0, batch.emitted * live_time / real_time, batch.emitted)
        status = np.select([saturated, piled_up], ["saturated", "pile-up"], "").astype(object)
        return replace(batch, counts=counts, emitted=emitted, live_time=live_time), status


def parse_timing(
    detector: PixelArray, dead_time: str | None, channel_dead_time: str | None, pulse_length: str | None = None
) -> ReadoutTiming:
    """Parse times like `2us`. `pulse_length` defaults to five of the scintillator's decay times."""
    times = [0.0 if text is None else TIME.parse(text) for text in (dead_time, channel_dead_time, pulse_length)]
    if min(times) < 0:
        raise InputError("dead_time, channel_dead_time and pulse_length cannot be negative")
    if pulse_length is None:
        times[2] = _DECAY_TIMES_PER_PULSE * (detector.scintillator.decay_time or 0.0)
    return ReadoutTiming(*times)
