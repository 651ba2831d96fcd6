"""Provenance: the record of how a table was made."""

import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from scintloc._version import __version__
from scintloc.detector.description import Description
from scintloc.io.paths import get_sidecar_path
from scintloc.runtime.errors import InputError

FORMAT_VERSION = 1
PROVENANCE_KEY = "provenance"  # in a frame's attrs, and in Parquet metadata
_LIBRARIES = ("numba", "numpy", "xraylib")


def build_provenance(
    command: str,
    detector: Description | None,
    *,
    seed: int | None = None,
    engine: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the record from which `command` can be repeated. It has no date, so a repeat writes the same bytes."""
    return {
        "format": FORMAT_VERSION,
        "command": command,
        "fingerprint": detector.fingerprint if detector else None,
        "detector": detector.model_dump(mode="json", exclude_none=True) if detector else None,
        "seed": seed,
        "engine": engine,
        "settings": dict(settings or {}),
        "versions": dict(_get_versions()),
    }


@cache
def _get_versions() -> dict[str, str]:
    return {"scintloc": __version__, "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def to_json(record: Mapping[str, Any]) -> str:
    return json.dumps(record, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))


def read_provenance(source: object) -> dict[str, Any] | None:
    """Return the record of a file or data frame that scintloc wrote, and otherwise None."""
    if isinstance(source, pd.DataFrame):
        return source.attrs.get(PROVENANCE_KEY)
    if not isinstance(source, str | Path):
        return None
    try:
        if Path(source).suffix.lower() == ".parquet":
            from pyarrow import parquet

            text = (parquet.read_metadata(source).metadata or {}).get(PROVENANCE_KEY.encode())
        else:
            text = path.read_bytes() if (path := get_sidecar_path(source)).is_file() else None
        record = json.loads(text) if text else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read the provenance of {source}: {error}") from None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        return None
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{source} is in format {record['format']}, from a later scintloc: upgrade to read it")
    return record
