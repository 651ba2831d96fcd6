"""A Newton step that keeps several functions of the parameters within bounds. For kernels."""

from typing import NamedTuple

import numpy as np

from scintloc.inference.linear_algebra import add_outer_product, compute_dot_product, factorise_cholesky, solve_cholesky
from scintloc.runtime.jit import device

_PENALTY = 1e4  # an active bound's precision, relative to the information along its normal


class QuadraticModel(NamedTuple):
    """An objective to second order, and its bounded functions to first order. Matrices use only the lower triangle."""

    gradient: np.ndarray
    information: np.ndarray
    bounds: np.ndarray  # (functions, 2)
    values: np.ndarray  # (functions,)
    normals: np.ndarray  # (functions, parameters): the functions' gradients
    blocked_gains: np.ndarray  # (functions,), an output: the further gain if the function had no bounds
    matrix_scratch: np.ndarray
    vector_scratch: np.ndarray


def create_quadratic_model(dimensions: int, bounds: np.ndarray) -> QuadraticModel:
    count, square = len(bounds), (dimensions, dimensions)
    outputs = np.zeros(count), np.zeros((2, *square)), np.zeros((2, dimensions))
    return QuadraticModel(
        np.zeros(dimensions), np.zeros(square), bounds, np.zeros(count), np.zeros((count, dimensions)), *outputs
    )


@device
def solve_bounded_step(model: QuadraticModel, step: np.ndarray) -> float:
    """Fill `step` with the step to the model's maximum within the bounds, and return ½·gradient·step.

    Each bound that the step crosses becomes a stiff quadratic penalty. A density that is cut off by a nearby bound
    decays exponentially from it, so the precision of that decay is added to `model.information`.
    """
    penalised, factor = model.matrix_scratch[0], model.matrix_scratch[1]
    right_side, solved_normal = model.vector_scratch[0], model.vector_scratch[1]
    for i in range(len(step)):
        right_side[i] = model.gradient[i]
        for j in range(i + 1):
            penalised[i, j] = model.information[i, j]
    factorise_cholesky(penalised, factor)
    solve_cholesky(factor, right_side, step)
    active_mask = 0
    for attempt in range(2 * len(model.bounds)):  # twice, since one bound can deflect the step across another
        index = attempt % len(model.bounds)
        if active_mask >> index & 1:
            continue
        normal, value = model.normals[index], model.values[index]
        low, high = model.bounds[index, 0], model.bounds[index, 1]
        predicted = value + compute_dot_product(normal, step)
        model.blocked_gains[index] = 0.0
        if low <= predicted <= high:
            continue
        active_mask |= 1 << index
        bound = min(max(predicted, low), high)
        solve_cholesky(factor, normal, solved_normal)
        variance = compute_dot_product(normal, solved_normal) + 1e-300
        model.blocked_gains[index] = 0.5 * (predicted - bound) ** 2 / variance
        for i in range(len(step)):
            right_side[i] += _PENALTY / variance * (bound - value) * normal[i]
        add_outer_product(penalised, normal, _PENALTY / variance)
        if (bound - value) ** 2 < variance:
            add_outer_product(model.information, normal, 0.25 * ((predicted - bound) / variance) ** 2)
        factorise_cholesky(penalised, factor)
        solve_cholesky(factor, right_side, step)
    return 0.5 * compute_dot_product(model.gradient, step)
