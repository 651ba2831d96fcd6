"""Both engines on one core. Geant4 runs a fraction of each job, and its start-up is not timed."""

import cProfile
import math
import multiprocessing
import os
import pstats
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import measure_rate, print_ratio

from scintloc import load_detector, simulate
from scintloc.physics.particles import parse_species
from scintloc.simulation.geant4.datasets import get_data_environment
from scintloc.simulation.geant4.messages import BeamRequest, ExposureRequest, Request, WorkerSetup
from scintloc.studies.array_scan import MULTI_DISTANCE_SCAN, build_scan_positions

EXAMPLES = Path(__file__).parents[1] / "examples"
run = partial(simulate, seed=1, workers=1)


def _profile_session(setup: WorkerSetup, request: Request, connection: Any) -> None:
    os.environ.update(get_data_environment())
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    from scintloc.simulation.geant4.session import Session

    session = Session(setup)
    session.handle_request(request)
    with cProfile.Profile() as profile:
        session.handle_request(request)
    seconds = {name: entry.cumtime for name, entry in pstats.Stats(profile).get_stats_profile().func_profiles.items()}
    connection.send((seconds["generate"] + seconds["EndOfEventAction"]) / seconds["handle_request"])
    os._exit(0)


def report_python_fraction(name: str, setup: WorkerSetup, request: Request) -> None:
    """The time inside the two callbacks, with the calls that they make into Geant4, by the profiler."""
    receiver, sender = multiprocessing.Pipe()
    multiprocessing.Process(target=_profile_session, args=(setup, request, sender)).start()
    sender.close()
    print(f"{f'Python callbacks in Geant4: {name}':<64} {100 * receiver.recv():>14,.2f} %", flush=True)


def time_array_scan() -> None:
    scan = build_scan_positions().groupby("scan").get_group(MULTI_DISTANCE_SCAN)

    def time_scan(name: str, fraction: float, **options: Any) -> float:
        positions = scan.assign(emitted=(scan["emitted"] * fraction).round())
        run("yso-array", scan.head(1).assign(emitted=1000), **options)
        work = partial(run, "yso-array", positions, **options)
        return measure_rate(f"array scan, {name}", positions["emitted"].sum(), "primaries", work, warm_up=False)

    fast = time_scan("fast engine", 1)
    print_ratio("  against Geant4", fast, time_scan("Geant4", 1 / 1000, engine="geant4"))
    cone_rate = time_scan("Geant4 with a cone and no light", 1 / 25, engine="geant4", cone=True, light="off")
    print_ratio("  against Geant4 with a cone and no light", fast, cone_rate)


def time_muons(name: str, detector: Any, events: int, unit: str = "events", **options: Any) -> float:
    """For photons, the count is the deposit times the yield: these scintillators are not quenched."""
    beam = partial(run, detector, particle="mu-", energy="4GeV", **options)
    beam(events=1)
    items = events
    if unit == "photons":
        items = beam(events=events)["true_deposit_mev"].sum() * detector.scintillator.light_yield
    return measure_rate(name, items, unit, partial(beam, events=events), warm_up=False)


def time_plates() -> None:
    plate, bar = load_detector("sspd"), load_detector(EXAMPLES / "wrapped-bar.yaml")
    bar = bar.model_copy(update={"scintillator": plate.scintillator})  # type: ignore[attr-defined]
    fast = time_muons("sspd muons, fast engine", plate, 1_000_000)
    print_ratio("  against Geant4", fast, time_muons("sspd muons, Geant4", plate, 25, engine="geant4"))
    no_light_rate = time_muons("sspd muons, Geant4 with no light", plate, 10_000, engine="geant4", light="off")
    print_ratio("  against Geant4 with no light", fast, no_light_rate)
    for name, detector, events in (("sspd", plate, 12), ("diffusely wrapped bar", bar, 2)):
        fast_rate = time_muons(f"{name}, traced by the fast engine", detector, 100 * events, "photons", light="trace")
        geant4_rate = time_muons(f"{name}, traced by Geant4", detector, events, "photons", engine="geant4")
        print_ratio("  against Geant4", fast_rate, geant4_rate)


if __name__ == "__main__":
    array, photons = load_detector("yso-array"), np.full(30_000, 0.0116)
    report_python_fraction(
        "4π at 575 mm", WorkerSetup(array, True), ExposureRequest(1, 1500, (0, 0, -575), (0, 0, 1), math.pi, photons)
    )
    cone = ExposureRequest(1, 1500, (0, 0, -575), (0, 0, 1), 0.098, photons[:6000])
    report_python_fraction("a cone, no light", WorkerSetup(array, False), cone)
    down = BeamRequest(
        1, 100, np.zeros(3, int), np.full(3, 4000.0), np.tile([0, 0, 5.0], (3, 1)), np.tile([0, 0, -1.0], (3, 1))
    )
    report_python_fraction("sspd muons", WorkerSetup(load_detector("sspd"), True, (parse_species("mu-"),)), down)
    time_array_scan()
    time_plates()
