"""One event's computation as a list of steps on flat float32 vectors. A boolean is 0 or 1.

Shapes, slices and broadcasting need no step: each operand lists the indices that it reads.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Step:
    """`op` is a key of `elementwise.OPERATORS`, or one of these, with its `data`:

    input (its name), constant (its values), join, sum | max | min | argmax | argmin (the length of each run),
    dense (the matrix), conv (weight, bias, rows, columns), lookup (the table), trees and nearest (the model).
    """

    op: str
    size: int
    operands: tuple[Operand, ...] = field(default=(), repr=False)
    data: Any = field(default=None, repr=False)


class Operand(NamedTuple):
    step: Step
    indices: np.ndarray

    @property
    def constant_values(self) -> np.ndarray | None:
        """The values, if they are the same for every event."""
        return self.step.data[self.indices] if self.step.op == "constant" else None

    @property
    def constant_scalar(self) -> float | None:
        """The value, if it is also the same at every index."""
        values = self.constant_values
        return float(values[0]) if values is not None and len(np.unique(values)) == 1 else None

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.indices, np.arange(self.step.size))


@dataclass(frozen=True, eq=False)
class Program:
    """`inputs` names the data's columns for each argument. `status`, among the outputs, indexes `statuses`."""

    inputs: Mapping[str, tuple[str, ...]]
    outputs: Mapping[str, Operand]
    statuses: tuple[str, ...]

    @property
    def steps(self) -> list[Step]:
        """The steps that the outputs need, in topological order and as late as possible, to limit live values."""
        ordered: dict[Step, None] = {}
        pending = [(operand.step, False) for operand in reversed(list(self.outputs.values()))]
        while pending:
            step, ready = pending.pop()
            if ready:
                ordered[step] = None
            elif step not in ordered:
                pending += [(step, True), *((operand.step, False) for operand in reversed(step.operands))]
        return list(ordered)
