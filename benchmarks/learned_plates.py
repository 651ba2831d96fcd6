"""The plate network, as Python, C and ONNX, beside LightGBM and XGBoost at the paper's settings, on one core."""

import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from timing import measure_rate, print_ratio

import scintloc
from scintloc.learning.boosting import PAPER_SETTINGS
from scintloc.learning.primitives import normalise_vectors
from scintloc.learning.trees import Trees

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from exported import compile_c_function, load_onnx_function

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
SMALL_EVENT_COUNT, LARGE_EVENT_COUNT, TRAINING_EVENT_COUNT = 25_000, 500_000, 75_000


def benchmark_libraries(patterns: np.ndarray, xy: np.ndarray) -> float:
    """Time each library's prediction of x and y, then scintloc's with the same trees. Return LightGBM's rate."""
    train_rows, test, rates = slice(-TRAINING_EVENT_COUNT, None), patterns[:SMALL_EVENT_COUNT], {}
    for library in ("xgboost", "lightgbm"):
        paper = PAPER_SETTINGS[library]
        settings = {"max_depth": paper.depth, "learning_rate": paper.learning_rate, "nthread": 1}
        if library == "lightgbm":
            data = [lightgbm.Dataset(patterns[train_rows].copy(), axis.copy()) for axis in xy[train_rows].T]
            boosters = [lightgbm.train(settings | {"verbose": -1}, dataset, paper.trees) for dataset in data]
            runs = [lambda x, booster=booster: booster.predict(x, num_threads=1) for booster in boosters]
            trees = Trees.concatenate_outputs([Trees.from_lightgbm(booster) for booster in boosters])
        else:
            booster = xgboost.train(settings, xgboost.DMatrix(patterns[train_rows], xy[train_rows]), paper.trees)
            runs, trees = [booster.inplace_predict], Trees.from_xgboost(booster)
        name = f"{library}, {paper.trees} trees per axis"
        rates[library] = measure_rate(name, SMALL_EVENT_COUNT, "events", lambda runs=runs: [run(test) for run in runs])
        own_rate = measure_rate(
            "  the same trees, by scintloc", SMALL_EVENT_COUNT, "events", lambda trees=trees: trees(test)
        )
        print_ratio("  scintloc over the library", own_rate, rates[library])
    return rates["lightgbm"]


def benchmark_network(detector: str, readings: np.ndarray, directory: Path) -> dict[str, float]:
    # Its speed does not depend on how long it was trained.
    model = scintloc.train(detector, events=10_000, settings={"steps": 500}, seed=0)
    source = directory / f"{detector.replace('-', '_')}.c"
    for out in (source, source.with_suffix(".onnx")):
        scintloc.export(model, out=out)
    run_c, run_onnx = compile_c_function(source, "-O3"), load_onnx_function(source.with_suffix(".onnx"))
    runs = {
        "reconstruct --model": lambda: scintloc.reconstruct(detector, readings, model=model, workers=1),
        "exported C, cc -O3": lambda: run_c(readings),
        "ONNX, in onnxruntime": lambda: [run_onnx(part) for part in np.array_split(readings, len(readings) // 2000)],
    }
    return {
        name: measure_rate(f"{detector} network: {name}", len(readings), "events", run) for name, run in runs.items()
    }


if __name__ == "__main__":
    events = scintloc.simulate("sspd", **MUONS, events=LARGE_EVENT_COUNT, seed=0)
    counts = events[list(scintloc.load_detector("sspd").channel_names)].to_numpy(float)
    lightgbm_rate = benchmark_libraries(
        normalise_vectors(counts).astype(np.float32), events[["true_x_mm", "true_y_mm"]].to_numpy()
    )
    with tempfile.TemporaryDirectory() as directory:
        network_rates = benchmark_network("sspd", counts, Path(directory))
        tracks = scintloc.simulate("sspd-stack", **MUONS, events=2 * SMALL_EVENT_COUNT, seed=0).filter(
            regex=r"^plate\d"
        )
        benchmark_network("sspd-stack", tracks.to_numpy(float), Path(directory))
    for name, speed in network_rates.items():
        print_ratio(f"network, {name}, over LightGBM", speed, lightgbm_rate)
    default = measure_rate(
        "default reconstruct",
        LARGE_EVENT_COUNT,
        "events",
        lambda: scintloc.reconstruct("sspd", counts, **MUONS, workers=1),
    )
    print_ratio("default reconstruct over LightGBM", default, lightgbm_rate)
