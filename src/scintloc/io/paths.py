"""Input path patterns, and the checks on output paths that a command makes before it starts work."""

import re
from collections.abc import Iterable
from glob import glob
from pathlib import Path

from scintloc.runtime.errors import InputError

TABLE_EXTENSIONS = (".csv", ".parquet")
_PATH_WITH_MEMBER = re.compile(r"(.+?\.[a-z]\w*):(.+)", re.IGNORECASE)


def match_input_files(source: str | Path) -> tuple[list[Path], str]:
    """Return the files that `source` refers to, and the member to read in each ("" if it names none).

    `source` is a path or a glob pattern such as DataR_CH*.BIN, with an optional member: run.root:events is the tree
    `events` in run.root. If no file matches, the result is `source` itself.
    """
    candidates = [(str(source), "")]
    if match := _PATH_WITH_MEMBER.fullmatch(str(source)):
        candidates.append((match[1], match[2]))
    for pattern, member in candidates:
        if names := [pattern] if Path(pattern).exists() else sorted(glob(pattern)):  # noqa: PTH207
            return [Path(name) for name in names], member
    return [Path(source)], ""


def get_sidecar_path(path: str | Path) -> Path:
    """Return the path of a CSV file's provenance: results.csv has results.csv.json."""
    return Path(f"{path}.json")


def check_outputs(
    *inputs: object,
    table: str | Path | None = None,
    report: str | Path | None = None,
    files: Iterable[str | Path | None] = (),
) -> None:
    """Raise an `InputError` if an output has an unsupported extension, or would overwrite an input or another output.

    `files` are outputs with any extension. Outputs that are None and `inputs` that are not paths are ignored.
    """
    if table is not None and Path(table).suffix.lower() not in TABLE_EXTENSIONS:
        raise InputError(f"cannot write {table}: a table's name must end in {' or '.join(TABLE_EXTENSIONS)}")
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {report}: a report's name must end in .html")
    if not (outputs := [Path(output) for output in (table, report, *files) if output is not None]):
        return
    protected = [path for source in inputs if isinstance(source, str | Path) for path in match_input_files(source)[0]]
    for output in outputs:
        for path in protected:
            if _is_same_file(output, path) or _is_same_file(get_sidecar_path(output), path):
                raise InputError(f"writing {output} would overwrite {path}: choose another name")
        protected.append(output)


def _is_same_file(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve() or (first.exists() and second.exists() and first.samefile(second))
