import subprocess
import sys

import numpy as np
import pytest

from scintloc.runtime import numba_internals
from scintloc.runtime.jit import inline, kernel


@inline
def halve(value):
    return value / 2


def halve_sum(values):
    return halve(values[0] + values[1])


@pytest.fixture
def run_new_kernel(tmp_path, monkeypatch):
    """Run a small kernel as a new process would. Returns its result, and whether the cache supplied it."""
    monkeypatch.setenv("SCINTLOC_CACHE", str(tmp_path / "cache"))

    def run(dtype=float):
        dispatcher = kernel(halve_sum)
        return dispatcher(np.array([6, 8], dtype)), bool(dispatcher.stats.cache_hits)

    return run


def test_each_signature_is_cached_and_a_corrupt_entry_is_recompiled(run_new_kernel, tmp_path):
    assert run_new_kernel() == (7, False)
    (path,) = tmp_path.rglob("*.nbc")
    assert [run_new_kernel(int), run_new_kernel(), run_new_kernel(int)] == [(7, False), (7, True), (7, True)]
    content = bytearray(path.read_bytes())
    content[content.index(b"ELF") + 200 if b"ELF" in content else -9] ^= 1
    path.write_bytes(content)
    assert [run_new_kernel(), run_new_kernel()] == [(7, False), (7, True)]


def test_an_unwritable_cache_only_costs_time(run_new_kernel, tmp_path):
    (tmp_path / "cache").write_text("a file where the directory should be")
    assert run_new_kernel() == (7, False)


def test_the_compatibility_check_accepts_the_installed_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("SCINTLOC_CACHE", str(tmp_path))
    numba_internals.check_compatibility()
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "breakage",
    [
        "del numba.core.imputils.lower_builtin",
        "numba.__version__ = '9.0.0'; numba.core.registry.cpu_target = None",
    ],
    ids=["on import", "on compilation"],
)
def test_results_are_the_same_when_the_private_interfaces_change(breakage, tmp_path, monkeypatch):
    monkeypatch.setenv("SCINTLOC_CACHE", str(tmp_path))
    program = f"""
import numba, numba.core.imputils, numba.core.registry
numba.njit(lambda: 0)()
originals = numba.core.imputils.lower_builtin, numba.core.registry.cpu_target
{breakage}
from scintloc.runtime.jit import device, kernel
numba.core.imputils.lower_builtin, numba.core.registry.cpu_target = originals
square = device(lambda value: value * value)
print(kernel(lambda value: square(value) + 1)(3))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "10\n" and "cannot cache kernels" in result.stderr
