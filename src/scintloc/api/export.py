"""`export`: write a model as ONNX, or as C99 for a microcontroller."""

from pathlib import Path
from typing import Any

from scintloc._version import __version__
from scintloc.estimators.registry import load_model
from scintloc.exporters.c_files import write_c_files
from scintloc.exporters.calibration import embed_calibration
from scintloc.exporters.onnx_graph import build_onnx_model
from scintloc.exporters.tracing import trace_program
from scintloc.exporters.vectors import generate_test_vectors
from scintloc.io.paths import check_outputs
from scintloc.options.base import accept_options
from scintloc.options.export import ExportOptions
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically

DEFAULT_STEM = "scintloc_model"
_FORMATS_BY_EXTENSION = {".onnx": "onnx", ".c": "c", ".h": "c"}


@accept_options(ExportOptions)
def export(options: ExportOptions) -> dict[str, Any]:
    """Write a model's whole computation, from sensor values to the result columns and `status`.

    Returns
    -------
    dict
        `files` lists the paths written. For ONNX, `file_bytes` is the file's size. For C, `table_bytes` is the size of
        the weights and tables, and `work_bytes` that of the work array on the stack.
    """
    out = Path(options.out)
    implied_format = _FORMATS_BY_EXTENSION.get(out.suffix.lower())
    output_format = implied_format if options.format is None else options.format.strip().lower()
    if output_format not in ("onnx", "c"):
        raise InputError("give the format as onnx or c" + (f", not {output_format!r}" if output_format else ""))
    if implied_format not in (None, output_format):
        raise InputError(f"{out} is not a name for the format {output_format}")
    if output_format == "onnx" and out.is_dir():
        out /= f"{DEFAULT_STEM}.onnx"
    check_outputs(options.model, options.calibration, files=[out])
    if isinstance(options.model, str | Path) and not Path(options.model).is_file():
        raise InputError(f"there is no model file {options.model}: make one with `scintloc train DETECTOR --out MODEL`")
    model: Any = load_model(options.model)
    if missing := [name for name in ("compute", "inputs", "statuses", "get_examples") if not hasattr(model, name)]:
        raise InputError(f"the method {model.method} cannot be exported: its class has no {', '.join(missing)}")
    metadata = {
        "method": model.method,
        "detector": f"{model.detector.name} ({model.detector.fingerprint})",
        "training seed": str(model.record.get("seed")),
        "scintloc": __version__,
    }
    if options.calibration is not None:
        model, metadata["calibration"] = embed_calibration(model.detector, model, options.calibration)
    program = trace_program(model.compute, model.inputs, model.statuses)
    if output_format == "c":
        path = out if implied_format else out / f"{DEFAULT_STEM}.c"
        return write_c_files(program, generate_test_vectors(model.compute, model.get_examples()), path, metadata)
    content = build_onnx_model(program, metadata).SerializeToString()
    with write_atomically(out) as temporary_path:
        temporary_path.write_bytes(content)
    return {"files": [out], "file_bytes": len(content)}
