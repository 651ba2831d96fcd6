"""CAEN Janus text lists: a line per hit, with a trigger's fields only on its first line.

Those fields start the line up to Janus 3.0, and end it in later releases. The header shows which.
A Janus CSV list needs no reader of its own: it is delimited text.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from scintloc.io.input_file import InputFile, warn_truncated
from scintloc.io.registry import register_format
from scintloc.io.text.delimited import read_text_blocks
from scintloc.runtime.errors import InputError

_HEADER = re.compile(r"^(?=.*\bTstamp_us\b)[\w \t]*\bBrd[ \t]+Ch\b[\w \t]*$", re.MULTILINE | re.IGNORECASE)
_COMMENT_OR_HEADER = re.compile(r"^(?:[ \t]*(?://|#)|.*\bBrd\b).*", re.MULTILINE | re.IGNORECASE)
_TRIGGER_FIELDS = ("tstamp_us", "tstamp2_us", "trgid", "nhits", "nchs")


@register_format(
    "Janus text",
    recognise=lambda file: "brd" in file.text_head.lower() and _HEADER.search(file.text_head),
    can_follow=True,
)
def read_janus_text(file: InputFile) -> Iterator[pd.DataFrame]:
    """Yield a row per hit, under the header's names, with the trigger's fields repeated on each."""
    with file.open_text() as stream:
        line_number, header = next(item for item in enumerate(iter(stream.readline, ""), 1) if _HEADER.match(item[1]))
        parser = _Parser(header.split(), line_number, str(file))
        for block in read_text_blocks(file, stream):
            end = block.rfind("\n") + 1
            if (tail := block[end:]).strip() and parser.is_complete(tail):
                block, end, tail = block + "\n", len(block) + 1, ""
            frame = parser.parse_block(block[:end])
            if tail.strip():
                warn_truncated(file)
                if parser.is_trigger_first and not tail[:20].strip() and len(frame):
                    # The truncated line belongs to the last trigger, so that trigger is incomplete.
                    times = frame[parser.trigger_fields[0]]
                    frame = frame[times != times.iat[-1]]
            if len(frame):
                yield frame


class _Parser:
    """Parses consecutive blocks of lines. A trigger may continue from one block to the next."""

    def __init__(self, names: list[str], line_number: int, origin: str) -> None:
        self.trigger_fields = [name for name in names if name.lower() in _TRIGGER_FIELDS]
        self.hit_fields = [name for name in names if name not in self.trigger_fields]
        self.is_trigger_first = names[0] == self.trigger_fields[0]
        self.line_number, self.origin = line_number, origin
        self.hit_width = 0
        self.last_trigger = np.empty((0, len(self.trigger_fields)))

    def is_complete(self, line: str) -> bool:
        """Whether a last `line` with no line end has all its values. Janus writes a space after each of a hit's."""
        width = self.hit_width or len(self.hit_fields)
        return line[-1].isspace() and len(line.split()) == width + len(self.trigger_fields) * ("." in line[:20])

    def parse_block(self, text: str) -> pd.DataFrame:
        if "/" in text or "#" in text or "B" in text:
            text = _COMMENT_OR_HEADER.sub("", text)
        values, ends = self._parse_numbers(text)
        widths, trigger_width = np.diff(ends, prepend=0), len(self.trigger_fields)
        lines = np.flatnonzero(widths)
        widths, starts = widths[lines], ends[lines] - widths[lines]
        if len(lines) and not self.hit_width:
            # With time over threshold disabled, its column is missing from the header but not from the lines.
            self.hit_width = len(self.hit_fields) + int(widths[0] == len(self.hit_fields) + trigger_width + 1)
        starts_trigger = widths == self.hit_width + trigger_width
        trigger_indices = np.cumsum(starts_trigger) - 1 + len(self.last_trigger)
        if (is_invalid := (~starts_trigger & (widths != self.hit_width)) | (trigger_indices < 0)).any():
            index = is_invalid.argmax()
            raise InputError(
                f"{self.origin}, line {self.line_number + lines[index] + 1}: {widths[index]} values do not fit "
                f"the header, which has {len(self.hit_fields)} for a hit and {trigger_width} more for a trigger"
            )
        self.line_number += len(ends)
        trigger_starts = starts[starts_trigger] + (0 if self.is_trigger_first else self.hit_width)
        triggers = np.concatenate([self.last_trigger, values[trigger_starts[:, None] + np.arange(trigger_width)]])
        self.last_trigger = triggers[-1:]
        starts = starts + starts_trigger * trigger_width * self.is_trigger_first
        columns = {name: triggers[trigger_indices, index] for index, name in enumerate(self.trigger_fields)}
        columns |= {name: values[starts + index] for index, name in enumerate(self.hit_fields)}
        frame = pd.DataFrame(columns, copy=False)
        # In counting mode, a trigger with no counts has dashes for its channel.
        is_empty = np.isnan(columns[self.hit_fields[1]])
        return frame[~is_empty] if is_empty.any() else frame

    def _parse_numbers(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return all the values, with NaN for a dash, and their cumulative count at the end of each line."""
        data = np.frombuffer(text.encode(), np.uint8)
        is_token = data > ord(" ")
        edges = np.flatnonzero(np.diff(is_token, prepend=False))
        starts, stops = edges[::2], edges[1::2]
        offsets = np.concatenate([[0], np.cumsum(stops - starts)]).astype(np.int32)
        validity = np.packbits(data[stops - 1] != ord("-"), bitorder="little")
        tokens = pa.StringArray.from_buffers(len(starts), *map(pa.py_buffer, (offsets, data[is_token], validity)))
        try:
            values = tokens.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            cells = tokens.to_pandas()
            index = int((pd.to_numeric(cells, errors="coerce").isna() & cells.notna()).argmax())
            line_number = self.line_number + np.count_nonzero(data[: starts[index]] == ord("\n")) + 1
            raise InputError(f"{self.origin}, line {line_number}: {cells[index][:40]!r} is not a number") from None
        return values, np.searchsorted(starts, np.flatnonzero(data == ord("\n")))
