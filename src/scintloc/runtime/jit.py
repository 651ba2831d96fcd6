"""The three decorators that compile a function.

- `inline`: a small per-particle function, always inlined into its caller.
- `device`: a larger per-particle function. Like `inline`, it must not allocate, so it also compiles for CUDA.
- `kernel`: an entry point that Python calls. It releases the GIL and is cached on disk.

The first two stay plain Python functions, and are compiled only as part of a kernel that calls them.
"""

import warnings
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

try:
    from scintloc.runtime.numba_internals import create_kernel, register_helper
except Exception as error:
    warnings.warn(
        f"scintloc cannot cache kernels with Numba {numba.__version__} ({error!r}), so each run compiles them again. "
        "Results are unaffected. Upgrade scintloc, or install an earlier Numba",
        stacklevel=1,
    )

    def register_helper(function: Callable[..., Any], **options: Any) -> None:
        register_jitable(**options)(function)

    def create_kernel(function: Callable[..., Any], **options: Any) -> Any:
        return numba.njit(function, **options)


# Sums may be reordered, which lets loops use vector instructions. Infinity and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _register[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    vars(function)["jit_options"] = options  # part of the cache key of each kernel that calls it
    register_helper(function, **options, **_OPTIONS)
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    return _register(function, forceinline=True)


def device[Function: Callable[..., Any]](function: Function) -> Function:
    return _register(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, create_kernel(function, nogil=True, **_OPTIONS))
