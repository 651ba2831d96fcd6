"""The only module that uses Numba's private interfaces. Each use saves time, and `jit` works without any of them.

`benchmarks/compilation.py` measures the time saved.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, compiler, registry, serialize, types
from numba.core.imputils import lower_builtin
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global

from scintloc.runtime.cache import get_cache_directory
from scintloc.runtime.files import write_atomically
from scintloc.runtime.sources import hash_function

_TESTED_SERIES = "0.68."
_CHECKSUM_BYTES = 32
_COMPILER_SOURCES = [Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "numba_internals.py")]


class _UnoptimisedLibrary(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def register_helper(function: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call `function`, with positional arguments. `options` are those of `numba.njit`.

    The function is translated once, and optimised only inside each kernel. `numba.extending.register_jitable` would
    generate its machine code again in every caller above it, and once more for each literal argument.
    """
    target = registry.cpu_target

    @cache
    def translate(arguments: tuple[types.Type, ...]) -> Any:
        flags: Any = compiler.Flags()
        target.options.parse_as_flags(flags, {"nopython": True, "no_cpython_wrapper": True, "_nrt": False, **options})
        flags.no_compile = True
        library = _UnoptimisedLibrary(target.target_context.codegen(), function.__qualname__)
        return compiler.compile_extra(
            target.typing_context, target.target_context, function, arguments, None, flags, {}, library=library
        )

    class _Call(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else translate(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(_Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def _lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        translated = translate(tuple(signature.args))
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, arguments)


class _KernelCache(caching.NullCache):
    """One file per kernel and signature, which starts with its checksum. Any failure only costs a compilation.

    Numba's own cache ignores changes to the functions that a kernel calls, and would run corrupt machine code. It also
    numbers its files from a shared index, so two processes can load each other's kernels.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _get_path(self, signature: Any) -> Path:
        key = (
            signature,
            hash_function(self._function, *_list_tuple_classes(signature)),
            _COMPILER_SOURCES,
            registry.cpu_target.target_context.codegen().magic_tuple(),
            [library.__version__ for library in (numba, llvmlite, np)],
            [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT", "PYVERSION")],
        )
        name = f"{self._function.__name__}-{sha256(repr(key).encode()).hexdigest()[:24]}.nbc"
        return get_cache_directory() / "kernels" / self._function.__module__ / name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            content = self._get_path(sig).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if sha256(payload).digest() == checksum:
                rtsys.initialize(target_context)  # Numba would import its whole compiler here
                return compiler.CompileResult._rebuild(target_context, *serialize.cloudpickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(Exception):
            if not cres.library.has_dynamic_globals:  # these are addresses in this process
                payload = serialize.dumps(cres._reduce())
                with write_atomically(self._get_path(sig)) as temporary_path:
                    temporary_path.write_bytes(sha256(payload).digest() + payload)


def _list_tuple_classes(argument_types: Any) -> Iterator[type]:
    """Numba names a named tuple's type without its field names, which the machine code depends on."""
    for item in argument_types:
        argument_type: Any = item
        if isinstance(item, types.BaseNamedTuple):
            yield argument_type.instance_class
        if isinstance(item, types.BaseTuple):
            yield from _list_tuple_classes(argument_type.types)


def create_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, with a disk cache."""
    options["_nrt"] = True  # a kernel would otherwise inherit its caller's value
    dispatcher: Any = numba.njit(function, **options)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT
        dispatcher._cache = _KernelCache(function)
        dispatcher._compilation_chain_init_hook = lambda: None  # it imports every installed Numba extension
    return dispatcher


def check_compatibility() -> None:
    """Compile and run a small kernel through this module. Raise an exception if that fails."""

    def sum_pair(values: np.ndarray, index: int) -> float:
        return values[index] + values[index + 1]

    def sum_pairs(values: np.ndarray) -> float:
        return sum_pair(values.copy(), 0) + sum_pair(values, 1)

    register_helper(sum_pair, forceinline=True)
    if create_kernel(sum_pairs)(np.array([1.0, 2.0, 4.0])) != 9.0:
        raise RuntimeError("a test kernel returned a wrong result")


if not numba.__version__.startswith(_TESTED_SERIES):
    check_compatibility()
