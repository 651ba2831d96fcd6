"""The manifest of a run's shards, which is stored in the output's provenance."""

import hashlib
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from scintloc.detector.loading import format_validation_error
from scintloc.runtime.errors import InputError
from scintloc.simulation.engine import Shard

MANIFEST_FORMAT = 1


class Checksum:
    """A hash of the rows' numbers that does not depend on how the rows are split into batches.

    It uses single precision, so that it is the same in CSV and in Parquet, whatever the columns' types.
    """

    def __init__(self, columns: list[str]) -> None:
        self._columns = columns
        self._hash = hashlib.sha256()

    def add(self, rows: pd.DataFrame) -> Checksum:
        selected = rows if list(rows.columns) == self._columns else rows[self._columns]
        # Adding zero converts −0 to 0, which a CSV does not distinguish.
        self._hash.update(np.add(selected.to_numpy(np.float32, na_value=np.nan), np.float32(0), order="C").data)
        return self

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def create_manifest() -> dict[str, Any]:
    return {"format": MANIFEST_FORMAT, "columns": [], "shards": []}


def record_shards(manifest: dict[str, Any], parts: list[Shard], configuration: str, rows: pd.DataFrame) -> None:
    """Add the shards that produced the next `rows` of the output. All parts of one exposure refer to the same rows."""
    entries = manifest["shards"]
    if not entries:
        manifest["columns"] = list(rows.select_dtypes("number").columns)
    first_row = entries[-1]["rows"][1] if entries else 0
    checksum = str(Checksum(manifest["columns"]).add(rows))
    entries.extend(
        {
            "seed": shard.seed,
            "configuration": configuration,
            "items": [shard.start, shard.stop],
            "part": shard.part,
            "primaries": shard.primaries,
            "rows": [first_row, first_row + len(rows)],
            "checksum": checksum,
        }
        for shard in parts
    )


class ShardEntry(BaseModel):
    seed: int
    configuration: str
    items: tuple[int, int]
    part: int
    primaries: int
    rows: tuple[NonNegativeInt, NonNegativeInt]
    checksum: str


class Manifest(BaseModel):
    format: Annotated[int, Field(le=MANIFEST_FORMAT)]
    columns: list[str]
    shards: Annotated[list[ShardEntry], Field(min_length=1)]


def read_manifest(record: dict[str, Any], origin: str) -> Manifest | None:
    if "manifest" not in record:
        return None
    try:
        return Manifest.model_validate(record["manifest"])
    except ValidationError as error:
        raise InputError(f"cannot read the manifest of {origin}: {format_validation_error(error)}") from None
