"""Each NumPy operation that can be recorded gives NumPy's own result in C and in ONNX."""

import numpy as np
import onnx
import pytest
from exported import compile_c_function, compute_agreement_fraction, load_onnx_function
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.ensemble import ExtraTreesRegressor

from scintloc.exporters.c_files import write_c_files
from scintloc.exporters.onnx_graph import build_onnx_model
from scintloc.exporters.tracing import trace_program
from scintloc.exporters.vectors import generate_test_vectors
from scintloc.learning.primitives import Points, conv2d, find_nearest, lookup_rows
from scintloc.learning.trees import Trees

RANDOM = np.random.default_rng(0)
COLUMNS = {"x": tuple("abcdefghijkl")}
TABLE, KERNELS, POINTS = RANDOM.normal(size=(12, 5)), RANDOM.normal(size=(3, 2, 3, 3)), RANDOM.normal(size=(40, 3))
FOREST = Trees.from_sklearn(ExtraTreesRegressor(3, random_state=0).fit(POINTS, POINTS[:, :2] ** 2))


def apply_operations(x):
    a, b, image = x[:, :6], x[:, 6:], x.reshape(len(x), 2, 3, 2)
    rows, mask = x.reshape(len(x), 4, 3), x[:, :4] > 0
    return {
        "arithmetic": -(a + 2) * b / (1 + a * a) - 3 % (abs(b) + 0.37) + (abs(a) + 1) ** 1.5 + b**2 - -1.0 * a,
        "functions": np.exp(a) + np.log(abs(b) + 1) + np.tanh(40 * a) + np.sin(a) * np.cos(b) + np.tan(a / 4),
        "near_zero": 1e6 * (np.log1p(1e-6 * a) + np.expm1(1e-6 * b)) + np.log1p(abs(a)) + np.expm1(b),
        "angles": np.degrees(np.arctan2(a + 0.0, b + 0.0)) + np.arccos(np.clip(a, -1, 1)) + np.hypot(a, b),
        "rounding": np.floor(a) + np.rint(b) + (3 * a).astype(int) + np.sign(b) + a // 0.5,
        "logic": np.select([(a > b) & ~(b >= 1), (a <= 0) | (b != a)], [a, 2.0], -b),
        "missing": np.nan_to_num(np.maximum(np.where(a > 0, np.nan, a), b), nan=7) + np.isfinite(1 / a),
        "guarded": a * a / np.maximum(a * a, 1e-300),
        "sums": np.stack([a.sum(axis=1), a.std(axis=1), b.min(axis=1), a.argmax(axis=1), (b > 1).any(axis=1)], 1),
        "pooled": image.max(axis=(1, 3)) + image.mean(axis=3)[:, 0] + np.linalg.norm(image, axis=1)[..., 1],
        "moved": np.rot90(image, 1, (2, 3)) + np.roll(x, 5, axis=1)[:, [3, 1, 4, 1, 5, 9]].reshape(len(x), 1, 2, 3),
        "joined": np.concatenate([np.ones((len(x), 2)), np.pad(a, ((0, 0), (1, 2))), b.cumsum(axis=1)], axis=1),
        "taken": np.take_along_axis(a, image.reshape(len(x), 4, 3).argmin(axis=2), axis=1),
        "dense": x @ TABLE + (rows @ TABLE[:3]).sum(axis=1),
        "looked_up": lookup_rows(TABLE, 8 * a),
        "convolved": conv2d(image, KERNELS, TABLE[0, :3]),
        "nearest": find_nearest(Points(POINTS, 3, power=1), rows) + find_nearest(Points(POINTS), rows),
        "trees": np.where(mask[..., None], FOREST(rows, mask), 0.0),
        "mask_keyword": np.where(mask[..., None], find_nearest(Points(POINTS), rows, mask=mask), 0.0),
    }


def compute(x):
    """A weighted sum of each result, so that a permuted element is detected."""
    with np.errstate(all="ignore"):
        flat = {name: values.reshape(len(x), -1) for name, values in apply_operations(x).items()}
    sums = {name: values @ np.sqrt(1.0 + np.arange(values.shape[1])) for name, values in flat.items()}
    return sums | {"fixed": np.full(len(x), np.nan), "status": x[:, 0] > 0}


@pytest.fixture(scope="module")
def backends(tmp_path_factory):
    directory, program = tmp_path_factory.mktemp("c"), trace_program(compute, COLUMNS, ("low", "high"))
    vectors = generate_test_vectors(compute, {"x": RANDOM.normal(size=(4, 12))})
    write_c_files(program, vectors, directory / "every.c", {})
    model = build_onnx_model(program, {})
    onnx.checker.check_model(model, full_check=True)
    return {"c": compile_c_function(directory / "every.c"), "onnx": load_onnx_function(model.SerializeToString())}


@pytest.mark.parametrize("backend", ["c", "onnx"])
@given(arrays(np.int64, (3, 12), elements=st.integers(-24, 24)))
def test_every_operation_matches_numpy(backends, backend, eighths):
    x = eighths / 8  # exact in float32, with ties and zeros
    actual = backends[backend](x)
    for name, expected in compute(x).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-3, err_msg=name)


def test_tree_with_32_bit_links_is_exported(tmp_path):
    x = RANDOM.normal(size=(3000, 300)).astype(np.float32)
    trees = Trees.from_sklearn(ExtraTreesRegressor(1, max_features=1, random_state=0).fit(x, x[:, 0]))
    assert trees.step.max() << 9 >= 2**16

    def apply_forest(x):
        return {"value": trees(x)[:, 0], "status": 0 * x[:, 0] > 1}

    program = trace_program(apply_forest, {"x": ["pixel"] * 300}, ["ok"])
    write_c_files(program, generate_test_vectors(apply_forest, {"x": x[:2]}), tmp_path / "wide.c", {})
    assert compute_agreement_fraction(compile_c_function(tmp_path / "wide.c")(x), apply_forest(x)) == 1


@pytest.mark.parametrize(
    "function",
    [lambda x: x if x[0, 0] > 0 else -x, np.asarray, np.sort, np.sinh, lambda x: x - x.mean(), lambda x: x.__iadd__(1)],
)
def test_untraceable_operation_raises_type_error(function):
    with pytest.raises(TypeError):
        trace_program(lambda x: {"status": function(x)[:, 0]}, COLUMNS, ())
