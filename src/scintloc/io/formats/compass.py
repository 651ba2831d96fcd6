"""CAEN CoMPASS lists, in binary and as CSV.

The binary form starts with the word 0xCAEx, whose low bits say which fields each little-endian record has.
A CSV list with a header and no waveforms needs no reader of its own: it is delimited text.
"""

import re
import struct
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scintloc.io.input_file import InputFile, warn_truncated
from scintloc.io.registry import register_format
from scintloc.io.text.delimited import read_delimited
from scintloc.runtime.errors import InputError

BLOCK_BYTES = 1 << 22
MAX_SAMPLES = 1 << 24
_MAX_CHANNEL = 1023  # far above any digitiser's, so that a misaligned record is detected
_HEADER_SIZE = 2
_MAGIC = 0xCAE
_WAVEFORM = 0x8
# The name, the dtype, and the header bit that enables the field.
_FIELDS = (
    ("BOARD", "<u2", 0),
    ("CHANNEL", "<u2", 0),
    ("TIMETAG", "<i8", 0),
    ("ENERGY", "<u2", 0x1),
    ("CALIB_ENERGY", "<f8", 0x2),
    ("ENERGYSHORT", "<u2", 0x4),
    ("FLAGS", "<u4", 0),
    ("PROBE_CODE", "u1", _WAVEFORM),
    ("SAMPLE_COUNT", "<u4", _WAVEFORM),
)


def _find_first_part(file: InputFile) -> InputFile:
    """CoMPASS continues run.BIN in run_1.BIN, and may write the header only in the first."""
    path = file.path.with_name(re.sub(r"(?<=.)_\d+$", "", file.path.stem) + file.path.suffix)
    return InputFile(path) if path.is_file() else file


def _find_missing_header(file: InputFile) -> str:
    """Return the first part's header line if `file` is a later part of a CSV list, and otherwise ""."""
    head = _find_first_part(file).text_head if re.match(r"\d+;\d+;\d+;", file.text_head) else ""
    return head.partition("\n")[0] + "\n" if head.startswith("BOARD;CHANNEL;") else ""


def _find_waveform_header(text: str) -> str:
    """Return the line of `text` that ends with the column SAMPLES, or ""."""
    return next((line for line in text.upper().split("\n") if line.rstrip().endswith(";SAMPLES")), "")


@register_format(
    "CoMPASS CSV",
    recognise=lambda file: _find_missing_header(file) or _find_waveform_header(file.text_head),
    can_follow=True,
)
def read_compass_csv(file: InputFile) -> Iterator[pd.DataFrame]:
    """The column SAMPLES is last, and has as many values as the waveform. They are removed before parsing."""
    header = _find_missing_header(file)
    if not (width := _find_waveform_header(header or file.text_head).count(";")):
        return read_delimited(file, header)
    return read_delimited(
        file, header, lambda text: "\n".join([";".join(line.split(";", width)[:width]) for line in text.split("\n")])
    )


def _read_header(file: InputFile) -> int | None:
    word = int.from_bytes(file.head[:_HEADER_SIZE], "little")
    return word if word >> 4 == _MAGIC else None


@register_format("CoMPASS binary", ".bin", can_follow=True, header_size=_HEADER_SIZE)
def read_compass_binary(file: InputFile) -> Iterator[pd.DataFrame]:
    """Yield the records without their waveforms, under the column names of the CSV form."""
    own_header = _read_header(file)
    if (header := own_header or _read_header(_find_first_part(file))) is None:
        raise InputError(
            f"{file} does not start with the header of a CoMPASS list (0xCAEx). "
            "Files from CoMPASS 1 have none: save those as CSV"
        )
    dtype = np.dtype([(name, field_type) for name, field_type, bit in _FIELDS if header & bit == bit])
    with file.path.open("rb") as stream:
        offset = stream.seek(_HEADER_SIZE if own_header else 0)
        data = b""
        for block in file.read_blocks(stream.read, BLOCK_BYTES):
            data += block
            if header & _WAVEFORM:
                records, size = _parse_waveform_records(data, dtype)
            else:
                records = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
                size = records.nbytes
            if size < 0 or (records["CHANNEL"] > _MAX_CHANNEL).any() or (records["TIMETAG"] < 0).any():
                raise InputError(f"{file} is damaged: the block from byte {offset:,} has an invalid record")
            data, offset = data[size:], offset + size
            if len(records):
                yield pd.DataFrame({name: records[name].copy() for name in dtype.names or ()})
    if data:
        warn_truncated(file)


def _parse_waveform_records(data: bytes, dtype: np.dtype) -> tuple[np.ndarray, int]:
    """Return the complete records and their size in bytes, which is −1 if a sample count exceeds `MAX_SAMPLES`."""
    record_size, starts, offset = dtype.itemsize, [], 0
    unpack_count, last_start = struct.Struct("<I").unpack_from, len(data) - record_size
    while offset <= last_start:
        (sample_count,) = unpack_count(data, offset + record_size - 4)
        if offset + 2 * sample_count > last_start:
            offset = offset if sample_count <= MAX_SAMPLES else -1
            break
        starts.append(offset)
        offset += record_size + 2 * sample_count
    if not starts:
        return np.empty(0, dtype), offset
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), record_size)
    return windows[starts].view(dtype)[:, 0], offset
