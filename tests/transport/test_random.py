import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from scintloc.runtime.jit import kernel
from scintloc.transport.random import (
    sample_binomial,
    sample_direction,
    sample_exponential,
    sample_gamma,
    sample_normal,
    sample_poisson,
    sample_uniform,
    start_stream,
)

UNIFORM, EXPONENTIAL, NORMAL, GAMMA, POISSON, BINOMIAL = range(6)
SAMPLES = 40_000


@kernel
def _sample_streams(law, a, b, keys, out, stream):
    for row in range(len(keys)):
        start_stream(stream, keys[row, 0], keys[row, 1], keys[row, 2])
        for column in range(out.shape[1]):
            if law == UNIFORM:
                out[row, column] = sample_uniform(stream)
            elif law == EXPONENTIAL:
                out[row, column] = sample_exponential(stream)
            elif law == NORMAL:
                out[row, column] = sample_normal(stream)
            elif law == GAMMA:
                out[row, column] = sample_gamma(stream, a)
            elif law == POISSON:
                out[row, column] = sample_poisson(stream, a)
            else:
                out[row, column] = sample_binomial(stream, int(a), b)


@kernel
def _sample_directions(unit_axis, cosine, out, stream):
    for row in range(len(out)):
        out[row, 0], out[row, 1], out[row, 2] = sample_direction(
            stream, (unit_axis[0], unit_axis[1], unit_axis[2]), cosine
        )


def sample_law(law, a=0, b=0, keys=((1, 2, 3),), sample_count=SAMPLES):
    out = np.empty((len(keys), sample_count))
    _sample_streams(law, float(a), float(b), np.array(keys, np.int64), out, np.zeros(1, np.uint64))
    return out.squeeze()


@pytest.mark.parametrize(
    ("law", "shape", "expected"),
    [
        (UNIFORM, 0, stats.uniform()),
        (EXPONENTIAL, 0, stats.expon()),
        (NORMAL, 0, stats.norm()),
        *((GAMMA, shape, stats.gamma(shape)) for shape in (0.2, 1, 3.5, 1e6)),
    ],
)
def test_continuous_laws_match_scipy(law, shape, expected):
    assert stats.kstest(sample_law(law, shape), expected.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("law", "numbers", "expected"),
    [
        *((POISSON, (mean,), stats.poisson(mean)) for mean in (0.05, 3, 9.99, 10, 40, 1e4, 1e9)),
        *((BINOMIAL, pair, stats.binom(*pair)) for pair in ((5, 0.3), (17, 0.5), (1000, 0.997), (10**12, 2e-11))),
    ],
)
def test_counts_match_scipy(law, numbers, expected):
    counts = sample_law(law, *numbers)
    randomised_quantiles = expected.cdf(counts - 1) + np.random.default_rng(0).random(SAMPLES) * expected.pmf(counts)
    assert stats.kstest(randomised_quantiles, "uniform").pvalue > 1e-3


def test_degenerate_parameters_give_exact_counts():
    assert not sample_law(POISSON, 0, sample_count=100).any()
    assert not sample_law(BINOMIAL, 10**9, 0, sample_count=100).any()
    assert (sample_law(BINOMIAL, 10**9, 1, sample_count=100) == 10**9).all()


def test_adjacent_stream_keys_are_independent():
    numbers = sample_law(UNIFORM, keys=list(np.ndindex(12, 12, 12)), sample_count=20)
    assert len(np.unique(numbers)) == numbers.size
    first = numbers[:, 0].reshape(12, 12, 12)
    for axis in range(3):
        assert abs(np.corrcoef(first.ravel(), np.roll(first, 1, axis).ravel())[0, 1]) < 0.08
    assert (sample_law(UNIFORM, keys=[(3, 4, 5)], sample_count=20) == numbers.reshape(12, 12, 12, 20)[3, 4, 5]).all()


@given(st.sampled_from([(0, 0, 1), (0, 0, -1), (1, 0, 0), (1e-9, 0, -1), (1, -2, 3)]), st.floats(-1, 1))
def test_sampled_direction_has_requested_cosine_and_uniform_azimuth(axis, cosine):
    unit_axis, out = np.array(axis) / np.linalg.norm(axis), np.empty((4000, 3))
    _sample_directions(unit_axis, cosine, out, np.ones(1, np.uint64))
    assert np.allclose(np.linalg.norm(out, axis=1), 1)
    assert np.allclose(out @ unit_axis, cosine)
    assert np.allclose(out.mean(axis=0), cosine * unit_axis, atol=0.04)
