"""From a preset's name, a YAML file or a dictionary to a validated description."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from scintloc.detector.description import FORMAT_VERSION, KINDS, Description
from scintloc.runtime.errors import InputError

DetectorLike = str | Path | Mapping[str, Any] | Description

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.yaml"))}
MAX_BYTES = 8_000_000
MAX_DEPTH = 12
MAX_VALUES = 1_000_000
_MAX_LISTED_ERRORS = 5


def load_detector(detector: DetectorLike) -> Description:
    """Load and validate the description of a detector.

    Parameters
    ----------
    detector : str, Path, mapping or Description
        A preset's name, a YAML file, or the same fields in a mapping. With the field `base: yso-array`, the other
        fields replace those of that preset.

    Returns
    -------
    Description
        An instance of the class that is registered for the field `kind`.
    """
    if isinstance(detector, Description):
        return detector
    if isinstance(detector, Mapping):
        return _validate_fields(dict(detector), "the description")
    path = PRESETS.get(str(detector).lower(), Path(detector))
    if not path.is_file():
        raise InputError(f"{str(detector)!r} is neither a file nor a preset ({', '.join(PRESETS)})")
    return _validate_fields({"name": path.stem, **_read_yaml(path)}, str(detector))


def load_kind[Kind: Description](detector: DetectorLike, kind: type[Kind], operation: str) -> Kind:
    """`load_detector`, raising an `InputError` that names `operation` unless the result is an instance of `kind`."""
    description = load_detector(detector)
    if not isinstance(description, kind):
        expected = " or ".join(sorted(name for name, other in KINDS.get_all().items() if issubclass(other, kind)))
        raise InputError(
            f"{operation} needs a detector of kind {expected}, but {description.name} is of kind {description.kind}"
        )
    return description


class _StrictLoader(yaml.CSafeLoader):
    """Rejects a duplicate key, which in PyYAML silently replaces the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in keys:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is a duplicate key", problem_mark=key.start_mark)
                keys.add(key.value)
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_BYTES // 10**6} MB for a description")
    text = path.read_bytes()
    try:
        _check_document_size(text, path)
        fields = yaml.load(text, _StrictLoader)
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        mark = getattr(error, "problem_mark", None)
        location = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{location} is not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a description: start from `scintloc show yso-array --yaml`")
    return fields


def _check_document_size(text: bytes, path: Path) -> None:
    """Check the depth and the value count of the document with its aliases expanded, before it is constructed."""
    value_count = 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _StrictLoader):
        value_count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            sizes[anchor] = value_count - start_count
        if len(open_collections) > MAX_DEPTH or value_count > MAX_VALUES:
            raise InputError(f"{path} exceeds the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")


def _normalise_keys(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"the description exceeds the limit of {MAX_DEPTH} levels")
    if isinstance(value, dict):
        return {str(key).strip().lower(): _normalise_keys(item, depth + 1) for key, item in value.items()}
    return [_normalise_keys(item, depth + 1) for item in value] if isinstance(value, list) else value


def _validate_fields(fields: dict[str, Any], origin: str) -> Description:
    fields = _normalise_keys(fields)
    if "base" in fields:
        base = str(fields.pop("base")).lower()
        if base not in PRESETS:
            raise InputError(f"{origin}: base must be a preset ({', '.join(PRESETS)}), not {base!r}")
        fields = _read_yaml(PRESETS[base]) | {"name": "detector"} | fields
    if (kind := KINDS.get(str(fields.get("kind")))) is None:
        raise InputError(f"{origin}: kind must be one of {', '.join(sorted(KINDS.get_all()))}")
    if isinstance(fields.get("format"), int) and fields["format"] > FORMAT_VERSION:
        raise InputError(f"{origin} is in format {fields['format']}, from a later scintloc: upgrade to read it")
    try:
        return kind.model_validate(fields | {"kind": kind.model_fields["kind"].default})
    except ValidationError as error:
        raise InputError(f"{origin}: {format_validation_error(error)}") from None


def format_validation_error(error: ValidationError) -> str:
    """Format pydantic's errors, each with the path of its field."""
    messages = {"extra_forbidden": "unknown key", "missing": "this is required"}
    problems = []
    for detail in error.errors()[:_MAX_LISTED_ERRORS]:
        location = ".".join(str(part) for part in detail["loc"])
        message = messages.get(detail["type"], detail["msg"].removeprefix("Value error, "))
        problems.append(f"{location}: {message}" if location else message)
    return "\n  ".join(problems)
