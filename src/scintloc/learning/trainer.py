"""The training loop of every network: batches, the learning-rate schedule, validation and early stopping.

It knows no learning library. A backend supplies the optimiser's step: NumPy for the particles' posterior, which must
train without PyTorch, and PyTorch for the methods of `train`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress


@dataclass(frozen=True)
class Schedule:
    """With `warmup_steps`, the learning rate rises linearly and then decays linearly to 0. Otherwise it is constant.

    Validation runs every `validation_interval` steps, counted back from the last. Training stops after
    `early_stopping_rounds` validations without an improvement.
    """

    step_count: int
    learning_rate: float
    warmup_steps: float = 0.0
    validation_interval: int = 1
    early_stopping_rounds: float = math.inf

    def compute_learning_rate(self, step: int) -> float:
        if not self.warmup_steps:
            return self.learning_rate
        return self.learning_rate * min((step + 1) / self.warmup_steps, 1 - step / self.step_count)


class TrainingResult[Weights](NamedTuple):
    weights: Weights
    best_step: int
    step_count: int


def run_training[Batch, Weights](
    batches: Iterable[Batch],
    take_step: Callable[[Batch, float], None],
    copy_weights: Callable[[], Weights],
    schedule: Schedule,
    compute_score: Callable[[], float] | None = None,
    label: str = "Training",
) -> TrainingResult[Weights]:
    """Call `take_step(batch, learning_rate)` on each batch, until the schedule ends.

    The result has the weights with the lowest `compute_score()`, or the final ones if there is no validation.
    """
    best_score, best_step, best_weights = math.inf, 0, None
    with show_progress(label, schedule.step_count) as advance:
        for step, batch in enumerate(islice(batches, schedule.step_count), 1):
            take_step(batch, schedule.compute_learning_rate(step - 1))
            advance(1)
            if compute_score and (schedule.step_count - step) % schedule.validation_interval == 0:
                if (score := compute_score()) < best_score:
                    best_score, best_step, best_weights = score, step, copy_weights()
                if step - best_step >= schedule.early_stopping_rounds * schedule.validation_interval:
                    break
    if compute_score is None:
        return TrainingResult(copy_weights(), step, step)
    if best_weights is None:
        raise InputError("the training diverged: lower learning_rate")
    return TrainingResult(best_weights, best_step, step)
