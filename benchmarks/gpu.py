"""Every job that can use a GPU, beside the same job on all of the CPU's cores. Compilation is timed separately."""

import time
from collections.abc import Callable

import pandas as pd

import scintloc

MUONS = {"particle": "mu-", "energy": "4GeV", "seed": 1}
THICK_ARRAY = {"base": "yso-array", "thickness": "10 mm"}


def time_call[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def compare_devices(label: str, simulate: Callable[[str, int], pd.DataFrame], size: int, columns: str) -> None:
    """Time `simulate(device, size)`. The rate counts the sum of the `columns`, which both devices must agree on."""
    rates = {}
    for device in ("cpu", "cuda"):
        first_call = time_call(lambda device=device: simulate(device, size // 1000))[1]
        table, seconds = time_call(lambda device=device: simulate(device, size))
        total = table.filter(like=columns).to_numpy(float).sum()
        rates[device] = total / seconds
        print(f"{label}, {device}: {total:,.0f} at {rates[device] / 1e6:,.1f} M/s; first call {first_call:.1f} s")
    print(f"{label}: GPU over CPU {rates['cuda'] / rates['cpu']:.2f}", flush=True)


def trace_muons(device: str, events: int) -> pd.DataFrame:
    return scintloc.simulate("sspd", **MUONS, events=events, light="trace", device=device)


def expose_array(device: str, emitted: int) -> pd.DataFrame:
    position = {"r_mm": [150], "theta_deg": [30], "phi_deg": [60], "emitted": [emitted]}
    return scintloc.simulate(THICK_ARRAY, position, line="122keV", device=device, seed=1)


if __name__ == "__main__":
    compare_devices("Optical photons in sspd", trace_muons, 500_000, "true_photons_")
    compare_devices("Hits of 122 keV in 10 mm of YSO", expose_array, 1_000_000_000, "hits_")
    model, seconds = time_call(lambda: scintloc.train("sspd", seed=1))
    hits = scintloc.reconstruct("sspd", scintloc.simulate("sspd", **MUONS, events=20_000), model=model)
    error = scintloc.evaluate(hits).set_index("metric").loc["radial RMSE", "value"]
    print(f"Training the plate network: {seconds:.0f} s, radial RMSE {error:.2f} mm")
