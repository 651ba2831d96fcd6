"""The three files of a model in C: its header, its source and its test vectors."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from scintloc.exporters.c_body import FunctionBody, format_c_float
from scintloc.exporters.program import Program
from scintloc.exporters.vectors import TOLERANCE, Vectors
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically

_MARKER = "/* Written by scintloc export."
_TEMPLATES = {".c": "source.jinja", ".h": "header.jinja", "_test.c": "test.jinja"}
_NUMBERS_PER_LINE = 8
_STEM = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]*")
_STANDARD_HEADERS = ("math", "stdint", "stdio")


def write_c_files(program: Program, vectors: Vectors, path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    """For a `path` NAME.c or NAME.h, write both and NAME_test.c. Return the `files`, `table_bytes` and `work_bytes`."""
    directory, stem = path.parent, path.stem
    if not _STEM.fullmatch(stem) or stem.lower() in _STANDARD_HEADERS:
        raise InputError(f"{stem!r} cannot name C files: use letters, digits, _ and -, and no standard header's name")
    if directory.is_file():
        raise InputError(f"{directory} is a file: give a directory, or a name that ends in .c")
    paths = [directory / (stem + suffix) for suffix in _TEMPLATES]
    for target in paths:
        if target.is_file() and target.stat().st_size and not target.read_bytes().startswith(_MARKER.encode()):
            raise InputError(f"{target} already exists, and export did not write it: choose another name")
    body = FunctionBody(program)
    with ExitStack() as stack:
        for target, text in zip(paths, _render_templates(program, body, vectors, stem, metadata), strict=True):
            stack.enter_context(write_atomically(target)).write_text(text, "ascii")
    table_bytes = sum(values.nbytes for values in body.tables.values())
    return {"files": paths, "table_bytes": table_bytes, "work_bytes": 4 * body.work_size}


def _render_templates(
    program: Program, body: FunctionBody, vectors: Vectors, stem: str, metadata: Mapping[str, str]
) -> list[str]:
    import jinja2

    name = ("" if stem[0].isalpha() else "model_") + re.sub(r"\W", "_", stem)  # the prefix of every identifier
    notes = "".join(f"\n   {key}: {_sanitise_text(text)}" for key, text in metadata.items())
    rows = zip(*(vectors.results[output] for output in program.outputs), strict=True)
    fields = {
        "banner": f"{_MARKER}{notes} */",
        "name": name,
        "stem": stem,
        "inputs": {argument: list(map(_sanitise_text, columns)) for argument, columns in program.inputs.items()},
        "parameters": ", ".join(
            f"const float {argument}[{name.upper()}_{argument.upper()}]" for argument in program.inputs
        ),
        "outputs": list(program.outputs),
        "statuses": [
            (re.sub(r"\W+", "_", f"{name}_{text}").upper(), _sanitise_text(text)) for text in program.statuses
        ],
        "work_size": body.work_size,
        "helpers": body.helpers,
        "lines": body.lines,
        "tables": [
            (
                "float" if values.dtype.kind == "f" else f"{values.dtype}_t",
                table,
                len(values),
                _format_initialiser(values),
            )
            for table, values in body.tables.items()
        ],
        "vectors": len(vectors.results["status"]),
        "examples": {argument: _format_initialiser(values.ravel()) for argument, values in vectors.inputs.items()},
        "expected": [
            ", ".join(
                str(int(value)) if key == "status" else format_c_float(value)
                for key, value in zip(program.outputs, row, strict=True)
            )
            for row in rows
        ],
        "scales": {output: format_c_float(scale) for output, scale in vectors.scales.items() if output != "status"},
        "tolerance": format_c_float(TOLERANCE),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return [templates.get_template(template).render(fields) for template in _TEMPLATES.values()]


def _sanitise_text(text: str) -> str:
    """Replace each character that could end a C comment or string, or continue a line."""
    return re.sub(r"[^A-Za-z0-9 _.,:;=()%+-]", "_", text)


def _format_initialiser(values: np.ndarray) -> str:
    texts = list(map(format_c_float if values.dtype.kind == "f" else str, values.tolist()))
    lines = (", ".join(texts[start : start + _NUMBERS_PER_LINE]) for start in range(0, len(texts), _NUMBERS_PER_LINE))
    return ",\n".join(f"    {line}" for line in lines)
