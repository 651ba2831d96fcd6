"""The trainer's PyTorch backend, which uses a GPU if there is one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from scintloc.learning.dataset import Dataset
from scintloc.learning.network import Network
from scintloc.learning.trainer import Schedule, run_training
from scintloc.runtime.errors import import_optional

_WARMUP_FRACTION = 0.03
_VALIDATION_COUNT = 40


@dataclass(frozen=True, eq=False)
class TrainingExamples(Dataset):
    features: np.ndarray
    targets: np.ndarray

    def iterate_epochs(self, seed: int) -> Iterator[TrainingExamples]:
        """Yield the examples indefinitely, reshuffled each time."""
        generator = np.random.default_rng(seed)
        while True:
            yield self[generator.permutation(len(self))]


def compute_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, for standardisation. That of a constant column is set to 1."""
    spread = values.std(axis=0, dtype=float)
    return values.mean(axis=0, dtype=float), np.where(spread > 1e-6, spread, 1.0)


def import_torch() -> Any:
    return import_optional("torch", "cnn")


@contextmanager
def open_torch_session(seed: int) -> Iterator[tuple[Any, Any]]:
    """Yield seeded PyTorch and the device to use, and restore PyTorch's global state afterwards.

    It uses one thread: networks this small gain nothing from more, and the result is independent of the core count.
    """
    torch = import_torch()
    thread_count = torch.get_num_threads()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield torch, device
        finally:
            torch.set_num_threads(thread_count)


def create_step_function(
    optimiser: Any, compute_loss: Callable[..., Any], max_gradient_norm: float | None = None
) -> Callable[[tuple, float], None]:
    """Return the `take_step` of `run_training`, which minimises `compute_loss(*batch)`."""
    group, clip_gradients = optimiser.param_groups[0], import_torch().nn.utils.clip_grad_norm_

    def take_step(batch: tuple, learning_rate: float) -> None:
        group["lr"] = learning_rate
        optimiser.zero_grad()
        compute_loss(*batch).backward()
        if max_gradient_norm:
            clip_gradients(group["params"], max_gradient_norm, foreach=True)
        optimiser.step()

    return take_step


def train_network(
    layer_sizes: Sequence[int],
    chunks: Iterator[TrainingExamples],
    compute_loss: Callable[[Any, Any], Any],
    schedule: Schedule,
    batch_size: int,
    seed: int,
    compute_score: Callable[[Network], float] | None = None,
) -> Network:
    """Train a dense network with Adam. `layer_sizes` has the hidden widths, then the number of outputs.

    `chunks` must be shuffled and endless. The first chunk standardises the features, and that transform is folded into
    the first layer. The initial outputs are near 0, so targets should be of order 1. `compute_loss` maps the tensors of
    outputs and targets to a scalar. With `compute_score`, the network with the lowest score is returned.
    """
    steps = schedule.step_count
    schedule = replace(
        schedule, warmup_steps=_WARMUP_FRACTION * steps, validation_interval=max(steps // _VALIDATION_COUNT, 1)
    )
    first = next(chunks)
    centre, spread = compute_moments(first.features)
    with open_torch_session(seed) as (torch, device):
        layers = [torch.nn.Linear(*shape) for shape in pairwise([len(centre), *layer_sizes])]
        model = torch.nn.Sequential(*[part for layer in layers for part in (torch.nn.SiLU(), layer)][1:]).to(device)
        optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)

        def iterate_batches() -> Iterator[tuple]:
            for features, targets in chain([first], chunks):
                arrays, batch_count = ((features - centre) / spread, targets), max(len(targets) // batch_size, 1)
                tensors = (torch.as_tensor(array, dtype=torch.float32, device=device) for array in arrays)
                yield from zip(*(tensor.tensor_split(batch_count) for tensor in tensors), strict=True)

        def copy_network() -> Network:
            arrays = [parameter.numpy(force=True).T for parameter in model.parameters()]
            return Network.from_layers(arrays[::2], arrays[1::2]).with_input_transform(centre, np.diag(1 / spread))

        take_step = create_step_function(optimiser, lambda inputs, targets: compute_loss(model(inputs), targets), 1.0)
        validate = None if compute_score is None else lambda: compute_score(copy_network())
        return run_training(iterate_batches(), take_step, copy_network, schedule, validate).weights
