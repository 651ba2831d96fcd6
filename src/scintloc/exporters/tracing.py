"""Record a NumPy function as a `Program`, by calling it on one event of symbolic values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from scintloc.exporters.elementwise import OPERATORS
from scintloc.exporters.program import Operand, Program, Step
from scintloc.learning.primitives import Points, conv2d, find_nearest, lookup_rows
from scintloc.learning.trees import Trees, sum_trees

_FLOAT32 = np.finfo(np.float32)
_IDENTITY_ELEMENTS = {
    "add": 0.0,
    "subtract": 0.0,
    "multiply": 1.0,
    "divide": 1.0,
    "minimum": math.inf,
    "maximum": -math.inf,
}


def trace_program(
    compute: Callable[..., Mapping[str, Any]], inputs: Mapping[str, Sequence[str]], statuses: Sequence[str]
) -> Program:
    """`compute` takes an array (events, columns) for each of `inputs`, and returns a value per event by name."""
    arguments = {name: _add_step("input", (1, len(columns)), data=name) for name, columns in inputs.items()}
    outputs = {name: _to_traced(value).reshape(1).operand for name, value in compute(**arguments).items()}
    return Program({name: tuple(columns) for name, columns in inputs.items()}, outputs, tuple(statuses))


def _as_method(function: Any) -> Callable[..., Traced]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Traced(NDArrayOperatorsMixin):
    """A symbolic array. `index` has its shape, and holds each element's index in the result of `step`."""

    def __init__(self, step: Step, index: np.ndarray) -> None:
        self.step, self.index = step, np.asarray(index)
        self.shape, self.ndim, self.size = self.index.shape, self.index.ndim, self.index.size

    @property
    def operand(self) -> Operand:
        """An operand that reads only one part of a join refers to that part directly."""
        step, index = self.step, self.index.ravel()
        while step.op == "join":
            starts = np.cumsum([0, *(len(part.indices) for part in step.operands)])
            first, last = np.searchsorted(starts, [index.min(), index.max()], side="right") - 1
            if first != last:
                break
            step, index = step.operands[first].step, step.operands[first].indices[index - starts[first]]
        return Operand(step, index)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Traced:
        name = ufunc.__name__
        if method != "__call__" or kwargs.keys() - {"dtype"} or not (name in _DERIVED_UFUNCS or name in OPERATORS):
            raise TypeError(f"{name} cannot be exported{' as an in-place operation' if 'out' in kwargs else ''}")
        return _DERIVED_UFUNCS[name](*args) if name in _DERIVED_UFUNCS else _apply_elementwise(name, *args)

    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Traced:
        return _FUNCTIONS[function](*args, **kwargs) if function in _FUNCTIONS else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("an operation that needs an event's concrete values cannot be exported")

    def __bool__(self) -> bool:
        raise TypeError("a branch on an event's values cannot be exported: use np.where")

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Traced]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        return Traced(self.step, self.index[key])

    def reshape(self, *shape: Any) -> Traced:
        return Traced(self.step, self.index.reshape(*shape))

    def transpose(self, *axes: Any) -> Traced:
        return Traced(self.step, self.index.transpose(*axes))

    @property
    def T(self) -> Traced:
        return self.transpose()

    def astype(self, dtype: Any, **_: Any) -> Traced:
        kind = np.dtype(dtype).kind
        return self if kind == "f" else self != 0 if kind == "b" else _DERIVED_UFUNCS["trunc"](self)

    sum, mean, std, max, min = map(_as_method, (np.sum, np.mean, np.std, np.max, np.min))
    any, all, argmax, argmin = map(_as_method, (np.any, np.all, np.argmax, np.argmin))
    clip, cumsum, ravel, swapaxes, take = map(_as_method, (np.clip, np.cumsum, np.ravel, np.swapaxes, np.take))


def _add_step(op: str, shape: tuple[int, ...], *operands: Traced, data: Any = None) -> Traced:
    size = math.prod(shape)
    return Traced(Step(op, size, tuple(operand.operand for operand in operands), data), np.arange(size).reshape(shape))


def _to_traced(value: Any) -> Traced:
    if isinstance(value, Traced):
        return value
    # A guard such as 1e-300 must stay above 0, and a large number must stay finite.
    values = np.asarray(value, float)
    clamped = np.where(np.isinf(values), values, np.sign(values) * np.abs(values).clip(_FLOAT32.tiny, _FLOAT32.max))
    return _add_step("constant", values.shape, data=clamped.astype(np.float32).ravel())


def _rearrange_elements(function: Callable[..., np.ndarray], x: Any, *args: Any, **kwargs: Any) -> Traced:
    x = _to_traced(x)
    return Traced(x.step, function(x.index, *args, **kwargs))


def _broadcast_arrays(*values: Any) -> list[Traced]:
    parts = [_to_traced(value) for value in values]
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    return [_rearrange_elements(np.broadcast_to, part, shape) for part in parts]


def _apply_elementwise(op: str, *values: Any) -> Traced:
    parts = _broadcast_arrays(*values)
    scalars = [part.operand.constant_scalar for part in parts]
    if op in _IDENTITY_ELEMENTS and scalars[1] == _IDENTITY_ELEMENTS[op]:
        return parts[0]
    if op in ("add", "multiply") and scalars[0] == _IDENTITY_ELEMENTS[op]:
        return parts[1]
    if op == "logical_and" and 0 in scalars:
        return parts[scalars.index(0)]
    if op == "where" and scalars[0] is not None:
        return parts[1 if scalars[0] else 2]
    return _add_step(op, parts[0].shape, *parts)


def _join_arrays(
    function: Callable[..., np.ndarray], values: Sequence[Any], *args: Any, dtype: Any = None, **kwargs: Any
) -> Traced:
    parts = [_to_traced(value) for value in values]
    starts = np.cumsum([0, *(part.size for part in parts)])
    joined = _add_step("join", (starts[-1],), *(part for part in parts if part.size))
    indices = [start + np.arange(part.size).reshape(part.shape) for part, start in zip(parts, starts, strict=False)]
    return Traced(joined.step, function(indices, *args, **kwargs))


def _trace_pad(x: Traced, widths: Any) -> Traced:
    return _join_arrays(lambda indices: np.pad(indices[1], widths), [0.0, x])


def _trace_reduction(op: str, x: Traced, axis: Any = None, *, keepdims: bool = False, dtype: Any = None) -> Traced:
    if axis is None:
        raise TypeError(f"a {op} over all events cannot be exported: give an axis")
    axes = normalize_axis_tuple(axis, x.ndim)
    remaining = [k for k in range(x.ndim) if k not in axes]
    shape = tuple(1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k in remaining)
    return _add_step(op, shape, x.transpose(*remaining, *axes), data=x.size // math.prod(shape))


def _trace_mean(x: Traced, axis: Any = None, **kwargs: Any) -> Traced:
    total = _trace_reduction("sum", x, axis, **kwargs)
    return total / (x.size // total.size)


def _trace_std(x: Traced, axis: Any = None, **kwargs: Any) -> Any:
    return np.sqrt(_trace_mean((x - _trace_mean(x, axis, keepdims=True)) ** 2, axis, **kwargs))


def _trace_matmul(x: Any, matrix: Any) -> Traced:
    if isinstance(matrix, Traced):
        raise TypeError("only a product with a fixed matrix on the right can be exported")
    matrix = np.asarray(matrix, np.float32)
    return _add_step("dense", (*x.shape[:-1], *matrix.shape[1:]), x, data=matrix.reshape(x.shape[-1], -1))


def _trace_cumsum(x: Traced, axis: int) -> Traced:
    return (x.swapaxes(axis, -1) @ np.tri(x.shape[axis]).T).swapaxes(axis, -1)


def _trace_take_along_axis(x: Any, index: Any, axis: int = -1) -> Traced:
    choices, selected = _to_traced(x).swapaxes(axis, -1)[..., None, :], _to_traced(index).swapaxes(axis, -1)[..., None]
    return (
        _apply_elementwise("where", selected == np.arange(choices.shape[-1]), choices, 0.0)
        .sum(axis=-1)
        .swapaxes(axis, -1)
    )


def _trace_power(x: Any, exponent: Any) -> Traced:
    scalar = _to_traced(exponent).operand.constant_scalar
    return x * x if scalar == 2 else np.sqrt(x) if scalar == 0.5 else _apply_elementwise("power", x, exponent)


def _trace_arctan2(y: Any, x: Any) -> Traced:
    """arctan2, which ONNX lacks. The quotient never exceeds 1."""
    smaller, larger = np.minimum(abs(x), abs(y)), np.maximum(abs(x), abs(y))
    octant = np.arctan(smaller / np.maximum(larger, _FLOAT32.tiny))
    quadrant = np.where(abs(y) > abs(x), np.pi / 2 - octant, octant)
    return np.where(x < 0, np.pi - quadrant, quadrant) * np.where(y < 0, -1.0, 1.0)


def _trace_clip(x: Any, low: Any = None, high: Any = None) -> Traced:
    return np.minimum(np.maximum(x, -math.inf if low is None else low), math.inf if high is None else high)


def _trace_select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Traced:
    pairs = reversed(list(zip(conditions, choices, strict=True)))
    return reduce(lambda rest, pair: _apply_elementwise("where", *pair, rest), pairs, default)


def _apply_by_row(op: str, width: int, model: Trees | Points, x: Traced, mask: Any) -> Traced:
    mask = _rearrange_elements(np.broadcast_to, 1.0 if mask is None else mask, x.shape[:-1])
    return _add_step(op, (*x.shape[:-1], width), x, mask, data=model)


def _trace_conv2d(x: Traced, weight: np.ndarray, bias: np.ndarray) -> Traced:
    data = (np.float32(weight), np.float32(bias), *x.shape[2:])
    return _add_step("conv", (len(x), len(weight), *x.shape[2:]), x, data=data)


def _trace_lookup(table: np.ndarray, index: Traced) -> Traced:
    row: Any = np.where(index > 0, np.minimum(np.floor(index), len(table) - 1), 0.0)
    return _add_step("lookup", (*index.shape, *table.shape[1:]), row, data=np.float32(table).reshape(len(table), -1))


# Operations expressed in terms of others, so that neither backend implements them.
_DERIVED_UFUNCS: dict[str, Callable[..., Any]] = {
    "matmul": _trace_matmul,
    "power": _trace_power,
    "arctan2": _trace_arctan2,
    "square": lambda x: x * x,
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "degrees": lambda x: x * (180 / np.pi),
    "radians": lambda x: x * (np.pi / 180),
    "remainder": lambda x, y: x - np.floor(x / y) * y,
    "floor_divide": lambda x, y: np.floor(x / y),
    "trunc": lambda x: np.where(x < 0, -np.floor(-x), np.floor(x)),
    "sign": lambda x: (x > 0) - (x < 0),
    # Both keep their precision near 0.
    "log1p": lambda x: np.where(abs(x) < 0.01, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), np.log(1 + x)),
    "expm1": lambda x: np.where(abs(x) < 0.03, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), np.exp(x) - 1),
    "fmax": lambda x, y: np.where((x > y) | np.isnan(y), x, y),
    "fmin": lambda x, y: np.where((x < y) | np.isnan(y), x, y),
    "isfinite": lambda x: abs(x) < math.inf,
    "isinf": lambda x: abs(x) == math.inf,
    "not_equal": lambda x, y: np.logical_not(x == y),
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "invert": np.logical_not,
}
_INDEXING_FUNCTIONS = (
    *(np.reshape, np.ravel, np.transpose, np.moveaxis, np.swapaxes, np.expand_dims, np.squeeze, np.broadcast_to),
    *(np.flip, np.rot90, np.roll, np.repeat, np.tile, np.take),
)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: partial(_rearrange_elements, function) for function in _INDEXING_FUNCTIONS},
    **{join: partial(_join_arrays, join) for join in (np.concatenate, np.stack, np.column_stack, np.hstack, np.vstack)},
    **{getattr(np, op): partial(_trace_reduction, op) for op in ("sum", "max", "min", "argmax", "argmin")},
    np.any: lambda x, *args, **kwargs: _trace_reduction("max", x != 0, *args, **kwargs),
    np.all: lambda x, *args, **kwargs: _trace_reduction("min", x != 0, *args, **kwargs),
    np.mean: _trace_mean,
    np.std: _trace_std,
    np.cumsum: _trace_cumsum,
    np.linalg.norm: lambda x, **kwargs: np.sqrt(_trace_reduction("sum", x * x, **kwargs)),
    np.broadcast_arrays: _broadcast_arrays,
    np.outer: lambda x, y: _to_traced(x).reshape(-1, 1) * _to_traced(y).reshape(-1),
    np.pad: _trace_pad,
    np.take_along_axis: _trace_take_along_axis,
    np.where: partial(_apply_elementwise, "where"),
    np.select: _trace_select,
    np.clip: _trace_clip,
    np.nan_to_num: lambda x, nan=0.0: np.where(np.isnan(x), nan, _trace_clip(x, _FLOAT32.min, _FLOAT32.max)),
    np.zeros_like: lambda x, dtype=None: np.zeros(x.shape, dtype),
    np.ones_like: lambda x, dtype=None: np.ones(x.shape, dtype),
    np.full_like: lambda x, value, dtype=None: np.full(x.shape, value, dtype),
    lookup_rows: _trace_lookup,
    conv2d: _trace_conv2d,
    sum_trees: lambda trees, x, mask=None: _apply_by_row("trees", len(trees.base), trees, x, mask),
    find_nearest: lambda points, x, mask=None: _apply_by_row("nearest", points.neighbours, points, x, mask),
}
