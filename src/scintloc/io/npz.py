"""Reading NPZ archives, with a size limit and without unpickling."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

#: What reading and decoding a damaged archive can raise.
NPZ_ERRORS = (ValueError, LookupError, TypeError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def open_npz(path: Path, max_bytes: int) -> Iterator[np.lib.npyio.NpzFile]:
    """Open an archive, or raise a `ValueError` if its uncompressed size exceeds `max_bytes`."""
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        assert archive.zip
        if sum(member.file_size for member in archive.zip.infolist()) > max_bytes:
            raise ValueError(f"it unpacks to more than the limit of {max_bytes >> 20:,} MiB")
        yield archive
