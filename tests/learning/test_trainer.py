import math

import numpy as np
import pytest

from scintloc import InputError
from scintloc.learning.network import Network
from scintloc.learning.numpy_backend import fit_network, run_network
from scintloc.learning.torch_backend import TrainingExamples, train_network
from scintloc.learning.trainer import Schedule, run_training

GENERATOR = np.random.default_rng(0)


def train_with_scores(scores, schedule):
    """The weights are the number of steps taken, and `scores` has the score of each validation."""
    rates, scores = [], iter(scores)
    return run_training(range(1000), lambda _, rate: rates.append(rate), rates.__len__, schedule, scores.__next__)


@pytest.mark.parametrize(("warmup_steps", "expected"), [(0, [8] * 8), (4, [2, 4, 6, 5, 4, 3, 2, 1])])
def test_schedule_sets_learning_rate_of_each_step(warmup_steps, expected):
    rates = []
    result = run_training(
        range(1000), lambda _, rate: rates.append(rate), rates.__len__, Schedule(8, 8.0, warmup_steps)
    )
    assert rates == expected
    assert result == (8, 8, 8)


def test_weights_with_best_score_are_returned_and_last_step_is_validated():
    schedule = Schedule(10, 1.0, validation_interval=3)
    assert train_with_scores([5, 1, math.nan, 2], schedule) == (4, 4, 10)
    assert train_with_scores([5, 4, 3, 2], schedule) == (10, 10, 10)


def test_training_stops_after_rounds_without_improvement():
    schedule = Schedule(100, 1.0, validation_interval=5, early_stopping_rounds=2)
    assert train_with_scores([5, 6, 3, 3, 4, 0], schedule) == (15, 15, 25)


def test_divergence_raises_input_error():
    with pytest.raises(InputError, match="diverged"):
        train_with_scores([math.nan] * 3, Schedule(3, 1.0))


def test_both_backends_fit_function_of_unstandardised_inputs():
    inputs = GENERATOR.normal([100, 0], [20, 0.5], (4000, 2)).astype(np.float32)
    targets = np.sin((inputs[:, :1] - 100) / 20) + inputs[:, 1:]
    from_numpy = fit_network(inputs, [16], 1, lambda outputs, rows: outputs - targets[rows].T, 200)
    epochs = TrainingExamples(inputs, targets).iterate_epochs(0)
    from_torch = train_network([16, 1], epochs, lambda a, b: (a - b).square().mean(), Schedule(500, 0.03), 128, 0)
    for network in (from_numpy, from_torch):
        assert np.abs(network(inputs) - targets).mean() < 0.1 * targets.std()
        np.testing.assert_allclose(run_network(network, inputs).T, network(inputs), atol=1e-4)


def test_affine_transforms_fold_into_first_and_last_layer():
    network = Network.from_layers(GENERATOR.normal(size=(2, 3, 3)), GENERATOR.normal(size=(2, 3)))
    inputs, matrix, (centre, scale, shift) = GENERATOR.normal(size=(3, 3, 3))
    folded = network.with_input_transform(centre, matrix).with_output_transform(scale, shift)
    np.testing.assert_allclose(folded(inputs), network((inputs - centre) @ matrix) * scale + shift, atol=1e-4)
