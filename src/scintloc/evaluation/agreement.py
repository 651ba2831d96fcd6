"""The difference between the two engines, its standard error, and whether it is within a tolerance."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from scintloc.simulation.paired.runs import Pair, PairedResult, PairedSums, compute_light_sums

PASS, FAIL, TOO_FEW = "pass", "fail", "too few events"
# A pass has 95% confidence. A fail needs more, since one run makes several checks.
_PASS_SIGMAS, _FAIL_SIGMAS = 1.645, 3.0
_MIN_ROWS = 20  # independent rows that are needed to estimate a variance
# The same events determine these quantities less precisely, so their tolerance is multiplied by these factors.
_TOLERANCE_FACTORS = {"channel pattern": 2.5, "estimator error": 7.5, "estimator coverage": 5.0}


class EstimatorScores(NamedTuple):
    """An estimator's results on one engine's rows."""

    error: np.ndarray  # the distance from the truth, in mm
    margin: np.ndarray  # how far the truth lies inside the 90% region: negative outside it, and NaN without a region


class Finding(NamedTuple):
    """`difference` is fast / Geant4 − 1, or the distance between two distributions. It and `error` are fractions."""

    difference: float
    error: float
    verdict: str
    fast: float = math.nan
    geant4: float = math.nan


def decide_verdict(distance: float, error: float, tolerance: float, row_count: int) -> str:
    """An equivalence test: TOO_FEW unless the data establish either agreement or disagreement."""
    if row_count < _MIN_ROWS:
        return TOO_FEW
    if distance + _PASS_SIGMAS * error <= tolerance:
        return PASS
    return FAIL if distance - _FAIL_SIGMAS * error > tolerance else TOO_FEW


def combine_verdicts(verdicts: list[str]) -> str:
    return FAIL if FAIL in verdicts else TOO_FEW if TOO_FEW in verdicts else PASS


def compare_totals(sums: PairedSums, tolerance: float) -> Finding:
    """r = Σf / Σg, with variance Σ(f − r g)² / (Σg)² × n / (n − 1)."""
    fast, geant4, denominator = (float(np.sum(column)) for column in sums)
    row_count = len(sums.denominator)
    values = (fast / denominator, geant4 / denominator) if denominator else (math.nan, math.nan)
    if not geant4:
        return Finding(math.nan, math.nan, FAIL if np.count_nonzero(sums.fast) >= _MIN_ROWS else TOO_FEW, *values)
    ratio = fast / geant4
    error = math.sqrt(np.sum((sums.fast - ratio * sums.geant4) ** 2) * row_count / max(row_count - 1, 1)) / geant4
    return Finding(ratio - 1, error, decide_verdict(abs(ratio - 1), error, tolerance, row_count), *values)


def sum_pattern_residuals(pattern: Pair, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each group and channel: the fast engine's sum, Geant4's excess over it, and the variance of that excess.

    Each of the fast engine's rows is first scaled to the total of Geant4's, which leaves only the pattern.
    """
    totals = pattern.fast.sum(axis=1, keepdims=True)
    model = pattern.fast * pattern.geant4.sum(axis=1, keepdims=True) / np.where(totals > 0, totals, np.inf)
    residual = pattern.geant4 - model
    members = [groups == group for group in np.unique(groups)]
    expected, excess, variance = (
        np.array([values[rows].sum(axis=0) for rows in members]) for values in (model, residual, residual**2)
    )
    return expected, excess, variance


def compare_patterns(pattern: Pair, groups: np.ndarray, tolerance: float) -> Finding:
    """The RMS difference between the channels' signals, over the RMS signal, with the noise subtracted."""
    expected, excess, variance = sum_pattern_residuals(pattern, groups)
    if not (scale := np.sum(expected**2)):
        return Finding(math.nan, math.nan, TOO_FEW)
    squared_distance = np.sum(excess**2 - variance) / scale
    noise = 2 * np.sum(variance**2) + 4 * max(np.sum((excess**2 - variance) * variance), 0)
    error, distance = math.sqrt(noise) / scale, math.sqrt(max(squared_distance, 0))
    # The squared distance is approximately normal. One row per group cannot distinguish a difference from noise.
    verdict = decide_verdict(max(squared_distance, 0), error, tolerance**2, len(groups) - len(expected))
    deviations = math.sqrt(distance**2 + error) - distance, distance - math.sqrt(max(distance**2 - error, 0))
    return Finding(distance, max(deviations), verdict)


def compare_spectra(deposits: Pair, tolerance: float) -> Finding:
    """∫ |F − G| dE over the mean deposit: the relative Wasserstein distance between the spectra with CDFs F and G.

    The error is the same integral of the binomial error of F − G.
    """
    sample_size = min(map(len, deposits))
    if not sample_size:
        return Finding(math.nan, math.nan, TOO_FEW)
    pooled, mean = np.sort(np.concatenate(deposits)), float(deposits.geant4.mean())
    cdf = np.arange(1, len(pooled)) / len(pooled)
    spread = np.sqrt(cdf * (1 - cdf) * (1 / len(deposits.fast) + 1 / len(deposits.geant4)))
    distance, error = stats.wasserstein_distance(*deposits) / mean, float(spread @ np.diff(pooled)) / mean
    return Finding(distance, error, decide_verdict(distance, error, tolerance, sample_size))


def compare_engines(paired: PairedResult, scores: Pair | None, tolerance: float) -> pd.DataFrame:
    """The table that `validate` returns. `scores` holds each engine's `EstimatorScores`."""
    rows = []

    def add_row(quantity: str, unit: str, compare: Callable[..., Finding], *samples: Any) -> None:
        """`unit` is empty for a distance between distributions, which has no ratio."""
        limit = tolerance * _TOLERANCE_FACTORS.get(quantity, 1)
        finding = compare(*samples, limit)
        rows.append(
            {
                "quantity": quantity,
                "unit": unit,
                "fast": finding.fast,
                "geant4": finding.geant4,
                "ratio": 1 + finding.difference if unit else math.nan,
                "difference_percent": 100 * finding.difference,
                "error_percent": 100 * finding.error,
                "tolerance_percent": 100 * limit,
                "verdict": finding.verdict,
            }
        )

    fast_deposit, geant4_deposit = paired.deposit_run["deposit"].T
    deposits = PairedSums(fast_deposit, geant4_deposit, paired.efficiency.denominator)
    add_row("efficiency", "hits per primary", compare_totals, paired.efficiency)
    add_row("deposit per primary", "MeV", compare_totals, deposits)
    add_row("deposit spectrum", "", compare_spectra, paired.deposit_spectra)
    add_row("light per MeV", "photons", compare_totals, compute_light_sums(paired.light_run))
    if paired.has_quenching:
        add_row("light after quenching", "photons", compare_totals, compute_light_sums(paired.deposit_run))
    if paired.job.detector.channel_count > 1:
        add_row("channel pattern", "", compare_patterns, paired.pattern, paired.groups)
    if scores:
        errors, margins = np.swapaxes(scores, 0, 1)
        covered = np.heaviside(margins, 1)
        for quantity, unit, (fast, geant4) in (("error", "mm", errors), ("coverage", "of 0.9", covered)):
            if np.isfinite(fast).any():  # not every estimator gives error bars
                is_valid = np.isfinite(fast + geant4)
                sums = PairedSums(fast[is_valid], geant4[is_valid], np.ones(is_valid.sum()))
                add_row(f"estimator {quantity}", unit, compare_totals, sums)
    return pd.DataFrame(rows)
