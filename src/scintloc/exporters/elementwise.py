"""Each elementwise operation, by its NumPy name, in C and in ONNX."""

from typing import NamedTuple


class Operator(NamedTuple):
    c: str
    onnx: str
    boolean_inputs: bool = False  # in ONNX
    boolean_output: bool = False


def _define_comparison(sign: str, onnx: str) -> Operator:
    return Operator(f"({{0}} {sign} {{1}} ? 1.0f : 0.0f)", onnx, boolean_output=True)


OPERATORS = {
    "add": Operator("({0} + {1})", "Add"),
    "subtract": Operator("({0} - {1})", "Sub"),
    "multiply": Operator("({0} * {1})", "Mul"),
    "divide": Operator("({0} / {1})", "Div"),
    "negative": Operator("(- {0})", "Neg"),
    "power": Operator("powf({0}, {1})", "Pow"),
    "maximum": Operator("maximum({0}, {1})", "Max"),
    "minimum": Operator("minimum({0}, {1})", "Min"),
    "absolute": Operator("fabsf({0})", "Abs"),
    "floor": Operator("floorf({0})", "Floor"),
    "rint": Operator("rintf({0})", "Round"),
    "sqrt": Operator("sqrtf({0})", "Sqrt"),
    "exp": Operator("expf({0})", "Exp"),
    "log": Operator("logf({0})", "Log"),
    "sin": Operator("sinf({0})", "Sin"),
    "cos": Operator("cosf({0})", "Cos"),
    "tanh": Operator("(1.0f - 2.0f / (expf(2.0f * {0}) + 1.0f))", "Tanh"),  # several times faster than tanhf
    "arccos": Operator("acosf({0})", "Acos"),
    "arcsin": Operator("asinf({0})", "Asin"),
    "arctan": Operator("atanf({0})", "Atan"),
    "less": _define_comparison("<", "Less"),
    "less_equal": _define_comparison("<=", "LessOrEqual"),
    "greater": _define_comparison(">", "Greater"),
    "greater_equal": _define_comparison(">=", "GreaterOrEqual"),
    "equal": _define_comparison("==", "Equal"),
    "isnan": Operator("(isnan({0}) ? 1.0f : 0.0f)", "IsNaN", boolean_output=True),
    "logical_and": Operator(
        "({0} != 0.0f && {1} != 0.0f ? 1.0f : 0.0f)", "And", boolean_inputs=True, boolean_output=True
    ),
    "logical_or": Operator(
        "({0} != 0.0f || {1} != 0.0f ? 1.0f : 0.0f)", "Or", boolean_inputs=True, boolean_output=True
    ),
    "logical_not": Operator("({0} != 0.0f ? 0.0f : 1.0f)", "Not", boolean_inputs=True, boolean_output=True),
    "where": Operator("({0} != 0.0f ? {1} : {2})", "Where"),
}
