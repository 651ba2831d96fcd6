"""Compile kernels for an NVIDIA GPU, from the same per-particle functions that the CPU's kernels call."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from scintloc.runtime.errors import InputError, import_optional

DEVICES = ("cpu", "cuda")
_BLOCK_SIZE = 128


def import_numba_cuda() -> ModuleType:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 refers to this alias, which NumPy 2.5 removed
    import_optional("numba_cuda", "cuda")  # without it, numba.cuda is Numba's own retired copy
    return import_optional("numba.cuda", "cuda")


def parse_device(name: str | None) -> str:
    """The normalised device name. The default is always the CPU."""
    device = str(name or "cpu").strip().lower()
    if device not in DEVICES:
        raise InputError(f"unknown device {name!r}: use {' or '.join(DEVICES)}")
    return device


def require_gpu() -> None:
    if not import_numba_cuda().is_available():
        raise InputError("--device cuda found no NVIDIA GPU with a working driver: leave it out to use the CPU")


@cache
def compile_for_cuda(function: Callable[..., Any], device: bool = False) -> Any:
    """A CUDA kernel, or device function, in which each of this package's functions is replaced by its CUDA version."""
    assert isinstance(function, FunctionType)
    names = _translate_globals(function.__globals__, function.__code__.co_names)
    function_copy = FunctionType(function.__code__, {**names, "__name__": function.__module__})
    return import_numba_cuda().jit(function_copy, device=device)


def _floor(value: float) -> float:
    return float(math.floor(value))


def _translate_globals(namespace: dict[str, Any], used_names: tuple[str, ...]) -> dict[str, Any]:
    names = {name: namespace[name] for name in used_names if name in namespace}
    for name, value in names.items():
        if isinstance(value, FunctionType) and value.__module__.startswith("scintloc."):
            names[name] = compile_for_cuda(value, True)
        elif value is np.floor:  # CUDA has only `math.floor`, which on the CPU gives an integer and does not vectorise
            names[name] = compile_for_cuda(_floor, True)
        elif isinstance(value, ModuleType) and value.__name__.startswith("scintloc."):
            names[name] = ModuleType(value.__name__)
            vars(names[name]).update(_translate_globals(vars(value), used_names))
    return names


def copy_to_gpu(value: Any) -> Any:
    """An array, or a tuple of tables, copied to the GPU. Numbers stay as they are."""
    if isinstance(value, np.ndarray):
        return import_numba_cuda().to_device(np.ascontiguousarray(value))
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(copy_to_gpu, value))
    return value


def launch_kernel(kernel: Callable[..., None], thread_count: int, *arguments: Any) -> None:
    """Start at least `thread_count` threads. Copying a result back waits for them."""
    block = min(thread_count, _BLOCK_SIZE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*under-utilization")  # small jobs are valid
        configured = compile_for_cuda(kernel)[-(-thread_count // block), block]
    configured(*arguments)
