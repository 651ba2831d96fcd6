"""A `Program` as the statements and tables of one C99 function, which works in a fixed array of floats."""

import math
from collections import Counter
from typing import Any

import numpy as np

from scintloc.exporters.elementwise import OPERATORS
from scintloc.exporters.program import Operand, Program, Step
from scintloc.learning.trees import Trees

_REDUCTIONS = ("sum", "max", "min", "argmax", "argmin")
_MAX_NESTING = 6


def format_c_float(value: float) -> str:
    """The shortest text that gives this float32."""
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return f"{np.float32(value)!s}f"


class FunctionBody:
    """`lines` are the statements, `tables` the constant arrays by name, and `work_size` the length of the work array.

    An elementwise step that is read once becomes part of its reader's expression. Every other step is allocated
    the first free range of the work array, which is released after its last reader.
    """

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self.tables: dict[str, np.ndarray] = {}
        self.helpers: set[str] = set()
        self.work_size = 1
        self._table_names: dict[tuple, str] = {}
        self._offsets: dict[Step, int] = {}

        steps = program.steps
        results = Step("results", 0, tuple(program.outputs.values()))
        self._inlined = _find_inlined_steps([*steps, results])
        stored = [step for step in steps if step not in self._inlined and step.op not in ("input", "constant")]
        last_reader = {source: step for step in [*stored, results] for source in self._find_sources(step)}
        for step in stored:
            self._emit_step(step)
            self._offsets = {s: offset for s, offset in self._offsets.items() if last_reader.get(s, step) is not step}
        for name, operand in program.outputs.items():
            self.lines.append(f"result->{name} = {'(int)' if name == 'status' else ''}{self._format_value(operand)};")

    def _find_sources(self, step: Step) -> set[Step]:
        return set().union(*(self._find_sources(s) if s in self._inlined else {s} for s, _ in step.operands))

    def _allocate(self, step: Step) -> int:
        start = 0
        for other, offset in sorted(self._offsets.items(), key=lambda pair: pair[1]):
            if offset - start >= step.size:
                break
            start = offset + other.size
        self._offsets[step], self.work_size = start, max(self.work_size, start + step.size)
        return start

    def _add_table(self, values: np.ndarray, role: str) -> str:
        flat = values.ravel()
        name = self._table_names.setdefault((flat.dtype, flat.tobytes()), f"{role}{len(self.tables)}")
        self.tables[name] = flat
        return name

    def _format_subscript(self, index: np.ndarray) -> str:
        """index[i], by arithmetic where it has strides, and otherwise from a table."""
        terms, divisor, rest = [], 1, index - index[0]
        while len(rest) > 1:
            stride = rest[1]
            run = int(np.argmax(np.append(np.diff(rest) != stride, True))) + 1
            if len(rest) % run or (rest.reshape(-1, run) != rest[::run, None] + stride * np.arange(run)).any():
                return f"{self._add_table(index.astype(np.min_scalar_type(index.max())), 'indices')}[i]"
            digit = "i" + f" / {divisor}" * (divisor > 1) + f" % {run}" * (run < len(rest))
            terms += [digit + f" * {stride}" * int(stride != 1)] if stride else []
            divisor, rest = divisor * run, rest[::run]
        return " + ".join([str(index[0])] * int(index[0] != 0) + terms) or "0"

    def _format_value(self, operand: Operand) -> str:
        """The expression for element i."""
        step, index = operand
        if (scalar := operand.constant_scalar) is not None:
            return format_c_float(scalar)
        if step.op == "constant":
            return f"{self._add_table(step.data, 'values')}[{self._format_subscript(index)}]"
        if step.op == "input":
            return f"{step.data}[{self._format_subscript(index)}]"
        if step in self._inlined:
            return self._format_operation(step, index)
        return f"w[{self._format_subscript(index + self._offsets[step])}]"

    def _format_operation(self, step: Step, index: np.ndarray) -> str:
        self.helpers.add(step.op)
        return OPERATORS[step.op].c.format(
            *(self._format_value(Operand(s, indices[index])) for s, indices in step.operands)
        )

    def _emit_loop(self, start: int, count: int, expression: str) -> None:
        loop = f"for (int32_t i = 0; i < {count}; i++) " if count > 1 else ""
        self.lines.append(f"{loop}w[{self._format_subscript(start + np.arange(count))}] = {expression};")

    def _format_pointer(self, operand: Operand) -> str:
        """A pointer to the operand's values. They are copied if they are not contiguous."""
        step, index = operand
        if step.op == "constant":
            return self._add_table(step.data[index], "values")
        if step not in self._inlined and (np.diff(index) == 1).all():
            return f"{step.data} + {index[0]}" if step.op == "input" else f"w + {self._offsets[step] + index[0]}"
        start = self._allocate(Step("copy", len(index)))
        self._emit_loop(start, len(index), self._format_value(operand))
        return f"w + {start}"

    def _emit_step(self, step: Step) -> None:
        start = self._allocate(step)
        if step.op in OPERATORS:
            self._emit_loop(start, step.size, self._format_operation(step, np.arange(step.size)))
        elif step.op == "join":
            for operand in step.operands:
                self._emit_loop(start, len(operand.indices), self._format_value(operand))
                start += len(operand.indices)
        else:
            self.helpers.add(step.op)
            arguments = [f"w + {start}", *map(self._format_pointer, step.operands), *self._list_arguments(step)]
            self.lines.append(f"apply_{step.op}({', '.join(map(str, arguments))});")

    def _list_arguments(self, step: Step) -> list[Any]:
        """The C helper's arguments, after its result and its operands. The first is the number of rows."""
        op, data = step.op, step.data
        if op in _REDUCTIONS:
            return [step.size, data]
        if op in ("dense", "lookup"):
            table = self._add_table(data, "weights" if op == "dense" else "table")
            return [step.size // data.shape[1], table, *data.shape[op == "lookup" :]]
        if op == "conv":
            weight, bias, rows, columns = data
            tables = self._add_table(weight, "weights"), self._add_table(bias, "values")
            return [step.size // (len(weight) * rows * columns), *tables, *weight.shape, rows, columns]
        rows = len(step.operands[1].indices)
        if op == "nearest":
            table = self._add_table(data.values.astype(np.float32), "points")
            return [rows, table, *data.values.shape, data.neighbours, data.power]
        return [rows, len(step.operands[0].indices) // rows, *self._list_tree_arguments(data)]

    def _list_tree_arguments(self, trees: Trees) -> list[Any]:
        """A node takes a float and 16 bits, or 32 if any needs them: its step, above the bits of its feature.

        A leaf's float is its value, or with several outputs its row in a table.
        """
        width, bits = trees.leaves.shape[1], int(trees.feature.max()).bit_length()
        leaf = trees.leaves[trees.leaf_of_node, 0] if width == 1 else trees.leaf_of_node
        links = trees.step << bits | trees.feature
        wide = links.max() >= 2**16
        halves = np.stack([links & 0xFFFF, links >> 16], axis=1) if wide else links
        starts = np.stack([trees.roots, trees.first_output], axis=1)
        return [
            self._add_table(np.where(trees.step > 0, trees.threshold, leaf).astype(np.float32), "nodes"),
            self._add_table(halves.astype(np.uint16), "links"),
            int(wide),
            bits,
            self._add_table(starts.astype(np.uint32), "roots"),
            len(trees.roots),
            self._add_table(trees.leaves, "leaves") if width > 1 else 0,
            width,
            self._add_table(trees.base, "values"),
            len(trees.base),
        ]


def _find_inlined_steps(steps: list[Step]) -> set[Step]:
    """The elementwise steps that one operand reads, with no element read twice."""
    readers = Counter(operand.step for step in steps for operand in step.operands)
    depth: dict[Step, int] = {}
    for step in reversed(steps):
        for source, index in step.operands:
            nesting = depth.get(step, 0) + 1
            is_read_once = readers[source] == 1 and len(np.unique(index)) == len(index)
            if source.op in OPERATORS and is_read_once and nesting <= _MAX_NESTING:
                depth[source] = nesting
    return set(depth)
