"""Split conformal prediction: quantiles of held-out scores that bound a new score with a guaranteed probability."""

import math

import numpy as np

COVERAGE = 0.9  # of every interval, cone and radius
INTERVAL_LEVELS = (0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2)  # the median, the low end and the high end
MIN_GROUP_SIZE = 30


def compute_conformal_quantile(scores: np.ndarray, level: float) -> float:
    """Return the value that a new score falls below with probability `level`.

    Of n finite scores, it is the one of rank ⌈level (n + 1)⌉. For a lower bound (`level` < 0.5) the rank is rounded
    down instead, so both are conservative. The rank is clipped to [1, n], and n = 0 gives NaN.
    """
    scores = np.sort(scores[np.isfinite(scores)])
    position = round(level * (len(scores) + 1), 9)
    rank = math.ceil(position) if level >= 0.5 else math.floor(position)
    return float(scores[np.clip(rank, 1, len(scores)) - 1]) if len(scores) else math.nan


def compute_group_quantiles(scores: np.ndarray, groups: np.ndarray, group_count: int, level: float) -> np.ndarray:
    """Return each group's conformal quantile. A group of fewer than `MIN_GROUP_SIZE` gets that of all the scores."""
    pooled = compute_conformal_quantile(scores, level)
    members = (scores[(groups == group) & np.isfinite(scores)] for group in range(group_count))
    return np.array([compute_conformal_quantile(s, level) if len(s) >= MIN_GROUP_SIZE else pooled for s in members])
