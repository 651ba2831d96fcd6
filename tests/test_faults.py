"""Whole commands, killed, short of disk or memory, and sharing a cache: nothing is lost, and no result is wrong."""

import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
MUONS = ("simulate", "sspd", "--particle", "mu-", "--energy", "4GeV", "--seed", 1)


def start_command(*arguments, limits=(), **environment):
    def set_limits():
        for kind, maximum in limits:
            resource.setrlimit(kind, (maximum, maximum))

    command = [sys.executable, "-m", "scintloc", *map(str, arguments)]
    return subprocess.Popen(
        command,
        env=os.environ | environment,
        preexec_fn=set_limits,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_exit(process):
    """The exit status, and the standard error."""
    stderr = process.communicate(timeout=300)[1]
    assert "Traceback" not in stderr
    return process.returncode, stderr


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "events.parquet"
    pd.DataFrame(np.random.default_rng(1).poisson(350, (2_000_000, 4)), columns=SENSORS).to_parquet(path)
    return path


def test_a_command_killed_while_writing_leaves_the_old_result(events, tmp_path):
    out = tmp_path / "hits.csv"
    out.write_text("the old result")
    arguments = "reconstruct", "sspd", events, "--method", "centroid", "--out", out
    process = start_command(*arguments)
    while not any(part.stat().st_size for part in tmp_path.glob(".*part*")):
        assert process.poll() is None, "it ended before it could be killed"
        time.sleep(0.005)
    process.kill()
    wait_for_exit(process)
    assert out.read_text() == "the old result"
    assert wait_for_exit(start_command(*arguments))[0] == 0
    assert out.read_bytes().count(b"\n") == 2_000_001


@pytest.mark.parametrize("name", ["events.csv", "events.parquet"])
def test_a_full_disk_is_an_error_that_leaves_the_old_result(events, tmp_path, name):
    out = tmp_path / name
    out.write_text("the old result")
    status, stderr = wait_for_exit(
        start_command("convert", "sspd", events, "--out", out, limits=[(resource.RLIMIT_FSIZE, 100_000)])
    )
    assert status == 1
    assert name in stderr and "too large" in stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "the old result")]


def test_two_commands_can_fill_one_cache_and_a_third_survives_its_damage(tmp_path):
    cache, outputs = tmp_path / "cache", [tmp_path / f"{number}.csv" for number in range(3)]

    def start_simulation(out):
        return start_command(*MUONS, "--events", 200, "--out", out, SCINTLOC_CACHE=str(cache))

    assert [wait_for_exit(process)[0] for process in [start_simulation(out) for out in outputs[:2]]] == [0, 0]
    stored = [file for file in cache.rglob("*") if file.is_file()]
    assert {file.suffix for file in stored} == {".nbc", ".npz"}
    for file in stored:
        damaged = bytearray(file.read_bytes())
        damaged[len(damaged) // 2] ^= 0xFF
        file.write_bytes(damaged)
    assert wait_for_exit(start_simulation(outputs[2]))[0] == 0
    assert len({out.read_bytes() for out in outputs}) == 1


NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(10)
)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("{base: yso-array, rows: 100000, columns: 100000}", "16,384"),
        ("{base: sspd-stack, count: 1000000000}", "32"),
        ("{base: sspd, shape: {sides: 1000000000, width: 70 mm}}", "64"),
        ("[" * 100 + "]" * 100, "12 levels"),
        (NESTED_ALIASES, "1,000,000 values"),
    ],
    ids=["pixels", "plates", "sides", "nesting", "aliases"],
)
def test_past_a_size_limit_is_refused_in_little_time_and_memory(tmp_path, description, cause):
    path = tmp_path / "huge.yaml"
    path.write_text(description)
    limits = [(resource.RLIMIT_DATA, 2**30), (resource.RLIMIT_CPU, 20)]
    status, stderr = wait_for_exit(start_command("show", path, limits=limits, OPENBLAS_NUM_THREADS="1"))
    assert status == 1
    assert cause in stderr
