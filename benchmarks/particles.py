"""Tracing, light maps and charged particles, on one core except where it says.

The comparisons with Geant4 here are those that benchmarks/geant4.py does not make.
"""

import os
from pathlib import Path

import numpy as np
from timing import measure_rate, print_ratio

import scintloc
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import PlateDetector
from scintloc.response.light_map_building import build_light_map
from scintloc.runtime.cuda import require_gpu
from scintloc.runtime.errors import InputError
from scintloc.simulation.engine import Shard
from scintloc.simulation.geant4.plate_engine import PlateEngine
from scintloc.simulation.particles import create_particle_job

EXAMPLES = Path(__file__).parents[1] / "examples"
MUONS, OXYGEN = {"particle": "mu-", "energy": "4GeV"}, {"particle": "O-16", "energy": "18GeV"}


def count_emitted_photons(detector: PlateDetector, deposits: np.ndarray) -> float:
    return float(deposits.sum() * detector.plates[0].scintillator.light_yield)


def time_fast_engine(
    name: str, detector: PlateDetector, events: int, unit: str, workers: int = 1, **options: str
) -> float:
    def run_simulation() -> np.ndarray:
        return scintloc.simulate(detector, events=events, seed=1, workers=workers, **options)["true_deposit_mev"]

    deposits = run_simulation()
    return measure_rate(
        name,
        count_emitted_photons(detector, deposits) if unit == "photons" else events,
        unit,
        run_simulation,
        warm_up=False,
    )


def time_geant4(name: str, detector: PlateDetector, events: int, unit: str, **options: str) -> float:
    """Its start-up is not counted."""
    engine = PlateEngine(create_particle_job(detector, events=events, seed=1, **options))
    engine.prepare()

    def run_simulation() -> np.ndarray:
        return engine.run_shard(Shard(0, events, events, seed=1))["true_deposit_mev"]

    deposits = run_simulation()
    items = count_emitted_photons(detector, deposits) if unit == "photons" else events
    return measure_rate(f"{name}, Geant4", items, unit, run_simulation, warm_up=False)


def compare_engines(name: str, detector: PlateDetector, events: tuple[int, int], unit: str, **options: str) -> None:
    fast = time_fast_engine(name, detector, events[0], unit, **options)
    print_ratio(f"{name}, over Geant4", fast, time_geant4(name, detector, events[1], unit, **options))


def load_unquenched(file: str) -> PlateDetector:
    """So that the photon count follows from the deposit, in both engines."""
    detector = load_detector(EXAMPLES / file)
    return detector.model_copy(update={"scintillator": detector.scintillator.model_copy(update={"birks": 0.0})})


def time_gpu(sspd: PlateDetector) -> None:
    try:
        require_gpu()
    except InputError as error:
        print(f"the GPU is not timed: {error}")
        return
    time_fast_engine("tracing sspd on the GPU", sspd, 500_000, "photons", os.cpu_count() or 1, device="cuda", **MUONS)


if __name__ == "__main__":
    sspd, bar, crystal = (
        load_detector("sspd"),
        load_unquenched("wrapped-bar.yaml"),
        load_unquenched("monolithic-crystal.yaml"),
    )
    time_fast_engine("tracing sspd", sspd, 5000, "photons", light="trace", **MUONS)
    time_fast_engine("tracing a bar in white tape", bar, 50, "photons", light="trace", **MUONS)
    compare_engines(
        "tracing a white crystal, 64 sensors",
        crystal,
        (100, 4),
        "photons",
        particle="proton",
        energy="3MeV",
        beam="fixed:180deg",
        light="trace",
    )
    time_gpu(sspd)

    for plate in (sspd, bar, crystal):
        measure_rate(
            f"building the light map of {plate.name}, all cores",
            1,
            "maps",
            lambda p=plate: build_light_map(p),
            warm_up=False,
        )

    time_fast_engine("muons in sspd, mapped light", sspd, 1_000_000, "events", light="map", **MUONS)
    compare_engines("oxygen in sspd, mapped light", sspd, (200_000, 200), "events", light="map", **OXYGEN)
    time_fast_engine("iron in sspd", sspd, 20_000, "events", particle="Fe-56", energy="1GeV/u")
    time_fast_engine(
        "muons in a ten-plate stack", load_detector({"base": "sspd-stack", "count": 10}), 50_000, "events", **MUONS
    )
    time_fast_engine("muons in a white crystal, 64 sensors", crystal, 50_000, "events", **MUONS)
    for light, events in (("trace", 8000), ("map", 1_600_000)):
        one, two = (
            time_fast_engine(f"muons, --light {light}, {n} cores", sspd, events, "events", n, light=light, **MUONS)
            for n in (1, 2)
        )
        print_ratio(f"muons, --light {light}, gain from the second core", two, one)
