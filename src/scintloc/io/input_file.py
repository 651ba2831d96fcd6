"""The file that a format's recogniser and reader receive, which may be truncated or still growing."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TextIO

from scintloc.detector.description import Description
from scintloc.io.columns import Channels
from scintloc.runtime.errors import InputError

#: Called at the end of a growing file. It blocks until the next read is due, and returns False to make that the last.
WaitCallback = Callable[[], bool] | None

_HEAD_SIZE = 1 << 18
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@dataclass(frozen=True)
class InputFile:
    """A file to read. `str` gives its path, for messages.

    Attributes
    ----------
    path : Path
        An existing file or directory.
    member : str
        The table to read in a file that has several: `events` in run.root:events. Empty if none was named.
    channels : Channels
        The column names and the grid of the detector's channels. Empty without a detector.
    detector : Description or None
        The detector, whose `acquisition` block describes its digitisers.
    wait : callable or None
        Set if the file is still growing: see `read_blocks`.
    """

    path: Path
    member: str = ""
    channels: Channels = field(default_factory=Channels)
    detector: Description | None = None
    wait: WaitCallback = None

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def head(self) -> bytes:
        """The first 256 KiB."""
        with self.path.open("rb") as stream:
            return stream.read(_HEAD_SIZE)

    @cached_property
    def encoding(self) -> str | None:
        """The text encoding, or None for a binary file."""
        import chardet

        encoding = chardet.detect(self.head, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
        return "utf-8" if encoding == "ascii" else encoding

    @cached_property
    def text_head(self) -> str:
        """The first 65,536 characters, with "\\n" as the line end. Empty for a binary file."""
        if self.encoding is None:
            return ""
        with self.open_text() as stream:
            return stream.read(_HEAD_SIZE // 4)

    def open_text(self) -> TextIO:
        """Open the file in its detected encoding."""
        if self.encoding is None:
            raise InputError(f"{self} is not text, and matches no other format: save it as .csv or .parquet")
        return self.path.open(encoding=self.encoding, errors="replace")

    def read_blocks[Block: (bytes, str)](self, read: Callable[[int], Block], size: int) -> Iterator[Block]:
        """Yield the results of `read(size)` up to the end of the file, or if it is growing, until `wait` is False."""
        wait = self.wait
        while True:
            if block := read(size):
                yield block
            if len(block) < size:
                if wait is None:
                    return
                wait = wait if wait() else None


def warn_truncated(origin: object) -> None:
    """Warn that the last record of the file `origin` is incomplete."""
    warnings.warn(f"{origin} ends part-way through a record, which was skipped. The rest was read", stacklevel=2)
