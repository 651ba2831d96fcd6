"""Compare `locate` with iminuit and emcee, on the same exposures.

They get a far simpler likelihood than `locate`'s (point pixels, no scatter), compiled with Numba, and one core.
"""

import emcee
import numba
import numpy as np
import pandas as pd
from iminuit import Minuit
from timing import measure_rate, print_ratio

import scintloc
from scintloc.physics.spectrum import parse_lines
from scintloc.response.xray import xray_response
from scintloc.sources.prior import parse_source_prior

EMITTED = 1e6
PRIOR = {"distance": "100mm:1m", "max_polar": "80deg"}
AREA, AIR = 34.0, 4.0e-4  # a pixel's effective mm², and air's attenuation per mm, at 11.6 keV
WALKERS, STEPS = 16, 400  # about the 150 independent samples that locate draws
CENTRES = scintloc.load_detector("yso-array").pixel_centres


@numba.njit(fastmath=True)
def compute_log_likelihood(point: np.ndarray, counts: np.ndarray) -> float:
    """`point` is the x and y of the direction, and ln R."""
    square = point[0] ** 2 + point[1] ** 2
    if square > 0.97 or not 4.6 < point[2] < 6.91:
        return -1e12 * (1 + square + abs(point[2] - 5.75))
    r = np.exp(point[2])
    x, y, z = r * point[0], r * point[1], r * np.sqrt(1 - square)
    total = 0.0
    for pixel in range(len(counts)):
        d = np.sqrt((x - CENTRES[pixel, 0]) ** 2 + (y - CENTRES[pixel, 1]) ** 2 + z * z)
        log_mean = np.log(EMITTED * AREA * z / (4 * np.pi * d**3)) - AIR * d
        total += counts[pixel] * log_mean - np.exp(log_mean)
    return total


def estimate_start(counts: np.ndarray) -> np.ndarray:
    on_axis = 0.5 * np.log(EMITTED * AREA * 0.6 / (4 * np.pi * counts.mean()))
    return np.array([0.0, 0.0, np.clip(on_axis, 4.7, 6.8)])


def fit_with_minuit(exposures: np.ndarray) -> None:
    for counts in exposures:
        fit = Minuit(
            lambda point, counts=counts: -compute_log_likelihood(point, counts), estimate_start(counts), name="uvr"
        )
        fit.errordef, fit.strategy, fit.errors = Minuit.LIKELIHOOD, 0, 0.1
        fit.migrad()


def sample_with_emcee(exposures: np.ndarray) -> None:
    generator = np.random.default_rng(1)
    for counts in exposures:
        walkers = estimate_start(counts) + generator.normal(0, 0.03, (WALKERS, 3))
        emcee.EnsembleSampler(WALKERS, 3, compute_log_likelihood, args=[counts]).run_mcmc(walkers, STEPS)


def main() -> None:
    array, generator = scintloc.load_detector("yso-array"), np.random.default_rng(1)
    sources = parse_source_prior(array, **PRIOR).draw_sources(20_000, generator)
    counts = generator.poisson(EMITTED * xray_response(array, parse_lines("11.6keV")).expected(sources)).astype(float)
    table = pd.DataFrame(np.insert(counts, 0, EMITTED, axis=1), columns=["emitted", *(f"hits_{k}" for k in range(144))])

    def time_locate(name: str, rows: int, **options: object) -> float:
        scintloc.locate(array, table.head(1), **options)
        return measure_rate(
            name, rows, "posteriors", lambda: scintloc.locate(array, table.head(rows), **options), warm_up=False
        )

    one_core = time_locate("locate --ideal, the paper's range, one core", 10_000, ideal=True, workers=1, **PRIOR)
    print_ratio(
        "  all cores over one", time_locate("locate --ideal, the paper's range", 20_000, ideal=True, **PRIOR), one_core
    )
    time_locate("locate --ideal, the default range", 20_000, ideal=True)
    time_locate("locate, with no flags", 4000)
    minuit = measure_rate("iminuit, one core", 1000, "point fits", lambda: fit_with_minuit(counts[:1000]))
    chains = measure_rate("emcee, one core", 8, "posteriors", lambda: sample_with_emcee(counts[:8]))
    print_ratio("locate --ideal over iminuit, per core", one_core, minuit)
    print_ratio("locate --ideal over emcee, per core", one_core, chains)


if __name__ == "__main__":
    main()
