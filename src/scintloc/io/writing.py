"""Writing CSV and Parquet files one batch at a time."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from scintloc.io.columns import compute_batch_size
from scintloc.io.paths import get_sidecar_path
from scintloc.io.provenance import PROVENANCE_KEY, to_json
from scintloc.runtime.files import write_atomically

# A spreadsheet evaluates a cell that starts with one of these characters, unless the cell is a number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_csv(batches: Iterable[pd.DataFrame], path: Path, provenance: Mapping[str, Any] | None) -> None:
    """Write the table to `path`, and `provenance` to its sidecar file."""
    with write_atomically(path) as temporary_path:
        with temporary_path.open("wb") as stream:
            for index, table in enumerate(_convert_batches(batches)):
                if index == 0:
                    header = io.StringIO()
                    csv.writer(header).writerow(_escape_formulas(pa.array(table.column_names, pa.string())).to_pylist())
                    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
                stream.write(_encode_rows(table))
        if provenance is None:
            get_sidecar_path(path).unlink(missing_ok=True)
            return
        with write_atomically(get_sidecar_path(path)) as temporary_sidecar:
            temporary_sidecar.write_text(to_json(provenance) + "\n", encoding="utf-8")


def _encode_rows(table: pa.Table) -> pa.Buffer:
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            table = table.set_column(index, field.name, _escape_formulas(table.column(index)))

    def encode_table(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False, quoting_style=quoting))
        return sink.getvalue()

    try:
        return encode_table("none")
    except pa.ArrowInvalid:  # a cell contains a comma, a quote or a line break
        return encode_table("needed")


def _escape_formulas(cells: Any) -> Any:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate."""
    from pyarrow import compute

    is_formula = compute.match_substring_regex(cells, _FORMULA)
    if not compute.any(is_formula).as_py():
        return cells
    is_formula = compute.and_not(is_formula, compute.match_substring_regex(cells, _SIGNED_NUMBER))
    return compute.if_else(is_formula, compute.utf8_replace_slice(cells, 0, 0, "'"), cells)


def write_parquet(batches: Iterable[pd.DataFrame], path: Path, provenance: Mapping[str, Any] | None) -> None:
    """Write the table to `path`, with `provenance` in its metadata."""
    with write_atomically(path) as temporary_path:
        writer = None
        try:
            for table in _merge_row_groups(_convert_batches(batches)):
                if writer is None:
                    writer = _create_writer(temporary_path, table.schema)
                elif (
                    schema := pa.schema(map(_promote_field, writer.schema, table.schema, strict=True))
                ) != writer.schema:
                    writer.close()
                    writer = _rewrite_file(temporary_path, schema)
                writer.write_table(table.cast(writer.schema, safe=False))
            writer = writer or _create_writer(temporary_path, pa.schema([]))
            if provenance is not None:
                writer.add_key_value_metadata({PROVENANCE_KEY: to_json(provenance)})
        finally:
            if writer is not None:
                writer.close()


def _create_writer(path: Path, schema: pa.Schema) -> Any:
    from pyarrow import parquet

    # Floating-point values seldom repeat, and trying dictionary encoding on them would take most of the time.
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return parquet.ParquetWriter(path, schema, use_dictionary=dictionary_columns)


def _merge_row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Concatenate small tables, since each row group costs space and time."""
    pending: list[pa.Table] = []
    row_count = 0
    for table in tables:
        if pending and (table.schema != pending[0].schema or row_count >= compute_batch_size(table.num_columns) // 2):
            yield pa.concat_tables(pending)
            pending, row_count = [], 0
        pending.append(table)
        row_count += len(table)
    if pending:
        yield pa.concat_tables(pending)


def _promote_field(first: pa.Field, second: pa.Field) -> pa.Field:
    """Return a field that holds both types: a user's column may start with integers and go on to floats or text."""
    if first == second:
        return first
    try:
        return pa.unify_schemas([pa.schema([first]), pa.schema([second])], promote_options="permissive").field(0)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return first.with_type(pa.large_string())


def _rewrite_file(path: Path, schema: pa.Schema) -> Any:
    """Rewrite the rows of `path` in `schema`, and return the open writer."""
    from pyarrow import parquet

    previous_path = path.replace(path.with_suffix(".previous"))
    try:
        writer = _create_writer(path, schema)
        with parquet.ParquetFile(previous_path) as file:
            for group in range(file.num_row_groups):
                writer.write_table(file.read_row_group(group).cast(schema, safe=False))
        return writer
    finally:
        previous_path.unlink()


def _convert_batches(batches: Iterable[pd.DataFrame]) -> Iterator[pa.Table]:
    names = None
    for batch in batches:
        if names is None:
            names = list(batch.columns)
        elif difference := set(batch.columns) ^ set(names):
            raise ValueError(f"a batch has other columns than the first: {difference}")
        if batch.attrs:  # pandas would copy them for every column
            batch = pd.DataFrame(batch, copy=False)
        yield pa.table([_convert_column(batch[name]) for name in names], names=list(map(str, names)))


def _convert_column(cells: pd.Series) -> pa.Array:
    """Nested, categorical and mixed columns become text."""
    try:
        column = pa.array(cells, from_pandas=True)
        if not (pa.types.is_nested(column.type) or pa.types.is_dictionary(column.type)):
            return column
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
        pass
    return pa.array(cells.astype("string"), from_pandas=True)
