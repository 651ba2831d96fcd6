"""Finished shards, stored beside the output until it is complete, so that an interrupted run can resume."""

import glob
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically
from scintloc.runtime.sources import hash_module_sources
from scintloc.simulation.engine import Engine, hash_values

_FORMAT = 1
_CRC_BYTES = 4


class Checkpoint:
    """A directory whose name is a hash of all inputs of its shards, so that no other run can load them."""

    def __init__(self, out: Path, engine: Engine, requested_seed: int | None) -> None:
        code = [hash_module_sources(type(part).__module__) for part in (engine, engine.job)]
        key = hash_values(_FORMAT, engine.configuration, engine.settings, requested_seed, code)
        self._out, self._requested_seed = out, requested_seed
        self.directory = out.with_name(f"{out.name}.{key[:10]}.shards")

    def resume(self, engine: Engine) -> Engine:
        """If this run was interrupted, delete its partial output and, unless a seed was requested, restore its seed.

        Returns the engine to use. Call it before the new output is opened.
        """
        if (seed := self._read_seed()) is None:
            return engine
        for path in self._out.parent.glob(f".{glob.escape(self._out.stem)}.????????.part{self._out.suffix}"):
            path.unlink(missing_ok=True)
        return replace(engine, job=replace(engine.job, seed=seed)) if self._requested_seed is None else engine

    @contextmanager
    def open_run(self, seed: int, shard_count: int) -> Iterator[None]:
        """Create or reuse the directory. An `InputError` in the block is extended with the number of saved shards."""
        if self._read_seed() != seed:
            self.remove()
            with write_atomically(self.directory / "seed") as temporary_path:
                temporary_path.write_text(str(seed))
        if saved := self.count_shards():
            print(f"Resuming: {saved} of {shard_count} shards are already in {self.directory}", file=sys.stderr)
        try:
            yield
        except InputError as error:
            if saved := self.count_shards():
                advice = f"{saved} of {shard_count} shards are saved in {self.directory}: the same command resumes"
                raise InputError(f"{error}\n{advice}") from None
            self.remove()
            raise

    def count_shards(self) -> int:
        return sum(1 for _ in self.directory.glob("[0-9]*.arrow"))

    def load_shard(self, index: int) -> pd.DataFrame | None:
        """A saved shard, or None if it is missing or corrupt."""
        try:
            content = memoryview(self._get_path(index).read_bytes())
        except FileNotFoundError:
            return None
        body = content[:-_CRC_BYTES]
        return pa.ipc.open_stream(body).read_pandas() if body and _compute_crc(body) == content[-_CRC_BYTES:] else None

    def save_shard(self, index: int, result: pd.DataFrame) -> None:
        body = pa.ipc.serialize_pandas(result, nthreads=1, preserve_index=False)
        with write_atomically(self._get_path(index)) as temporary_path, temporary_path.open("wb") as file:
            file.writelines([body, _compute_crc(body)])

    def remove(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _read_seed(self) -> int | None:
        with suppress(OSError, ValueError):
            return int((self.directory / "seed").read_text())
        return None

    def _get_path(self, index: int) -> Path:
        return self.directory / f"{index:06}.arrow"


def _compute_crc(body: memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CRC_BYTES)
