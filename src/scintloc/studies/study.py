"""A study in progress: its directory, its completed steps, and its tables."""

import json
import sys
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from scintloc._version import __version__
from scintloc.detector.description import Description
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import write_batches
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically
from scintloc.studies.comparison import compare_with_paper

SETTINGS_FILE = "study.json"
REPORT_FILE = "report.html"


@dataclass(frozen=True, eq=False)
class Study[Kind: Description]:
    """The validated options of `reproduce`, and the tables written so far."""

    name: str
    directory: Path
    detector: Kind
    uses_paper_detector: bool
    quick: bool
    engine: str
    replicas: int
    seed: int
    workers: int | None = None
    all_trees: bool = False
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the steps depend on. `replicas` and `all_trees` only add steps."""
        return {
            "study": self.name,
            "detector": self.detector.fingerprint,
            "quick": self.quick,
            "engine": self.engine,
            "seed": self.seed,
            "version": __version__,
        }

    def prepare_directory(self) -> None:
        """Start in a new or empty directory, or resume in one that holds a study with the same settings."""
        settings_path = self.directory / SETTINGS_FILE
        if self.directory.is_file():
            raise InputError(f"{self.directory} is a file: a study needs a directory")
        if not settings_path.exists():
            if existing := [name for name in (REPORT_FILE, "tables", "steps") if (self.directory / name).exists()]:
                raise InputError(
                    f"{self.directory} already holds {', '.join(existing)} but no study: use another directory"
                )
            with write_atomically(settings_path) as temporary_path:
                temporary_path.write_text(json.dumps(self.settings, indent=1))
        try:
            stored = dict(json.loads(settings_path.read_bytes()))
        except ValueError, TypeError:
            raise InputError(f"{settings_path} is damaged, so the study cannot resume: use another directory") from None
        if changed := [f"{key} {stored.get(key)}" for key, value in self.settings.items() if stored.get(key) != value]:
            raise InputError(f"{self.directory} holds a study with {', '.join(changed)}: use another directory")

    def derive_seed(self, *labels: object) -> int:
        """An independent seed for the simulation or fit that `labels` identify."""
        return zlib.crc32(repr((self.seed, *map(str, labels))).encode()) >> 1

    def get_step_path(self, name: str) -> Path:
        """The path for a step's file, such as a model."""
        return self.directory / "steps" / name

    def run_step(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the table from `compute`, or the one that an earlier run stored. Its index and attrs are dropped."""
        path = self.get_step_path(f"{name}.parquet")
        with suppress(OSError, pa.ArrowException):  # a missing or damaged step is recomputed
            return pd.read_parquet(path)
        start_time = time.perf_counter()
        table = compute().reset_index(drop=True)
        table.attrs = {}
        with write_atomically(path) as temporary_path:
            table.to_parquet(temporary_path)
        print(f"{name}: {time.perf_counter() - start_time:.1f} s", file=sys.stderr, flush=True)
        return table

    def write_table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Write tables/NAME.csv, and return the table."""
        settings = {**self.settings, "replicas": self.replicas}
        record = build_provenance("reproduce", self.detector, seed=self.seed, engine=self.engine, settings=settings)
        write_batches([table], self.directory / "tables" / f"{name}.csv", record)
        self.tables[name] = table
        return table

    def write_comparison(
        self, name: str, values: pd.DataFrame, paper: Mapping[tuple, float], explain: Callable[[Mapping[str, Any]], str]
    ) -> pd.DataFrame:
        """Write and return the result of `compare_with_paper`. `explain` is used only for the paper's own set-up."""

        def explain_difference(row: Mapping[str, Any]) -> str:
            if not self.uses_paper_detector:
                return "This is not the paper's detector."
            return "A quick run has less data and training than the paper's." if self.quick else explain(row)

        return self.write_table(name, compare_with_paper(values, paper, explain_difference))


def measure_cpu_time[Result](function: Callable[..., Result], *args: Any, **kwargs: Any) -> tuple[Result, float]:
    """Return the result of the call, and its CPU time over all threads in seconds."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start
