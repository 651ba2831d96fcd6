"""Time the checkout beside an earlier commit: `python benchmarks/revisions.py REVISION [WORD...]`.

Words select the jobs whose names contain one of them. Each version runs in its own process, on one core, through the
documented API. The two alternate, and each time is the least CPU time of several warm calls.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import scintloc

ROOT = Path(__file__).resolve().parents[1]
REPETITIONS = 5
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
type Job = Callable[[], object]


def draw_positions(count: int) -> pd.DataFrame:
    r, theta, phi = np.random.default_rng(1).random((3, count)) * [[600], [70], [360]] + [[200], [0], [0]]
    return pd.DataFrame({"r_mm": r, "theta_deg": theta, "phi_deg": phi, "emitted": np.round(3 * r**2)})


def prepare_on_exposures(command: str, detector: str, count: int, **options: object) -> Job:
    exposures = scintloc.simulate(detector, draw_positions(count), seed=1)
    return partial(getattr(scintloc, command), detector, exposures, workers=1, **options)


def prepare_on_muons(command: str, detector: str, count: int, **options: object) -> Job:
    events = scintloc.simulate(detector, **MUONS, events=count, seed=1)
    return partial(getattr(scintloc, command), detector, events, workers=1, **options)


def prepare_simulation(detector: str, **options: object) -> Job:
    return partial(scintloc.simulate, detector, seed=1, workers=1, **options)


def prepare_array_surveys(**options: object) -> Job:
    poses = pd.DataFrame({"detector_x_mm": [-300, 0, 300] * 10, "detector_y_mm": 0, "detector_z_mm": 0})
    positions = {"x_mm": 200 - poses["detector_x_mm"], "y_mm": 150, "z_mm": -545, "emitted": 3e6}
    counts = scintloc.simulate("yso-array", pd.DataFrame(positions), seed=1).filter(like="hits_")
    angles = {f"detector_{name}_deg": 0 for name in ("yaw", "pitch", "roll")}
    table = pd.concat([poses.assign(survey=poses.index // 3, live_time_s=1, **angles), counts], axis=1)
    return partial(scintloc.locate, "yso-array", table, workers=1, **options)


def prepare_network_surveys() -> Job:
    generator = np.random.default_rng(1)
    x, y = np.tile(generator.uniform(-4000, 4000, (2, 20)), 10)
    poses = {"detector_x_mm": x, "detector_y_mm": y, "detector_z_mm": 300, "survey": np.arange(200) // 20}
    counts = generator.poisson(4e9 / ((x - 500) ** 2 + y**2 + 300**2) + 200)
    table = pd.DataFrame(poses | {"live_time_s": 120, "hits_0": counts})
    detector = ROOT / "examples/nai-2x2.yaml"
    return partial(scintloc.locate, detector, table, nuclide="Cs-137", plane="z=0mm", workers=1)


def prepare_prediction(detector: str, **training: object) -> Job:
    model = scintloc.train(detector, events=5000, seed=1, **training)
    if detector == "yso-array":
        return prepare_on_exposures("locate", detector, 2000, model=model)
    return prepare_on_muons("reconstruct", detector, 100_000, model=model)


def prepare_janus_conversion() -> Job:
    trigger, channel = np.indices((200_000, 4)).reshape(2, -1)
    hits = {"TStamp_us": 100 * trigger, "Trg_Id": trigger, "Board_Id": 0, "CH_Id": channel}
    pd.DataFrame(hits | {"PHA_LG": trigger % 4000, "PHA_HG": -1}).to_csv("list.csv", index=False)
    sensors = ["top_left", "top_right", "bottom_right", "bottom_left"]
    detector = {"base": "sspd", "acquisition": {"channels": [{"channel": "0-3", "sensor": sensors}]}}
    return partial(scintloc.convert, detector, "list.csv")


def prepare_command(*arguments: object) -> Job:
    return partial(subprocess.check_output, [sys.executable, "-m", "scintloc", *map(str, arguments)])


JOBS: dict[str, Callable[[], Job]] = {
    "simulate yso-array": lambda: prepare_simulation("yso-array", positions=draw_positions(200)),
    "simulate sspd": lambda: prepare_simulation("sspd", **MUONS, events=300_000),
    "simulate sspd, traced": lambda: prepare_simulation("sspd", **MUONS, events=3000, light="trace"),
    "simulate sspd-stack, oxygen": lambda: prepare_simulation(
        "sspd-stack", particle="O-16", energy="18GeV", events=10_000
    ),
    "locate --ideal": lambda: prepare_on_exposures("locate", "yso-array", 2000, ideal=True),
    "locate": lambda: prepare_on_exposures("locate", "yso-array", 400),
    "locate yso-masked": lambda: prepare_on_exposures("locate", "yso-masked", 200, ideal=True),
    "locate, surveys": prepare_array_surveys,
    "locate, surveys on a plane": lambda: prepare_array_surveys(plane="z=-545mm"),
    "locate, network on a plane": prepare_network_surveys,
    "locate --model": lambda: prepare_prediction("yso-array"),
    "reconstruct sspd": lambda: prepare_on_muons("reconstruct", "sspd", 500_000, **MUONS),
    "reconstruct sspd-stack": lambda: prepare_on_muons("reconstruct", "sspd-stack", 10_000, **MUONS, effort=0.1),
    "reconstruct --model, network": lambda: prepare_prediction("sspd", settings={"steps": 200}),
    "reconstruct --model, trees": lambda: prepare_prediction("sspd", method="lightgbm", settings={"trees": 200}),
    "calibrate yso-array": lambda: prepare_on_exposures("calibrate", "yso-array", 200),
    "calibrate sspd": lambda: prepare_on_muons("calibrate", "sspd", 5000, **MUONS, seed=1),
    "train sspd": lambda: prepare_on_muons("train", "sspd", 10_000, settings={"steps": 500}, seed=1),
    "evaluate": lambda: partial(scintloc.evaluate, prepare_on_muons("reconstruct", "sspd", 300_000, **MUONS)()),
    "convert a Janus list": prepare_janus_conversion,
    "limit yso-array": lambda: partial(scintloc.limit, "yso-array", workers=1),
    "limit sspd": lambda: partial(scintloc.limit, "sspd", workers=1),
    "shell: --help": lambda: prepare_command("--help"),
    "shell: locate": lambda: prepare_command("locate", "yso-array", ROOT / "examples/geant4/array-11.6keV.csv"),
    "shell: reconstruct": lambda: prepare_command("reconstruct", "sspd", ROOT / "examples/geant4/plate-muons.csv"),
}


def serve_requests() -> None:
    """For each job name on standard input, run the job and print its CPU time, child processes included."""
    import resource

    def get_cpu_time() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    jobs: dict[str, Job] = {}
    for name in map(str.strip, sys.stdin):
        if name not in jobs:
            jobs = {name: JOBS[name]()}
            jobs[name]()
        start = get_cpu_time()
        jobs[name]()
        print(get_cpu_time() - start, flush=True)


def compare(revision: str, words: list[str], directory: Path) -> None:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", revision, "src"])
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    single_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    servers = [
        subprocess.Popen(
            [sys.executable, "-W", "ignore", Path(__file__).resolve(), "--serve"],
            env=os.environ | single_thread | {"PYTHONPATH": str(root / "src"), "PYTHONDONTWRITEBYTECODE": ""},
            cwd=tempfile.mkdtemp(dir=directory),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for root in (directory, ROOT)
    ]

    def request_time(server: subprocess.Popen, name: str) -> float:
        print(name, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    print(f"| Job | {revision} | Checkout | Ratio |\n|---|---|---|---|")
    for name in JOBS:
        if not words or any(word in name for word in words):
            old, new = np.min([[request_time(server, name) for server in servers] for _ in range(REPETITIONS)], axis=0)
            print(f"| {name} | {old:.3f} s | {new:.3f} s | {new / old:.2f} |", flush=True)
    for server in servers:
        server.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve_requests()
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare(sys.argv[1], sys.argv[2:], Path(temporary_directory))
