"""A dense network as NumPy arrays, which runs without the library that trained it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from scintloc.learning.serialisation import serialisable


def silu(values: np.ndarray) -> np.ndarray:
    """x / (1 + e^−x), written with tanh so that it cannot overflow."""
    half = 0.5 * values
    return half + half * np.tanh(half)


@serialisable("Network", "weight bias")
@dataclass(frozen=True, eq=False)
class Network:
    """Layer k is x @ weights[k] + biases[k], in float32. SiLU follows every layer but the last."""

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def __post_init__(self) -> None:
        sizes = self.sizes
        for k, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if weight.shape != sizes[k : k + 2] or not (np.isfinite(weight).all() and np.isfinite(bias).all()):
                raise ValueError(f"layer {k} of the network has a mismatched shape or a non-finite value")

    @classmethod
    def from_layers(cls, weights: Iterable[np.ndarray], biases: Iterable[np.ndarray]) -> Self:
        """Copy the layers as contiguous float32 arrays."""
        return cls(*(tuple(np.array(array, np.float32, order="C") for array in part) for part in (weights, biases)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The widths, from the inputs to the outputs."""
        return (len(self.weights[0]), *map(len, self.biases))

    @property
    def parameter_count(self) -> int:
        return sum(array.size for array in self.weights + self.biases)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Map (rows, inputs) to (rows, outputs). It is fastest on about 1,000 rows, which fit in the CPU cache."""
        values = inputs.astype(np.float32)
        for k, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (silu(values) if k else values) @ weight + bias
        return values

    def with_input_transform(self, centre: np.ndarray, matrix: np.ndarray) -> Self:
        """Return the network that computes self((x − centre) @ matrix)."""
        weight = matrix @ self.weights[0]
        return self.from_layers((weight, *self.weights[1:]), (self.biases[0] - centre @ weight, *self.biases[1:]))

    def with_output_transform(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Return the network that computes self(x) × scale + shift."""
        weight, bias = self.weights[-1] * scale, self.biases[-1] * scale + shift
        return self.from_layers((*self.weights[:-1], weight), (*self.biases[:-1], bias))
