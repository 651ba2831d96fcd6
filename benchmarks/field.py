"""Surveys, calibration and detection. Surveys are compared with emcee on one likelihood, per effective sample."""

import time

import emcee
import numpy as np
import pandas as pd
from timing import measure_rate, print_ratio

import scintloc
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.surveys import DETECTOR_POSITION_COLUMNS, ORIENTATION_COLUMNS
from scintloc.response.xray import xray_response
from scintloc.sources.prior import parse_source_prior

ARRAY = scintloc.load_detector("yso-array")
RESPONSE = xray_response(ARRAY, resolve_spectrum(ARRAY), "hits")
SOURCE = np.array([200.0, 150, -545])
EFFECTIVE_SAMPLES = 400  # of one survey's posterior
random = np.random.default_rng(0)


def simulate_exposures(means: np.ndarray, **columns: object) -> pd.DataFrame:
    counts = pd.DataFrame(random.poisson(means)).add_prefix("hits_")
    return pd.concat([pd.DataFrame({"live_time_s": 1.0, **columns}, index=counts.index), counts], axis=1)


def simulate_surveys(positions: np.ndarray, count: int, background: float) -> pd.DataFrame:
    signal = RESPONSE.expected(SOURCE - positions)
    means = np.tile(signal * 3000 * len(positions) / signal.sum() + background, (count, 1))
    poses = dict(zip(DETECTOR_POSITION_COLUMNS, np.tile(positions, (count, 1)).T, strict=True)) | dict.fromkeys(
        ORIENTATION_COLUMNS, 0
    )
    return simulate_exposures(means, survey=np.repeat(np.arange(count), len(positions)), **poses)


def measure_emcee_rate(positions: np.ndarray, counts: np.ndarray) -> float:
    """emcee starts at the true position, and the strength is integrated out."""

    def compute_log_posterior(points: np.ndarray) -> np.ndarray:
        means = RESPONSE.expected(points[:, None] - positions).reshape(len(points), -1)
        return np.log(means / means.sum(axis=1, keepdims=True)) @ counts

    sampler, start = emcee.EnsembleSampler(32, 3, compute_log_posterior, vectorize=True), time.perf_counter()
    sampler.run_mcmc(SOURCE + random.normal(0, 30, (32, 3)), 2000)
    seconds = time.perf_counter() - start
    survey_count = 32 * 2000 / sampler.get_autocorr_time(tol=0).max() / EFFECTIVE_SAMPLES
    print(f"{'emcee, three poses':<64} {survey_count / seconds:>14,.1f} surveys/s")
    return survey_count / seconds


three_poses = np.array([[-300.0, 0, 0], [0, 0, 0], [300, 0, 0]])
clean, noisy = simulate_surveys(three_poses, 40, 0), simulate_surveys(three_poses, 20, 5)
survey_rate = measure_rate("three poses, ideal", 40, "surveys", lambda: scintloc.locate(ARRAY, clean, ideal=True))
print_ratio(
    "over emcee", survey_rate, measure_emcee_rate(three_poses, clean.filter(like="hits_").head(3).to_numpy().ravel())
)
measure_rate("three poses, background fitted", 20, "surveys", lambda: scintloc.locate(ARRAY, noisy))
measure_rate(
    "three poses on a plane, three shapes", 20, "surveys", lambda: scintloc.locate(ARRAY, noisy, plane="z=-545mm")
)
walk = simulate_surveys(random.uniform(-1000, 1000, (500, 3)) * [1, 1, 0], 1, 5)
measure_rate("one survey of 500 poses", 500, "poses", lambda: scintloc.locate(ARRAY, walk), warm_up=False)

empty = simulate_exposures(np.full((20_000, ARRAY.channel_count), 20.0))
measure_rate(
    "exposures with no source: tests and limits", len(empty), "exposures", lambda: scintloc.locate(ARRAY, empty)
)
for row_count, has_strength in ((20, True), (10_000, True), (500, False)):
    sources = parse_source_prior(ARRAY, "100mm:300mm", "60deg").draw_sources(row_count, random)
    signal = RESPONSE.expected(sources)
    emitted = 1e6 / row_count / signal.sum(axis=1)
    truth = dict(zip(("true_x_mm", "true_y_mm", "true_z_mm"), sources.T, strict=True))
    runs = simulate_exposures(signal * emitted[:, None] + 1, **truth, **({"emitted": emitted} if has_strength else {}))
    name = f"calibrate, with its check: {row_count:,} runs of {'known' if has_strength else 'unknown'} strength"
    measure_rate(name, 1, "calibrations", lambda runs=runs: scintloc.calibrate(ARRAY, runs), warm_up=row_count == 20)
