"""`scintloc export`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.options.export import ExportOptions

_SIZE_LABELS = {"file_bytes": "file", "table_bytes": "weights and tables", "work_bytes": "work array, on the stack"}


@define_command(ExportOptions)
def export(options: ExportOptions) -> None:
    """Write a model as ONNX, or as C99 that needs no library and allocates nothing."""
    result = options.apply(scintloc.export)
    print("Wrote " + ", ".join(map(str, result.pop("files"))))
    for name, size in result.items():
        print(f"  {_SIZE_LABELS[name]}: {size:,} bytes")
