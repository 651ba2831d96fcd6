import math

import numpy as np
import pytest
from scipy import special, stats

from scintloc.inference.sampler import (
    SamplerSettings,
    add_component,
    choose_sample_count,
    create_sampler,
    reset_sampler,
    update_weights,
)
from scintloc.runtime.jit import kernel

add_component_compiled, update_weights_compiled = kernel(add_component), kernel(update_weights)


@pytest.mark.parametrize("dimensions", [1, 2, 4, 8])
def test_proposal_density_matches_scipy(dimensions):
    generator, sampler, expected = np.random.default_rng(0), create_sampler(dimensions, 96), []
    for count in (64, 32):
        centre, root = generator.normal(size=dimensions), generator.normal(size=(dimensions, 2 * dimensions))
        add_component_compiled(sampler, centre, root @ root.T, count)
        expected.append((count, stats.multivariate_t(centre, np.linalg.inv(root @ root.T), df=10 - dimensions)))
    densities = sum(count * component.pdf(sampler.points.T) for count, component in expected)
    assert sampler.proposal_densities == pytest.approx(densities, rel=1e-9)


def test_conjugate_gamma_posterior_is_recovered_from_a_poor_start():
    """Two Poisson means with exponential priors. The evidence for n counts is 2^−(n + 1)."""
    counts = np.array([[3.0], [40.0]])
    sampler, settings = create_sampler(2, 8192), SamplerSettings(2000.0, 4.0, 8192, 1)
    reset_sampler(sampler)
    centre, count = np.array([8.0, 8.0]), 64
    while count:
        start = add_component_compiled(sampler, centre, np.diag(1 / (0.5 + centre / 2)), count)
        means = sampler.points[:, start : start + count]
        log_densities = special.xlogy(counts, np.abs(means)) - special.gammaln(counts + 1) - 2 * means
        sampler.log_densities[start : start + count] = np.where(means > 0, log_densities, -np.inf).sum(axis=0)
        diagnostics = update_weights_compiled(sampler)
        centre, count = sampler.points[:, diagnostics.heaviest_index].copy(), choose_sample_count(diagnostics, settings)
    size = diagnostics.sample_count
    assert diagnostics.effective_size >= 2000
    assert diagnostics.log_evidence == pytest.approx(-45 * math.log(2), abs=0.03)
    assert sampler.points[:, :size] @ sampler.weights[:size] == pytest.approx([2.0, 20.5], rel=0.02)


def test_zero_density_stops_the_sampler():
    sampler = create_sampler(2, 128)
    add_component_compiled(sampler, np.zeros(2), np.eye(2), 32)
    sampler.log_densities[:] = -np.inf
    diagnostics = update_weights_compiled(sampler)
    assert (diagnostics.effective_size, diagnostics.log_evidence) == (0, -math.inf)
    assert choose_sample_count(diagnostics, SamplerSettings(10.0, 4.0, 128, 1)) == 0
