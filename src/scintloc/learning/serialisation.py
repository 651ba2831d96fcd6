"""Convert nested objects to named arrays and back, for model files, calibration files and cached tables.

Each value has a dotted key, such as `plate0.folding.orders`. An object or a container also stores a type tag, at
`KEY.kind`. Tags and keys are declared with `serialisable`, so renaming a class or a field changes no file.
Deserialisation constructs only declared classes: nothing is pickled.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

type Arrays = Mapping[str, np.ndarray]

TAG_KEY = "kind"
# The tag of each declared class, and its fields' names by stored key.
_SCHEMAS: dict[type, tuple[str, dict[str, str]]] = {}
_CLASSES: dict[str, type] = {}


def serialisable[Class: type](tag: str, keys: str) -> Callable[[Class], Class]:
    """Declare the stored form of a dataclass or a named tuple.

    Parameters
    ----------
    tag
        The type tag, which is unique among all classes.
    keys
        The stored key of each positional field, in the fields' order and separated by spaces. A field that is added
        later needs a default, which is used for files that lack its key.
    """

    def declare_class(cls: Any) -> Any:
        if _CLASSES.setdefault(tag, cls).__module__ != cls.__module__ or TAG_KEY in keys.split():
            raise ValueError(f"{cls.__name__}: the tag {tag!r} is already in use, or a key is {TAG_KEY!r}")
        _CLASSES[tag], _SCHEMAS[cls] = cls, (tag, dict(zip(keys.split(), cls.__match_args__, strict=True)))
        return cls

    return declare_class


def serialise(values: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Flatten arrays, numbers, strings, None, tuples, lists, dictionaries and `serialisable` objects, at any depth."""
    arrays = {}
    for key, value in values.items():
        if not isinstance(key, str) or "." in key or key in ("", TAG_KEY):
            raise TypeError(f"cannot store the key {key!r} in {prefix!r}: use a string with no dot, but not 'kind'")
        if isinstance(value, np.ndarray | np.generic | str | int | float):
            arrays[prefix + key] = np.asarray(value)
            continue
        if type(value) in _SCHEMAS:
            tag, names = _SCHEMAS[type(value)]
            children = {child_key: getattr(value, name) for child_key, name in names.items()}
        elif type(value) in (tuple, list):
            tag, children = type(value).__name__, {str(index): item for index, item in enumerate(value)}
        elif value is None or isinstance(value, dict):
            tag, children = "none" if value is None else "dict", value or {}
        else:
            raise TypeError(
                f"cannot store {prefix}{key}, a {type(value).__name__}: use arrays, numbers, strings, None, tuples, "
                "lists, dictionaries or a class declared with @serialisable"
            )
        arrays |= {f"{prefix}{key}.{TAG_KEY}": np.array(tag), **serialise(children, f"{prefix}{key}.")}
    return arrays


def deserialise(arrays: Arrays) -> dict[str, Any]:
    """Invert `serialise`. A 0-d array becomes a scalar. Corrupt input raises KeyError, TypeError or ValueError."""
    values, groups = {}, dict[str, dict[str, np.ndarray]]()
    for path, array in arrays.items():
        key, dot, child_path = path.partition(".")
        if dot:
            groups.setdefault(key, {})[child_path] = array
        else:
            values[key] = array if array.ndim else array.item()
    for key, group in groups.items():
        children = deserialise(group)
        match children.pop(TAG_KEY):
            case "none":
                values[key] = None
            case "dict":
                values[key] = children
            case "tuple" | "list" as tag:
                items = [children[str(index)] for index in range(len(children))]
                values[key] = items if tag == "list" else tuple(items)
            case tag:
                names = _SCHEMAS[_CLASSES[tag]][1]
                values[key] = _CLASSES[tag](**{names[child_key]: child for child_key, child in children.items()})
    return values
