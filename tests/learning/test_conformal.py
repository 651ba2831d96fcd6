import numpy as np
import pytest

from scintloc.learning.conformal import compute_conformal_quantile, compute_group_quantiles
from scintloc.learning.gaussian_mixture import OUTLIER_FRACTION, GaussianMixture


@pytest.mark.parametrize(
    ("count", "level", "rank"), [(9, 0.9, 9), (19, 0.9, 18), (20, 0.9, 19), (50, 0.05, 2), (5, 0.9, 5), (5, 0.05, 1)]
)
def test_quantile_has_conformal_rank_among_finite_scores(count, level, rank):
    scores = np.append(np.arange(count, 0.0, -1), [np.nan, np.inf])
    assert compute_conformal_quantile(scores, level) == rank


def test_leave_one_out_coverage_equals_level():
    scores = np.random.default_rng(0).lognormal(size=20)
    assert sum(scores[k] <= compute_conformal_quantile(np.delete(scores, k), 0.9) for k in range(20)) == 18


def test_small_group_uses_pooled_quantile_and_no_scores_give_nan():
    scores, groups = np.arange(1.0, 50), np.repeat([0, 1], [39, 10])
    assert compute_group_quantiles(scores, groups, 3, 0.9).tolist() == [36, 45, 45]
    assert np.isnan(compute_group_quantiles(scores * np.nan, groups, 2, 0.9)).all()


def test_mixture_separates_clusters_and_flags_outliers_at_nominal_rate():
    generator = np.random.default_rng(0)
    labels = np.arange(20_000) % 2
    train, held_out, test = generator.normal(size=(3, len(labels), 2)) + 20 * labels[:, None]
    mixture = GaussianMixture.fit(train, held_out, 2, seed=0)
    components, is_outlier = mixture.assign_components(test)
    assert np.mean(components == labels) in (0, 1)
    assert is_outlier.mean() == pytest.approx(OUTLIER_FRACTION, rel=0.6)
    assert mixture.assign_components(np.array([[10.0, 10.0], [np.nan, 0.0]]))[1].all()
