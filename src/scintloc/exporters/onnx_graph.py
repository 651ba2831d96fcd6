"""A `Program` as an ONNX model. Each step is a float32 tensor (events, size)."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from scintloc._version import __version__
from scintloc.exporters.elementwise import OPERATORS
from scintloc.exporters.program import Operand, Program, Step
from scintloc.learning.primitives import Points
from scintloc.learning.trees import Trees
from scintloc.runtime.errors import import_optional

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8
_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_ARG_REDUCTIONS = {"argmax": "ArgMax", "argmin": "ArgMin"}


def build_onnx_model(program: Program, metadata: Mapping[str, str]) -> Any:
    """An input (events, columns) per argument, and an output (events,) per column. `metadata` is stored with it."""
    onnx = import_optional("onnx", "onnx")
    helper, graph = onnx.helper, _Graph(onnx)
    for step in program.steps:
        graph.add_step(step)
    outputs = []
    for name, operand in program.outputs.items():
        element_type = onnx.TensorProto.INT32 if name == "status" else onnx.TensorProto.FLOAT
        column = graph.reshape_rows(graph.expand_to_events(operand))
        graph.nodes.append(helper.make_node("Cast", [column], [name], to=element_type))
        outputs.append(graph.declare_tensor(name, ["events"], element_type))
    inputs = [graph.declare_tensor(name, ["events", len(columns)]) for name, columns in program.inputs.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "scintloc", inputs, outputs, list(graph.constants.values())),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="scintloc",
        producer_version=__version__,
    )
    helper.set_model_props(
        model, {**metadata, "inputs": json.dumps(program.inputs), "statuses": json.dumps(program.statuses)}
    )
    return model


class _Graph:
    def __init__(self, onnx: Any) -> None:
        self.onnx, self.types = onnx, onnx.TensorProto
        self.nodes: list[Any] = []
        self.constants: dict[tuple, Any] = {}
        self.names: dict[Step, str] = {}
        self.tensor_count = 0

    def declare_tensor(self, name: str, shape: list, element_type: int | None = None) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, element_type or self.types.FLOAT, shape)

    def add_constant(self, values: Any) -> str:
        """Floats are stored as float32, and integers as int64."""
        array = np.asarray(values)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.constants:
            self.constants[key] = self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants[key].name

    def add_node(self, op: str, *inputs: Any, results: int = 1, **attributes: Any) -> str:
        """Each input is a tensor's name, or the values of a constant. Return the name of the node's last result."""
        tensors = [item if isinstance(item, str) else self.add_constant(item) for item in inputs]
        names = [f"t{self.tensor_count + k}" for k in range(results)]
        self.tensor_count += results
        self.nodes.append(self.onnx.helper.make_node(op, tensors, names, **attributes))
        return names[-1]

    def reshape_rows(self, tensor: str, *shape: int) -> str:
        return self.add_node("Reshape", tensor, [-1, *shape])

    def cast_tensor(self, tensor: str, element_type: str = "FLOAT") -> str:
        return self.add_node("Cast", tensor, to=getattr(self.types, element_type))

    def read_operand(self, operand: Operand) -> str:
        """A constant is not expanded, since ONNX broadcasts it."""
        if operand.constant_values is not None:
            return self.add_constant(
                operand.constant_values[None] if operand.constant_scalar is None else operand.constant_scalar
            )
        name = self.names[operand.step]
        return name if operand.is_identity else self.add_node("Gather", name, operand.indices, axis=1)

    def expand_to_events(self, operand: Operand) -> str:
        if operand.constant_values is None:
            return self.read_operand(operand)
        first_input = next(name for step, name in self.names.items() if step.op == "input")
        shape = self.add_node("Concat", self.add_node("Shape", first_input, end=1), [len(operand.indices)], axis=0)
        return self.add_node("Expand", self.read_operand(operand), shape)

    def add_step(self, step: Step) -> None:
        if step.op == "input":
            self.names[step] = step.data
        elif step.op == "join":
            self.names[step] = self.add_node("Concat", *map(self.expand_to_events, step.operands), axis=1)
        elif step.op in OPERATORS:
            self.names[step] = self._add_elementwise(step)
        elif step.op != "constant":
            self.names[step] = self.reshape_rows(
                self._add_row_operation(step, self.expand_to_events(step.operands[0])), step.size
            )

    def _add_elementwise(self, step: Step) -> str:
        operator, inputs = OPERATORS[step.op], [self.read_operand(operand) for operand in step.operands]
        if all(operand.constant_values is not None for operand in step.operands):
            inputs[0] = self.expand_to_events(step.operands[0])
        boolean_count = len(inputs) if operator.boolean_inputs else step.op == "where"
        result = self.add_node(
            operator.onnx, *(self.cast_tensor(name, "BOOL") for name in inputs[:boolean_count]), *inputs[boolean_count:]
        )
        return self.cast_tensor(result) if operator.boolean_output else result

    def _add_row_operation(self, step: Step, x: str) -> str:
        op, data = step.op, step.data
        if op in _REDUCTIONS:
            return self.add_node(_REDUCTIONS[op], self.reshape_rows(x, data), [1])
        if op in _ARG_REDUCTIONS:
            return self.cast_tensor(self.add_node(_ARG_REDUCTIONS[op], self.reshape_rows(x, data), axis=1))
        if op == "dense":
            return self.add_node("MatMul", self.reshape_rows(x, len(data)), data)
        if op == "lookup":
            return self.add_node("Gather", data, self.cast_tensor(x, "INT64"), axis=0)
        if op == "conv":
            weight, bias, rows, columns = data
            images = self.reshape_rows(x, weight.shape[1], rows, columns)
            return self.add_node("Conv", images, weight, bias, pads=[side // 2 for side in weight.shape[2:]] * 2)
        rows = self.reshape_rows(x, len(step.operands[0].indices) // len(step.operands[1].indices))
        return self._add_trees(data, rows) if op == "trees" else self._add_nearest(data, rows)

    def _add_trees(self, trees: Trees, rows: str) -> str:
        tree, inner, width = trees.tree_of_node, trees.step > 0, trees.leaves.shape[1]
        node_ids = np.arange(len(tree)) - trees.roots[tree]
        lists = {
            "nodes_treeids": tree,
            "nodes_nodeids": node_ids,
            "nodes_featureids": trees.feature,
            "nodes_values": trees.threshold,
            "nodes_modes": np.where(inner, b"BRANCH_GT", b"LEAF"),
            "nodes_truenodeids": inner * (node_ids + trees.step + 1),
            "nodes_falsenodeids": inner * (node_ids + trees.step),
            "target_treeids": tree[~inner].repeat(width),
            "target_nodeids": node_ids[~inner].repeat(width),
            "target_ids": trees.first_output[tree[~inner], None] + np.arange(width),
            "target_weights": trees.leaves,
            "base_values": trees.base,
        }
        attributes = {name: values.ravel().tolist() for name, values in lists.items()}
        return self.add_node(
            "TreeEnsembleRegressor", rows, domain="ai.onnx.ml", n_targets=len(trees.base), **attributes
        )

    def _add_nearest(self, points: Points, rows: str) -> str:
        """Scan the rows, since the distances from all rows to all points could exhaust the memory."""
        outer, self.nodes, row = self.nodes, [], f"row{self.tensor_count}"
        differences = self.add_node("Sub", points.values.T.astype(float), self.reshape_rows(row, 1))
        reduction = "ReduceL1" if points.power == 1 else "ReduceSumSquare"
        distances = self.add_node(reduction, differences, [0], keepdims=0)
        neighbours = self.add_node("TopK", distances, [points.neighbours], results=2, largest=0)
        signature = (
            [self.declare_tensor(row, [points.values.shape[1]])],
            [self.declare_tensor(self.cast_tensor(neighbours), [points.neighbours])],
        )
        body, self.nodes = self.onnx.helper.make_graph(self.nodes, row, *signature), outer
        return self.add_node("Scan", rows, body=body, num_scan_inputs=1)
