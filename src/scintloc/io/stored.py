"""The file format of models and calibrations: an NPZ archive of numeric arrays and one JSON header."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.io.npz import NPZ_ERRORS, open_npz
from scintloc.io.provenance import to_json
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically

FORMAT_VERSION = 1
MAX_BYTES = 2**31  # uncompressed
_HEADER_KEY = "__header__"


@dataclass(frozen=True, eq=False)
class StoredFile:
    """`kind` is "model" or "calibration". `record` is its provenance, and `header` any other JSON data."""

    kind: str
    record: dict[str, Any]
    header: dict[str, Any]
    arrays: Mapping[str, np.ndarray]

    @property
    def detector(self) -> Description:
        return load_detector(self.record["detector"])

    def require_detector(self, detector: Description) -> None:
        """Raise an `InputError` unless `detector` has the recorded fingerprint."""
        if self.record["fingerprint"] != detector.fingerprint:
            name = self.record["detector"].get("name")
            raise InputError(f"the {self.kind} was made for another detector ({name}), not for this {detector.name}")

    def save(self, path: str | Path) -> None:
        text = to_json({"format": FORMAT_VERSION, "kind": self.kind, "record": self.record, "header": self.header})
        members: dict[str, Any] = {**self.arrays, _HEADER_KEY: np.frombuffer(text.encode(), np.uint8)}
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            np.savez_compressed(stream, allow_pickle=False, **members)


def read_stored_file(path: str | Path, kind: str) -> StoredFile:
    """Read a file of this `kind`. The archive's checksums detect damage, and nothing is unpickled."""
    Path(path).open("rb").close()  # a missing or unreadable file is an OSError, not a damaged archive
    try:
        with open_npz(Path(path), MAX_BYTES) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop(_HEADER_KEY).tobytes())
        is_newer = header["format"] > FORMAT_VERSION
        stored = StoredFile(header["kind"], dict(header["record"]), dict(header["header"]), arrays)
    except (*NPZ_ERRORS, MemoryError) as error:
        raise InputError(f"{path} is damaged, or is not a scintloc {kind} ({error})") from None
    if is_newer:
        raise InputError(f"{path} is in format {header['format']}, from a later scintloc: upgrade to read it")
    if stored.kind != kind:
        raise InputError(f"{path} is a {stored.kind}, not a {kind}")
    return stored
