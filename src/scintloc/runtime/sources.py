"""Hashes of the code that a cached result depends on. Neither hash reads import statements."""

import hashlib
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from scintloc.runtime import IMPORT_TIME_NS

#: The lower layers of the package, lowest first. import-linter checks that none imports from a later one.
LAYERS = (
    *("runtime", "physics", "inference", "detector", "io", "transport", "response"),
    *("options", "simulation", "learning", "estimators", "particles", "sources"),
)
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_VERSIONED_PACKAGES = {"numpy", "numba", *sys.stdlib_module_names}


@cache
def hash_module_sources(module: str) -> str:
    """Hash every file that `module` is allowed to import: those of its own layer and of all lower layers.

    For a module of another distribution, that is all of scintloc and all of the module's top-level package.
    """
    package, layer, *_ = *module.split("."), ""
    if package == "scintloc" and layer in LAYERS:
        roots = [_PACKAGE_DIRECTORY / name for name in LAYERS[: LAYERS.index(layer) + 1]]
    else:
        roots = [_PACKAGE_DIRECTORY]
    if package != "scintloc":
        file = getattr(sys.modules.get(package), "__file__", None)
        if file is None:  # defined interactively, so no other process has the same code
            return uuid.uuid4().hex
        roots.append(Path(file).parent if Path(file).stem == "__init__" else Path(file))
    digest = hashlib.sha256()
    for root in roots:
        for path in sorted(root.rglob("*.py"), key=str) if root.is_dir() else [root]:
            if IMPORT_TIME_NS < path.stat().st_mtime_ns <= time.time_ns():  # the loaded code may differ from the file
                return uuid.uuid4().hex
            digest.update(hashlib.sha256(path.read_bytes()).digest() + str(path).removeprefix(str(root)).encode())
    return digest.hexdigest()


def hash_function(function: Callable[..., Any], *argument_classes: type) -> str:
    """Hash the bytecode of `function` and every function, class and constant that it refers to, directly or not.

    These loaded objects are what Numba compiles, however they were imported.
    """
    tokens = _describe_value((function, *argument_classes), (), set())
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest()


def _describe_value(value: Any, names: tuple[str, ...], visited: set[Any]) -> Iterator[str]:
    """`names` are the attributes that the referring code may read from `value`, if it is a module."""
    value = getattr(value, "py_func", value)
    if isinstance(value, ModuleType):
        yield value.__name__
        if _is_own_code(value.__name__) and (value, names) not in visited:
            visited.add((value, names))
            yield from _describe_namespace(vars(value), names, visited)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_argcount, value.co_exceptiontable))
        yield from _describe_value(value.co_consts, (), visited)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        yield f"{len(value)}{getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe_value(item, names, visited)
    elif hasattr(value, "__qualname__"):
        yield f"{getattr(value, '__module__', '')}.{value.__qualname__}"
        yield repr((getattr(value, "_fields", None), getattr(value, "_field_defaults", None)))
        if isinstance(value, FunctionType) and _is_own_code(value.__module__) and value not in visited:
            visited.add(value)
            names = _list_names(value.__code__)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            yield repr(getattr(value, "jit_options", None))
            yield from _describe_value((value.__code__, value.__defaults__, cells), names, visited)
            yield from _describe_namespace(value.__globals__, names, visited)
    else:
        yield repr(value)


def _describe_namespace(namespace: dict[str, Any], names: tuple[str, ...], visited: set[Any]) -> Iterator[str]:
    for name in names:
        if name in namespace:
            yield name
            yield from _describe_value(namespace[name], names, visited)


def _list_names(code: CodeType) -> tuple[str, ...]:
    nested = (name for item in code.co_consts if isinstance(item, CodeType) for name in _list_names(item))
    return (*code.co_names, *nested)


def _is_own_code(module: str) -> bool:
    """False for the libraries that a cache key identifies by their version."""
    return module.partition(".")[0] not in _VERSIONED_PACKAGES
