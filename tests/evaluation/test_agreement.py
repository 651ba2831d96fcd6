import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc.evaluation.agreement import FAIL, PASS, TOO_FEW, compare_patterns, compare_spectra, compare_totals
from scintloc.simulation.paired.runs import Pair, PairedSums


def sample_counts(generator, ratio, row_count):
    means = generator.uniform(20, 200, row_count)
    return PairedSums(generator.poisson(ratio * means), generator.poisson(means), np.ones(row_count))


def sample_pattern(generator, rms, row_count):
    """Two groups with opposite slopes and a random intensity. Geant4's channels deviate by ± `rms`."""
    groups = np.arange(row_count) % 2
    means = np.where(groups[:, None], np.linspace(20, 60, 16), np.linspace(60, 20, 16))
    geant4_means = means * (1 + rms * (-1) ** np.arange(16)) * generator.lognormal(0, 0.3, (row_count, 1))
    return Pair(generator.poisson(4 * means) / 4, generator.poisson(geant4_means)), groups


def test_ratio_error_matches_sampling_variance():
    generator = np.random.default_rng(1)
    findings = [compare_totals(sample_counts(generator, 1.05, 100), 0.02) for _ in range(500)]
    pulls = [(finding.difference - 0.05) / finding.error for finding in findings]
    assert np.mean(pulls) == pytest.approx(0, abs=0.15)
    assert np.std(pulls) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("ratio", "row_count", "verdict"),
    [(1, 2000, PASS), (1.01, 9000, PASS), (1.04, 2000, FAIL), (0.96, 2000, FAIL), (1, 25, TOO_FEW), (3, 5, TOO_FEW)],
)
def test_verdicts(ratio, row_count, verdict):
    assert compare_totals(sample_counts(np.random.default_rng(2), ratio, row_count), 0.02).verdict == verdict


def test_signal_in_only_one_engine_fails():
    ones, zeros = np.ones(50), np.zeros(50)
    pairs = ((ones, zeros), (zeros, ones), (zeros, zeros))
    assert [compare_totals(PairedSums(*pair, ones), 0.02).verdict for pair in pairs] == [FAIL, FAIL, TOO_FEW]


@pytest.mark.parametrize(("rms", "verdict"), [(0, PASS), (0.03, PASS), (0.08, FAIL)])
def test_pattern_distance_is_corrected_for_noise(rms, verdict):
    finding = compare_patterns(*sample_pattern(np.random.default_rng(3), rms, 400), 0.05)
    assert finding.difference == pytest.approx(rms, abs=0.008)
    assert finding.verdict == verdict


def test_pattern_with_only_noise_does_not_fail():
    generator = np.random.default_rng(4)
    assert FAIL not in {compare_patterns(*sample_pattern(generator, 0, 30), 0.01).verdict for _ in range(200)}


@given(st.floats(0.8, 1.2))
def test_scaled_spectrum_distance_equals_scale_change(scale):
    deposits = np.random.default_rng(5).gamma(4, size=1000)
    assert compare_spectra(Pair(scale * deposits, deposits), 0.02).difference == pytest.approx(abs(scale - 1), abs=1e-9)


def test_spectra_with_equal_mean_and_different_width_fail():
    generator = np.random.default_rng(6)
    narrow, same, wide = (generator.normal(10, width, 20_000) for width in (1, 1, 1.6))
    assert compare_spectra(Pair(narrow, same), 0.02).verdict == PASS
    assert compare_spectra(Pair(narrow, wide), 0.02).verdict == FAIL
