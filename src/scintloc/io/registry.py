"""The registry of file formats. Each module of `io.formats`, or of a plug-in, registers its own."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from scintloc.io.input_file import InputFile
from scintloc.runtime.errors import InputError
from scintloc.runtime.registry import Registry

type Reader = Callable[[InputFile], Iterable[pd.DataFrame]]

_DATA_LINE = re.compile(rb"\n[^\n/#]*(?<![A-Za-z_\d])\d[^\n]*\n")
_MAX_PREAMBLE_BYTES = 1 << 20


@dataclass(frozen=True)
class FileFormat:
    """A reader, with the arguments of `register_format`."""

    name: str
    read: Reader
    extensions: tuple[str, ...]
    recognise: Callable[[InputFile], object] | None
    has_members: bool
    can_follow: bool
    header_size: int


FORMATS: Registry[FileFormat] = Registry("scintloc.io.formats")


def register_format(
    name: str,
    *extensions: str,
    recognise: Callable[[InputFile], object] | None = None,
    has_members: bool = False,
    can_follow: bool = False,
    header_size: int = 0,
) -> Callable[[Reader], Reader]:
    """Decorate the reader of a file format, so that every command accepts its files.

    The reader takes an `InputFile` and yields data frames of bounded size, all with the same columns. These are either
    a table's (`hits_K`, or the sensors' names) or a hit list's (`channel` or `pixel`, with any of `board`, `time_ns`,
    `trigger`, `amplitude`, `energy_kev` and `counts`). scintloc validates the values, applies the channel map and
    groups the hits into events or exposures. An exception from the reader becomes an `InputError` that names the file.

    A file is matched by extension and `recognise`, else by extension alone, else by `recognise` alone, and otherwise
    is read as delimited text. Two matches at the same level are an error.

    Parameters
    ----------
    name : str
        The format's name in messages.
    *extensions : str
        Endings of the file name, such as ".dat", in any case. "/" matches a directory. Default: any file.
    recognise : callable, optional
        Takes an `InputFile`, and returns whether it is in this format, typically from `head` or `text_head`.
        It is required for an extension that other formats use, such as ".txt" or ".bin".
    has_members : bool, default False
        Whether a file can contain several tables, selected as FILE:MEMBER.
    can_follow : bool, default False
        Whether the reader supports a growing file, by reading through `InputFile.read_blocks`.
    header_size : int, default 0
        A growing binary file is matched and read once it is longer than this, in bytes.

    Returns
    -------
    callable
        A decorator that returns the reader unchanged.
    """

    def register_reader(read: Reader) -> Reader:
        endings = tuple(map(str.lower, extensions))
        entry = FileFormat(name, read, endings, recognise, has_members, can_follow, header_size)
        FORMATS.register(name, entry, read.__module__)
        return read

    return register_reader


def read_file(file: InputFile) -> Iterator[pd.DataFrame]:
    """Yield the data frames from the reader of the file's format."""
    while file.wait and _should_wait(file) and file.wait():
        pass
    if not file.path.exists():
        raise InputError(f"there is no file {file}")
    file_format = find_format(file)
    if file.member and not file_format.has_members:
        raise InputError(f"{file} is {file_format.name}, which has no members: remove :{file.member} from the path")
    if file.wait and not file_format.can_follow:
        raise InputError(f"{file} cannot be read while it grows: follow a CSV, Janus or CoMPASS list")
    try:
        frames = file_format.read(file)
        yield from [frames] if isinstance(frames, pd.DataFrame) else frames
    except Exception as error:  # on a damaged file, each library raises many types
        if file.wait or isinstance(error, InputError | Warning):  # `wait` runs the caller's code, which may raise
            raise
        reason = str(error).strip()[:300] or "it is damaged"
        raise InputError(f"cannot read {file} as {file_format.name}: {reason}") from error


def find_format(file: InputFile) -> FileFormat:
    """Return the most specific format that matches `file`."""
    generic = [entry for entry in FORMATS.get_all().values() if not entry.extensions]
    for candidates in (_match_extension(file), generic):
        matches = [entry for entry in candidates if entry.recognise and entry.recognise(file)]
        if matches := matches or [entry for entry in candidates if not entry.recognise]:
            break
    if len(matches) > 1:
        names = " and ".join(entry.name for entry in matches)
        raise InputError(f"{file} matches the formats {names}: each needs a `recognise` that rejects the other's files")
    return matches[0]


def _match_extension(file: InputFile) -> list[FileFormat]:
    name = "/" if file.path.is_dir() else file.path.name.lower()
    return [entry for entry in FORMATS.get_all().values() if name.endswith(entry.extensions)]


def _should_wait(file: InputFile) -> bool:
    """Whether a growing file is still too short for its format and its layout to be detected."""
    entries = _match_extension(file)
    if not any(entry.can_follow for entry in entries) and not all(entry.recognise for entry in entries):
        return False  # every file with this extension is in a format that cannot be followed
    if not file.path.is_file():
        return not file.path.exists() and file.path.parent.is_dir()
    with file.path.open("rb") as stream:
        head = stream.read(_MAX_PREAMBLE_BYTES)
    if sizes := [entry.header_size for entry in entries if entry.header_size or not entry.recognise]:
        return len(head) <= max(sizes)
    return len(head) < _MAX_PREAMBLE_BYTES and not _DATA_LINE.search(head)
