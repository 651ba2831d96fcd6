"""Without a GPU: the kernels compile to PTX, and give the CPU's results in Numba's CUDA simulator."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc.io.provenance import read_provenance
from scintloc.response.xray_events import compute_world_half_size
from scintloc.runtime.cuda import compile_for_cuda
from scintloc.runtime.errors import InputError
from scintloc.simulation.exposures import create_exposure_job

pytest.importorskip("numba_cuda")
from numba import config, cuda

from scintloc.detector.loading import load_detector
from scintloc.transport.optical import cuda as optical_cuda
from scintloc.transport.xrays import cuda as xray_cuda

DIM_PLATE = {
    "base": "sspd",
    "scintillator": {"name": "PVT", "light_yield": "60 photons/MeV", "absorption_length": "100 mm"},
    "shape": {"size": "16 mm", "corner_cut": "5 mm"},
    "finish": {"+z": "mirror", "-z": {"kind": "diffuse", "reflectivity": 0.9, "air_gap": True}, "+x": "black"},
}
MUONS = {"particle": "mu-", "energy": "4GeV", "events": 4, "seed": 3, "workers": 1}
POSITIONS = {"r_mm": [70], "theta_deg": [10], "phi_deg": [30], "emitted": [1000]}
XRAYS = {"line": "300keV", "seed": 3}
THICK_ARRAY = {"base": "yso-array", "rows": 2, "columns": 2, "size": "40 mm", "pitch": "41 mm", "thickness": "20 mm"}

needs_gpu_or_simulator = pytest.mark.skipif(
    not (config.ENABLE_CUDASIM or cuda.is_available()), reason="needs a GPU or the simulator"
)
needs_compiler = pytest.mark.skipif(bool(config.ENABLE_CUDASIM), reason="needs the real compiler")


@needs_compiler
def test_cuda_simulator_matches_cpu():
    """The simulator can only be enabled before Numba is imported."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "ignore:overflow", __file__]
    run = subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert run.returncode == 0 and "3 passed" in run.stdout, run.stdout


@needs_gpu_or_simulator
def test_gpu_tracer_matches_cpu(tmp_path):
    on_gpu = scintloc.simulate(DIM_PLATE, **MUONS, device="cuda", out=tmp_path / "events.parquet")
    pd.testing.assert_frame_equal(on_gpu, scintloc.simulate(DIM_PLATE, **MUONS, light="trace"))
    assert on_gpu.filter(regex="photons_(detected|absorbed|escaped)").to_numpy().sum(axis=0).min() > 10
    assert read_provenance(tmp_path / "events.parquet")["settings"]["device"] == "cuda"


@needs_gpu_or_simulator
def test_gpu_thread_matches_cpu_on_same_stream():
    job = create_exposure_job(load_detector(THICK_ARRAY), POSITIONS, **XRAYS)
    engine, source = job.engine, job.sources[0]
    setup = (
        engine.scene,
        engine.tables,
        engine.electrons,
        engine.light,
        engine.emitter,
        compute_world_half_size(job.detector, source),
    )
    rows = xray_cuda.expose_on_gpu(setup, source, 1001, (3, 0, 2), thread_count=3)
    parts = [
        engine.track_photons(setup, source, n, (3, 0, 2 + (t << xray_cuda.THREAD_SHIFT)))
        for t, n in enumerate((334, 334, 333), 1)
    ]
    assert len(rows) > 20
    assert rows[:, 1:] == pytest.approx(np.concatenate(parts)[:, 1:])
    assert len(np.unique(rows[:, 0])) == sum(len(np.unique(part[:, 0])) for part in parts)


@needs_gpu_or_simulator
def test_gpu_hit_count_matches_cpu():
    on_gpu = scintloc.simulate(THICK_ARRAY, POSITIONS, **XRAYS, device="cuda").filter(like="hits_").to_numpy().sum()
    expected = (
        scintloc.simulate(THICK_ARRAY, POSITIONS | {"emitted": [100_000]}, **XRAYS)
        .filter(like="hits_")
        .to_numpy()
        .sum()
        / 100
    )
    assert expected > 40 and abs(on_gpu - expected) < 3.5 * np.sqrt(expected)


@needs_compiler
@pytest.mark.parametrize(
    ("module", "run"),
    [
        (optical_cuda, lambda: scintloc.simulate(DIM_PLATE, **MUONS, device="cuda")),
        (xray_cuda, lambda: scintloc.simulate(THICK_ARRAY, POSITIONS, **XRAYS, device="cuda", workers=1)),
    ],
    ids=["light", "x-rays"],
)
def test_kernel_compiles_to_ptx_for_launch_arguments(monkeypatch, module, run):
    class Compiled(Exception):
        pass

    def compile_to_ptx(kernel, _, *arguments):
        types = tuple(map(compile_for_cuda(kernel).typeof_pyval, arguments))
        raise Compiled(cuda.compile_ptx(compile_for_cuda(kernel).py_func, types, cc=(9, 0), abi="numba")[0])

    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    for name, stub in {"is_available": lambda: True, "to_device": np.array, "device_array": np.zeros}.items():
        monkeypatch.setattr(cuda, name, stub)
    monkeypatch.setattr(module, "launch_kernel", compile_to_ptx)
    with pytest.raises(Compiled, match=r"(?s)\.target sm_90.*\.entry.*sqrt\.rn\.f64"):
        run()


@needs_compiler
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, "no NVIDIA GPU"),
        ({"device": "tpu"}, "cpu or cuda"),
        ({"device": "cuda", "light": "map"}, "only traces light"),
        ({"device": "cuda", "engine": "geant4"}, "(?i)geant4"),
    ],
)
def test_unsupported_device_is_rejected_without_output(monkeypatch, tmp_path, options, message):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=message):
        scintloc.simulate("sspd", **MUONS, **options, out=tmp_path / "events.csv")
    assert not list(tmp_path.iterdir())


@needs_compiler
def test_missing_numba_cuda_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(InputError, match=r"\[cuda\]"):
        scintloc.simulate("sspd", **MUONS, device="cuda")
