"""Time every command, from the shell and from Python: cold and warm, at three sizes, with peak memory.

Give words to run only the cases whose names contain one of them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

import scintloc

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
Call = tuple[str, list[Any], dict[str, Any]]  # a command, its arguments and its options
# The second call in one process: nothing is left to import or load.
FROM_PYTHON = """
import json, sys, time, scintloc
name, arguments, options = json.loads(sys.argv[1])
for _ in range(2):
    start = time.perf_counter()
    getattr(scintloc, name)(*arguments, **options)
print(time.perf_counter() - start)
"""
# A child starts with its parent's memory, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Case(NamedTuple):
    call: Callable[[int], Call]
    size: int = 0  # rows or events. With 0, the command has only one size


def write_description(name: str, **fields: Any) -> str:
    Path(f"{name}.yaml").write_text(yaml.safe_dump(fields))
    return f"{name}.yaml"


def write_box_description() -> str:
    cells = np.random.default_rng(1).permutation(45 * 45)[:1000]
    centres = [[f"{2 * (cell % 45 - 22)} mm", f"{2 * (cell // 45 - 22)} mm", "-9 mm"] for cell in cells]
    boxes = [{"material": "brass", "size": ["2 mm", "2 mm", "0.2 mm"], "centre": centre} for centre in centres]
    return write_description("boxes", base="yso-array", absorbers=boxes)


@cache
def write_positions(count: int) -> str:
    r, theta, phi = np.random.default_rng(count).random((3, count)) * [[600], [70], [360]] + [[200], [0], [0]]
    table = pd.DataFrame({"r_mm": r, "theta_deg": theta, "phi_deg": phi, "emitted": np.round(3 * r**2)})
    table.to_csv(f"positions-{count}.csv", index=False)
    return f"positions-{count}.csv"


@cache
def write_simulation(detector: str, count: int, **source: str) -> str:
    """Exposures are repeated past the first 200, since they take far longer to make than to locate."""
    path = f"{Path(detector).stem}-{count}-{len(source)}.parquet"
    if "particle" in source:
        scintloc.simulate(detector, events=count, **source, seed=1, out=path, keep=False)
    else:
        exposures = scintloc.simulate(detector, write_positions(min(count, 200)), **source, seed=1).filter(
            regex="^(?!light)"
        )
        exposures.iloc[np.arange(count) % len(exposures)].to_parquet(path, index=False)
    return path


def write_calibration_runs(count: int) -> str:
    """With no row repeated, since a calibration would mistake repeated noise for the pixels' own pattern."""
    scintloc.simulate("yso-array", write_positions(count), seed=1, out=f"runs-{count}.parquet", keep=False)
    return f"runs-{count}.parquet"


@cache
def write_hits(count: int) -> str:
    scintloc.reconstruct(
        "sspd", write_simulation("sspd", count, **MUONS), **MUONS, out=f"hits-{count}.parquet", keep=False
    )
    return f"hits-{count}.parquet"


@cache
def write_model() -> str:
    scintloc.train("sspd", write_simulation("sspd", 10_000, **MUONS), method="lightgbm", out="plate.model")
    return "plate.model"


def list_cases() -> dict[str, Case]:
    out = {"out": "out.parquet"}

    def list_array_cases(name: str, detector: str, size: int, **source: str) -> dict[str, Case]:
        return {
            f"simulate {name}": Case(
                lambda n: ("simulate", [detector], {"positions": write_positions(n)} | source | out), size // 20
            ),
            f"locate {name}": Case(
                lambda n: ("locate", [detector, write_simulation(detector, n, **source)], source | out), size
            ),
        }

    def list_plate_cases(name: str, detector: str, size: int) -> dict[str, Case]:
        return {
            f"simulate {name}": Case(lambda n: ("simulate", [detector], {"events": n} | MUONS | out), size),
            f"reconstruct {name}": Case(
                lambda n: ("reconstruct", [detector, write_simulation(detector, n, **MUONS)], MUONS | out), size
            ),
        }

    def create_muon_case(command: str, size: int, **options: str) -> Case:
        return Case(lambda n: (command, ["sspd", write_simulation("sspd", n, **MUONS)], options), size)

    return {
        "show": Case(lambda _: ("show", ["yso-array"], {"plot": "out.png"})),
        **list_array_cases("yso-array", "yso-array", 2000),
        **list_array_cases("4 × 4", write_description("small", base="yso-array", rows=4, columns=4), 2000),
        **list_array_cases(
            "64 × 64",
            write_description("large", base="yso-array", rows=64, columns=64, size="1 mm", pitch="1.5 mm"),
            100,
        ),
        **list_array_cases("Am-241", "yso-array", 2000, nuclide="Am-241"),
        **list_array_cases("1,000 boxes", write_box_description(), 400),
        **list_plate_cases("sspd", "sspd", 300_000),
        **list_plate_cases("64 sensors", str(EXAMPLES / "monolithic-crystal.yaml"), 20_000),
        **list_plate_cases("ten plates", write_description("ten", base="sspd-stack", count=10), 10_000),
        "evaluate": Case(lambda n: ("evaluate", [write_hits(n)], {}), 300_000),
        "convert": create_muon_case("convert", 300_000, out="out.csv"),
        "audit": Case(lambda n: ("audit", [write_simulation("sspd", n, **MUONS)], {}), 300_000),
        "calibrate an array": Case(
            lambda n: ("calibrate", ["yso-array", write_calibration_runs(n)], {"out": "out.cal"}), 200
        ),
        "calibrate a plate": create_muon_case("calibrate", 20_000, out="out.cal"),
        "train lightgbm": create_muon_case("train", 10_000, method="lightgbm", out="out.model"),
        "export": Case(lambda _: ("export", [write_model()], {"format": "c", "out": "out.c"})),
        "limit yso-array": Case(lambda _: ("limit", ["yso-array"], {})),
        "limit sspd": Case(lambda _: ("limit", ["sspd"], {})),
    }


def build_arguments(call: Call) -> list[str]:
    command, arguments, options = call
    flags = [word for name, value in options.items() for word in ("--" + name.replace("_", "-"), str(value))]
    return ["-m", "scintloc", command, *arguments, *flags]


def time_process(arguments: list[str], **environment: str) -> tuple[float, float, str]:
    """Seconds, peak MB and output."""
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", MEASURE, sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{result.stderr[-2000:]}")
    *output, kilobytes = result.stdout.splitlines()
    return time.perf_counter() - start, int(kilobytes) / 1024, "\n".join(output)


def main(patterns: list[str]) -> None:
    print(f"--help: {time_process(['-m', 'scintloc', '--help'])[0]:.2f} s\n")
    print("| Command | Usual size | Cold | Small | Usual | 10 × usual | Usual, in Python | Peak MB: usual, 10 × |")
    print("|---" * 8 + "|")
    for name, case in list_cases().items():
        if patterns and not any(word in name for word in patterns):
            continue
        sizes = [max(case.size // 100, 1), case.size, 10 * case.size] if case.size else [0]
        calls = [case.call(size) for size in sizes]
        with tempfile.TemporaryDirectory() as cache_directory:
            cold = time_process(build_arguments(calls[0]), SCINTLOC_CACHE=cache_directory)[0]
            runs = [time_process(build_arguments(call), SCINTLOC_CACHE=cache_directory) for call in calls]
            middle_call = calls[len(calls) // 2]
            in_python = float(
                time_process(["-c", FROM_PYTHON, json.dumps(middle_call)], SCINTLOC_CACHE=cache_directory)[2].split()[
                    -1
                ]
            )
        warm = [f"{run[0]:.1f} s" for run in runs] if case.size else ["", f"{runs[0][0]:.1f} s", ""]
        peaks = ", ".join(f"{run[1]:.0f}" for run in runs[-2:])
        cells = name, f"{case.size:,}" if case.size else "", f"{cold:.0f} s", *warm, f"{in_python:.2f} s", peaks
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main(sys.argv[1:])
