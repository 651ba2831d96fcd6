"""The disk cache of computed tables. It can be deleted, corrupted or shared between processes without harm."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from scintloc.runtime.files import write_atomically
from scintloc.runtime.sources import hash_module_sources

Tables = dict[str, np.ndarray]


def get_cache_directory() -> Path:
    return Path(os.environ.get("SCINTLOC_CACHE") or user_cache_path("scintloc"))


@cache
def _get_library_versions() -> list[str]:
    return [version(name) for name in ("numba", "numpy", "scipy", "xraylib")]


def load_or_build_tables(name: str, key: str, build: Callable[[], Tables], *modules: str) -> Tables:
    """Return the result of `build`, from the disk cache if it has an entry.

    `key` must identify every input of `build`. `modules` name the code that it runs: its own module, and that of the
    detector's class, which may be in another distribution.
    """
    identity = key, [hash_module_sources(module) for module in modules], _get_library_versions()
    path = get_cache_directory() / "tables" / f"{name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.npz"
    # The archive's checksums detect a corrupt file, which is then rebuilt.
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file, np.load(file) as stored:
        return dict(stored)
    tables = build()
    # A full or read-only cache only costs time.
    with suppress(OSError), write_atomically(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **tables)
    return tables
