"""Charged particles and their light, against Geant4's output for the same tracks, and light maps against tracing."""

from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import Plate
from scintloc.physics.particles import parse_species
from scintloc.response.light_map import light_map
from scintloc.response.plate_symmetry import compute_patch_corners
from scintloc.simulation.geant4.datasets import find_data_sets
from scintloc.transport.optics import trace_light

EXAMPLES = Path(__file__).parents[1] / "examples"
SAMPLES = {"muons": ("mu-", "4GeV"), "oxygen": ("O-16", "18GeV")}
TRACKS, POINTS = 40, 20
IONS = ("proton", "alpha", "C-12", "O-16", "Fe-56")
RANGE_ERRORS = {1: 0.2, 3: 0.35, 10: 0.3, 30: 0.12, 100: 0.04}  # by MeV per nucleon
INNER = 25.0  # mm: past this in x or y a hit is along an edge, and past it in both, at a corner


def check_reference_tracks(check: Checks, directory: Path, name: str, light: str, events: int) -> None:
    reference = pd.read_csv(directory / f"plate-{name}.csv")
    particle, energy = SAMPLES[name]
    tracks = pd.concat([reference] * (events // len(reference)))
    simulated = scintloc.simulate("sspd", tracks=tracks, particle=particle, energy=energy, light=light, seed=1)
    means = simulated.groupby(np.arange(len(simulated)) % len(reference)).mean()

    outer = (reference[["true_x_mm", "true_y_mm"]].abs() > INNER).sum(axis=1)
    for zone, inside in zip(("centre", "edges", "corners"), (outer == count for count in range(3)), strict=True):
        for sensor in load_detector("sspd").channel_names:
            # Each track's light per MeV is weighted by Geant4's deposit, which takes straggling out of the ratio.
            expected = (means[sensor] / means["true_deposit_mev"] * reference["true_deposit_mev"])[inside].sum()
            ratio = expected / reference[sensor][inside].sum()
            check(f"{name}, {light}: light per MeV over Geant4's, {zone}, {sensor}", ratio, 0.98, 1.02)
    if light == "map":
        for percentile, tolerance in ((10, 0.05), (50, 0.03), (90, 0.05)):
            actual, expected = (
                np.nanpercentile(t["true_deposit_mev"] / t["true_path_mm"], percentile) for t in (simulated, reference)
            )
            label = f"{name}: deposit per path over Geant4's, percentile {percentile}"
            check(label, actual / expected, 1 - tolerance, 1 + tolerance)
        check(
            f"{name}: mean path over Geant4's",
            simulated["true_path_mm"].mean() / reference["true_path_mm"].mean(),
            0.99,
            1.01,
        )


def check_ranges(check: Checks, scintillator: str, repeats: int) -> None:
    """The worst error in the mean path to rest, over five ions, at each energy per nucleon."""
    rows = [
        (name, energy_per_nucleon, energy_per_nucleon * parse_species(name).nucleons)
        for name in IONS
        for energy_per_nucleon in RANGE_ERRORS
    ]
    tracks = pd.DataFrame(rows * repeats, columns=["particle", "per_nucleon", "energy_mev"])
    tracks = tracks.assign(x_mm=0, y_mm=0, theta_deg=0, phi_deg=0)
    block = {"base": "sspd", "scintillator": scintillator, "shape": {"size": "200 mm"}, "thickness": "100 mm"}
    block |= {"medium": "vacuum", "sensors": [{"name": "side", "face": "+x"}]}
    simulated, reference = (
        scintloc.simulate(block, tracks=tracks, light="off", engine=engine, seed=1, workers=1)["true_path_mm"]
        .groupby([tracks["per_nucleon"], tracks["particle"]])
        .mean()
        for engine in ("fast", "geant4")
    )
    for energy_per_nucleon, tolerance in RANGE_ERRORS.items():
        error = (simulated / reference - 1)[energy_per_nucleon].abs().max()
        check(
            f"{scintillator}, {energy_per_nucleon} MeV/u: worst error of a range, against Geant4's", error, 0, tolerance
        )


def report_thin_layer(check: Checks) -> None:
    film, beam = {"base": "sspd", "thickness": "0.1 mm"}, {"particle": "mu-", "energy": "4GeV", "beam": "fixed"}
    simulated, reference = (
        scintloc.simulate(film, **beam, events=20_000, light="off", engine=engine, seed=1)["true_deposit_mev"]
        for engine in ("fast", "geant4")
    )
    for quantile in (0.1, 0.5, 0.9):
        check.report(
            f"muons in 0.1 mm: deposit over Geant4's, quantile {quantile}",
            simulated.quantile(quantile) / reference.quantile(quantile),
        )


def build_probe_tracks(plate: Plate) -> dict[str, np.ndarray]:
    """Points (tracks, points, 3) on vertical tracks: anywhere, within 1 mm of a side, and within 4 mm of a sensor."""
    crystal = plate.geometry.solids[0]
    positions = np.random.default_rng(1).uniform(*np.reshape(crystal.bounds, (2, 3))[:, :2], (100_000, 2))
    to_side = (crystal.planes[2:, 3] - positions @ crystal.planes[2:, :2].T).min(axis=1)
    to_sensor = np.min(
        [np.hypot(*(positions - patch.mean(axis=0)[:2]).T) for patch in compute_patch_corners(plate)], axis=0
    )
    heights = ((np.arange(POINTS) + 0.5) / POINTS - 0.5) * plate.thickness
    zones = {"anywhere": to_side > 0, "at an edge": to_side < 1, "beside a sensor": to_sensor < 4}
    return {
        zone: np.array([[(x, y, z) for z in heights] for x, y in positions[near & (to_side > 0)][:TRACKS]])
        for zone, near in zones.items()
    }


def compute_mapped_and_traced(plate: Plate, points: np.ndarray, photons: int) -> list[np.ndarray]:
    """Mapped and traced counts (tracks, sensors)."""
    counts = light_map(plate).at(points) * photons, trace_light(plate.geometry, points, photons, seed=1)[0]
    return [values.reshape(*points.shape[:2], -1).sum(axis=1) for values in counts]


def report_wide_plate(check: Checks) -> None:
    sensors = [{"name": "side", "face": "+x", "size": "6 mm"}]
    paddle = {"shape": {"size": "1 m"}, "thickness": "10 mm", "scintillator": "PVT", "sensors": sensors}
    plate = load_detector({"kind": "plate", **paddle})
    mapped, traced = compute_mapped_and_traced(plate, build_probe_tracks(plate)["beside a sensor"], 3000)
    check.report("a bare 1 m plate, beside a sensor: mapped light over traced", mapped.sum() / traced.sum())


def check_light_map(check: Checks, detector: str | Path, photons: int, mean: float, rms: float) -> None:
    plate = load_detector(detector)
    for zone, points in build_probe_tracks(plate).items():
        mapped, traced = compute_mapped_and_traced(plate, points, photons)
        check(f"{plate.name}, {zone}: mapped light over traced", mapped.sum() / traced.sum(), 1 - mean, 1 + mean)
        excess = np.sum((mapped - traced) ** 2 - mapped * (1 - mapped / photons / POINTS)) / np.sum(mapped**2)
        check(f"{plate.name}, {zone}: rms error of a track, less counting noise", np.sqrt(max(excess, 0)), 0, rms)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    directory, scale = (arguments.shared or EXAMPLES) / "geant4", 1 if arguments.quick else 5
    with Checks() as check:
        check_reference_tracks(check, directory, "muons", "map", 100_000 * scale)
        check_reference_tracks(check, directory, "muons", "trace", 8_000 * scale)
        check_reference_tracks(check, directory, "oxygen", "map", 12_000 * scale)
        if all(find_data_sets().values()):
            check_ranges(check, "PVT", 3 * scale)
            if not arguments.quick:
                check_ranges(check, "CsI", 3 * scale)
                report_thin_layer(check)
        else:
            check.report_skip("Ranges and thin layers against Geant4", "needs Geant4's data sets", required_in_ci=True)
        check_light_map(check, "sspd", 20_000 * scale, 0.01, 0.02)
        # These maps have three axes, and so cells twice as wide.
        for name, photons in (("sspd-realistic", 6_000), ("wrapped-bar", 600), ("monolithic-crystal", 2_000)):
            check_light_map(check, EXAMPLES / f"{name}.yaml", photons * scale, 0.03, 0.05)
        if not arguments.quick:
            report_wide_plate(check)
