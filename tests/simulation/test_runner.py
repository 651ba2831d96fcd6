import os
import signal
import socket
import subprocess
import sys

import pandas as pd
import pytest

from scintloc import InputError, audit, load_detector, simulate
from scintloc.simulation import cluster
from scintloc.simulation.checkpoint import Checkpoint
from scintloc.simulation.engine import FastEngine
from scintloc.simulation.exposures import create_exposure_job

_KILLED_RUN = """
import os, signal, sys
from scintloc import simulate
from scintloc.simulation.engine import FastEngine
from scintloc.simulation.particles import ParticleJob

ParticleJob.batch_size, run = 10, FastEngine.run_shard
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
FastEngine.run_shard = lambda self, shard: run(self, shard) if shard.start < 200 else kill()
simulate("sspd", particle="mu-", energy="4GeV", events=600, light="off", workers=1, out=sys.argv[1])
"""


def record_started_shards(monkeypatch, fail_from=None):
    """Return a list that receives the first item of each shard that is run."""
    started, run = [], FastEngine.run_shard

    def run_and_record(self, shard):
        if fail_from is not None and shard.start >= fail_from:
            raise InputError("the engine aborted")
        started.append(shard.start)
        return run(self, shard)

    monkeypatch.setattr(FastEngine, "run_shard", run_and_record)
    return started


def interrupt_run(monkeypatch, options):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="20 of 60 shards are saved"):
        record_started_shards(patch, fail_from=200)
        simulate(**options, workers=1)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_workers_do_not_change_the_bytes(muons, tmp_path, extension):
    for workers in (1, 3):
        simulate(**muons, seed=5, workers=workers, out=tmp_path / f"{workers}.{extension}")
    assert (tmp_path / f"1.{extension}").read_bytes() == (tmp_path / f"3.{extension}").read_bytes()


def test_manifest_lists_every_shard(muons):
    table = simulate(**muons, seed=5)
    shards = table.attrs["provenance"]["manifest"]["shards"]
    assert [shard["rows"] for shard in shards] == [[start, start + 10] for start in range(0, 600, 10)]
    assert {(shard["seed"], shard["primaries"]) for shard in shards} == {(5, 10)}
    assert len({shard["checksum"] for shard in shards}) == 60
    assert len({shard["configuration"] for shard in shards}) == 1


def test_killed_run_resumes_with_its_random_seed(muons, tmp_path, monkeypatch):
    out = tmp_path / "run" / "muons.csv"
    assert subprocess.run([sys.executable, "-c", _KILLED_RUN, out], check=False).returncode == -signal.SIGKILL
    assert not out.exists()
    started = record_started_shards(monkeypatch)
    seed = simulate(**muons, out=out).attrs["provenance"]["seed"]
    assert sorted(started) == list(range(200, 600, 10))
    assert sorted(path.name for path in out.parent.iterdir()) == ["muons.csv", "muons.csv.json"]
    simulate(**muons, seed=seed, out=tmp_path / "whole.csv")
    assert out.read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert out.with_suffix(".csv.json").read_bytes() == (tmp_path / "whole.csv.json").read_bytes()


def test_corrupt_shards_are_recomputed(muons, tmp_path, monkeypatch):
    options = muons | {"seed": 5, "out": tmp_path / "muons.parquet"}
    interrupt_run(monkeypatch, options)
    emptied, flipped = sorted(tmp_path.glob("*.shards/*.arrow"))[3:5]
    emptied.write_bytes(b"")
    stored = bytearray(flipped.read_bytes())
    stored[-40] ^= 1
    flipped.write_bytes(stored)
    started = record_started_shards(monkeypatch)
    resumed = simulate(**options)
    assert sorted(started) == [30, 40, *range(200, 600, 10)]
    pd.testing.assert_frame_equal(resumed, simulate(**muons, seed=5))


@pytest.mark.parametrize(
    "change", [{"seed": 6}, {"energy": "3GeV"}, {"detector": {"base": "sspd", "thickness": "5 mm"}}]
)
def test_different_run_ignores_and_preserves_checkpoint(muons, tmp_path, monkeypatch, change):
    options = muons | {"seed": 5, "out": tmp_path / "muons.csv"}
    interrupt_run(monkeypatch, options)
    started = record_started_shards(monkeypatch)
    simulate(**options | change)
    assert len(started) == 60
    assert len(list(tmp_path.glob("*.shards/*.arrow"))) == 20


def test_dask_worker_failure_does_not_change_output(muons, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    simulate(**muons, seed=5, workers=1, out=tmp_path / "alone.parquet")
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as dask, distributed.Client(dask, set_as_default=False) as client:
        processes, killed, save = client.run(os.getpid), [], Checkpoint.save_shard

        def save_and_kill(self, index, result):
            save(self, index, result)
            if index == 5:
                busy = max(client.processing().items(), key=lambda worker: len(worker[1]))[0]
                os.kill(processes[busy], signal.SIGKILL)
                killed.append((busy, self.count_shards()))

        monkeypatch.setattr(Checkpoint, "save_shard", save_and_kill)
        local_shards = record_started_shards(monkeypatch)
        simulate(**muons, seed=5, workers=4, scheduler=dask.scheduler_address, out=tmp_path / "cluster.parquet")
        ((killed_worker, saved_count),) = killed
        assert saved_count < 30 and not local_shards
        assert killed_worker not in client.nthreads()
    assert (tmp_path / "cluster.parquet").read_bytes() == (tmp_path / "alone.parquet").read_bytes()


def test_scheduler_timeout_error_names_address(muons, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT", 0.3)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot reach a Dask scheduler at {address}"):
            simulate(**muons, scheduler=address)


@pytest.mark.parametrize("per_event", [False, True])
def test_split_exposure_matches_unsplit_rows(monkeypatch, per_event):
    monkeypatch.setattr("scintloc.response.xray_events._TRACKED_PER_CHUNK", 100)
    monkeypatch.setattr("scintloc.simulation.exposures._TRACKED_PER_BATCH", 1500)
    positions = {"r_mm": [100] * 4, "theta_deg": [0, 10, 20, 30], "phi_deg": [0] * 4, "emitted": [50, 40_003, 70, 90]}
    table = simulate("yso-array", positions, per_event=per_event, seed=5, workers=2)
    shards = table.attrs["provenance"]["manifest"]["shards"]
    parts = [shard["primaries"] for shard in shards if shard["items"] == [1, 2]]
    assert len(parts) > 3 and sum(parts) == 40_003
    job = create_exposure_job(load_detector("yso-array"), positions, per_event=per_event, seed=5)
    pd.testing.assert_frame_equal(table, job.simulate_items(0, 4).reset_index(drop=True))
    assert audit(table).attrs["verdict"] == "pass"
