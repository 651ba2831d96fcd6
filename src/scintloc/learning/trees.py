"""An ensemble of regression trees as NumPy arrays, converted from any training library, and its compiled predictor."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scintloc.learning.primitives import traceable
from scintloc.learning.serialisation import serialisable
from scintloc.runtime.errors import InputError
from scintloc.runtime.jit import kernel

_BLOCK_SIZE = 256
_ROUNDS_PER_DUMP = 2000


class _LibraryTree(NamedTuple):
    """One tree in a library's own order of nodes. The root comes first, and `left` is negative at a leaf."""

    left: Sequence[int]
    right: Sequence[int]
    feature: Any
    threshold: Any
    values: np.ndarray  # (nodes, width)
    first_output: int = 0


@serialisable("Trees", "step feature threshold leaves roots first_output base")
@dataclass(frozen=True, eq=False)
class Trees:
    """Nodes are stored tree by tree. Node i's child is i + step[i], plus 1 if the feature exceeds the threshold."""

    step: np.ndarray  # 0 at a leaf
    feature: np.ndarray
    threshold: np.ndarray  # float32, as the features are
    leaves: np.ndarray  # (leaves, width), in the nodes' order
    roots: np.ndarray
    first_output: np.ndarray  # per tree: the first of the `width` outputs that it adds to
    base: np.ndarray  # (outputs,)

    def __call__(self, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return sum_trees(self, x, mask)

    def scale_outputs(self, factor: float | np.ndarray) -> Trees:
        """Return the ensemble with its outputs multiplied by one factor, or by one factor each."""
        factors = np.full(self.base.shape, factor, np.float32)
        outputs = self.first_output[self.tree_of_node[self.step == 0], None] + np.arange(self.leaves.shape[1])
        return replace(self, leaves=self.leaves * factors[outputs], base=self.base * factors)

    @classmethod
    def sum_ensembles(cls, parts: Sequence[Trees]) -> Trees:
        """Return one ensemble whose outputs are the sums of the parts' outputs."""
        joined = {f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)}
        starts = np.cumsum([0, *(len(part.step) for part in parts[:-1])])
        joined["roots"] = np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=True)])
        joined["base"] = np.stack([part.base for part in parts]).sum(axis=0)
        return cls(**joined)

    @classmethod
    def concatenate_outputs(cls, parts: Sequence[Trees]) -> Trees:
        """Return one ensemble whose outputs are the concatenation of the parts' outputs."""
        starts, base = np.cumsum([0, *(len(part.base) for part in parts)]), np.concatenate([p.base for p in parts])
        shifted = [replace(p, first_output=p.first_output + s, base=base) for p, s in zip(parts, starts, strict=False)]
        return replace(cls.sum_ensembles(shifted), base=base)

    @cached_property
    def tree_of_node(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=len(self.step)))

    @cached_property
    def leaf_of_node(self) -> np.ndarray:
        """A leaf's row in `leaves`."""
        return np.maximum(np.cumsum(self.step == 0) - 1, 0)

    @cached_property
    def _kernel_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The kernel's arrays, in which a leaf is its own child, so that every row takes the same number of steps."""
        # The kernel and exported C do not check indices.
        if not self._has_valid_indices():
            raise InputError("the model is damaged: its trees have inconsistent shapes or indices")
        left = (np.arange(len(self.step)) + self.step).astype(np.uint32)
        threshold = np.where(self.step == 0, np.float32(np.inf), self.threshold)
        depths = np.maximum.reduceat(_compute_node_depths(left), self.roots)
        trees = np.stack([self.roots, depths, self.first_output], axis=1).astype(np.int64)
        return left, self.feature.astype(np.uint32), threshold, self.leaves[self.leaf_of_node], trees

    def _has_valid_indices(self) -> bool:
        step, roots, nodes = self.step, self.roots, self.step.size
        return bool(
            step.shape == self.feature.shape == self.threshold.shape == (nodes,)
            and roots.shape == self.first_output.shape == (roots.size,)
            and (self.base.ndim, self.leaves.ndim) == (1, 2)
            and step.dtype == self.feature.dtype == roots.dtype == self.first_output.dtype == np.int64
            and roots.size
            and roots[0] == 0
            and (np.diff(roots, append=nodes) > 0).all()
            and len(self.leaves) == (step == 0).sum()
            and min(step.min(), self.feature.min(), self.first_output.min()) >= 0
            and max(step.max(), self.first_output.max()) < 2**31
            and (np.arange(nodes) + step + (step > 0) < np.append(roots[1:], nodes)[self.tree_of_node]).all()
            and self.first_output.max() + self.leaves.shape[1] <= len(self.base)
        )

    @classmethod
    def from_sklearn(cls, forest: Any) -> Trees:
        """Convert a fitted forest of regression trees, whose prediction is their mean."""
        count = len(forest.estimators_)
        library_trees = (
            _LibraryTree(
                tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, :, 0] / count
            )
            for tree in (estimator.tree_ for estimator in forest.estimators_)
        )
        return _pack_trees(library_trees, np.zeros(forest.n_outputs_))

    @classmethod
    def from_lightgbm(cls, booster: Any) -> Trees:
        """Convert a booster. The one output is its raw score."""
        return _pack_trees(map(_parse_lightgbm_tree, booster.model_to_string().split("\nTree=")[1:]), np.zeros(1))

    @classmethod
    def from_xgboost(cls, booster: Any) -> Trees:
        """Convert a booster that has one tree per output in each round. The outputs are its margins."""
        from xgboost import DMatrix

        trees = _pack_trees(_parse_xgboost_trees(booster), np.zeros(0))
        # The intercept is stored differently by each version and objective, so it is measured on the first round.
        row = np.zeros((1, booster.num_features()), np.float32)
        first = _pack_trees(_parse_xgboost_trees(booster[:1]), np.zeros(trees.first_output.max() + 1))
        margin = booster.predict(DMatrix(row), output_margin=True, iteration_range=(0, 1))
        return replace(trees, base=margin.ravel() - first(row)[0])


def _parse_lightgbm_tree(text: str) -> _LibraryTree:
    lists = {name: values.split() for name, _, values in (line.partition("=") for line in text.splitlines())}
    values, splits = np.array(lists["leaf_value"], float), len(lists["left_child"])
    # A negative child is the complement of a leaf's index.
    left, right = (
        [child if child >= 0 else splits + ~child for child in map(int, lists[side])] + [-1] * len(values)
        for side in ("left_child", "right_child")
    )
    feature, threshold = (
        np.append(np.array(lists[name], float), 0 * values) for name in ("split_feature", "threshold")
    )
    return _LibraryTree(left, right, feature, threshold, np.append(np.zeros(splits), values)[:, None])


def _parse_xgboost_trees(booster: Any) -> Iterator[_LibraryTree]:
    rounds = booster.num_boosted_rounds()
    for start in range(0, rounds, _ROUNDS_PER_DUMP):
        dump = booster[start : min(start + _ROUNDS_PER_DUMP, rounds)].save_raw("json")
        model = json.loads(dump)["learner"]["gradient_booster"]["model"]
        for tree, output in zip(model["trees"], model["tree_info"], strict=True):
            # One list holds both the leaves' values and the thresholds, and a feature equal to one goes right.
            values = np.array(tree["split_conditions"], np.float32)
            below = np.nextafter(values, np.float32(-np.inf))
            yield _LibraryTree(
                tree["left_children"], tree["right_children"], tree["split_indices"], below, values[:, None], output
            )


def _pack_trees(library_trees: Iterable[_LibraryTree], base: np.ndarray) -> Trees:
    """Order each tree's nodes breadth first, so that siblings are adjacent."""
    parts, outputs = [], []
    for tree in library_trees:
        order, steps = [0], []
        for index, node in enumerate(order):
            steps.append(len(order) - index if tree.left[node] >= 0 else 0)
            if steps[-1]:
                order += [tree.left[node], tree.right[node]]
        step = np.array(steps)
        feature, threshold = (np.where(step, np.take(column, order), 0) for column in (tree.feature, tree.threshold))
        parts.append((step, feature, threshold, tree.values[order][step == 0]))
        outputs.append(tree.first_output)
    step, feature, exact, leaves = (np.concatenate(column) for column in zip(*parts, strict=True))
    # Rounding down preserves the comparison's result for every float32 feature.
    rounded = exact.astype(np.float32)
    threshold = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    roots = np.cumsum([0, *(len(part[0]) for part in parts[:-1])])
    return Trees(step, feature.astype(int), threshold, leaves.astype("f4"), roots, np.array(outputs), base.astype("f4"))


@traceable
def sum_trees(trees: Trees, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the outputs (..., outputs) for features (..., features). A NaN feature exceeds no threshold.

    Rows where `mask` is False are skipped, and their result is undefined.
    """
    if trees.feature.max() >= x.shape[-1]:
        raise InputError("the model is damaged: its trees read a feature that does not exist")
    rows = np.ascontiguousarray(x.reshape(-1, x.shape[-1]) if mask is None else x[mask], np.float32)
    sums = np.zeros((len(trees.base), len(rows)))
    _add_leaves(*trees._kernel_arrays, rows.ravel(), x.shape[-1], sums)
    result = np.zeros((*x.shape[:-1], len(trees.base)), np.float32)
    result[np.ones(x.shape[:-1], bool) if mask is None else mask] = sums.T + trees.base
    return result


@kernel
def _compute_node_depths(left: np.ndarray) -> np.ndarray:
    depths = np.zeros(len(left), np.int64)
    for node in range(len(left)):
        if left[node] != node:
            depths[left[node]] = depths[left[node] + 1] = depths[node] + 1
    return depths


@kernel
def _add_leaves(
    left: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    values: np.ndarray,
    trees: np.ndarray,
    x: np.ndarray,
    feature_count: int,
    sums: np.ndarray,
) -> None:
    """Traverse each tree one level at a time for a block of rows, so there is no branch and the loads overlap."""
    nodes = np.empty(_BLOCK_SIZE, np.uint32)
    for start in range(0, sums.shape[1], _BLOCK_SIZE):
        count = min(_BLOCK_SIZE, sums.shape[1] - start)
        block = x[start * feature_count :]
        for tree in range(len(trees)):
            nodes[:] = trees[tree, 0]
            for _ in range(trees[tree, 1]):
                for row in range(count):
                    node = nodes[row]
                    value = block[np.uint64(row * feature_count) + feature[node]]
                    nodes[row] = left[node] + np.uint32(value > threshold[node])
            for column in range(values.shape[1]):
                out = sums[trees[tree, 2] + column, start:]
                for row in range(count):
                    out[row] += values[nodes[row], column]
