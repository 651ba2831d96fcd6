import numpy as np
import pytest
from scipy import optimize

from scintloc.inference.bounded_step import create_quadratic_model, solve_bounded_step
from scintloc.inference.optimiser import Linearisation, OptimiserSettings, iterate_steps, maximise, maximise_batch

DESIGN = np.column_stack([np.ones(200), np.random.default_rng(0).normal(size=(200, 2))])
COUNTS = np.random.default_rng(1).poisson(np.exp(DESIGN @ [2.0, 0.5, -0.3]))


def linearise_poisson_regression(point):
    means = np.exp(DESIGN @ point)
    return Linearisation(COUNTS @ np.log(means) - means.sum(), (COUNTS - means) @ DESIGN, DESIGN.T * means @ DESIGN)


@pytest.fixture(scope="module")
def expected_maximum():
    return optimize.root(lambda point: linearise_poisson_regression(point).gradient, [2.0, 0.5, -0.3]).x


@pytest.mark.parametrize("information_factor", [1.0, 0.1, 50.0])
def test_maximise_matches_scipy_even_with_wrong_information(expected_maximum, information_factor):
    def linearise(point):
        value, gradient, information = linearise_poisson_regression(point)
        return Linearisation(value, gradient, information_factor * information)

    point, information = maximise(linearise, np.zeros(3), OptimiserSettings(1e-9, max_step=1.0))
    assert point == pytest.approx(expected_maximum, abs=1e-4)
    assert information == pytest.approx(linearise(expected_maximum).information, rel=1e-2)


def test_maximise_backtracks_from_nan():
    def linearise(point):
        with np.errstate(invalid="ignore"):
            return Linearisation(np.log(point[0]) - point[0], 1 / point - 1, np.diag(point**-2))

    assert maximise(linearise, np.array([8.0]), OptimiserSettings(1e-10))[0] == pytest.approx([1.0], abs=1e-5)


def test_iterate_steps_matches_scipy(expected_maximum):
    def compute_step(point):
        _, gradient, information = linearise_poisson_regression(point)
        step = np.linalg.solve(information, gradient)
        return 0.5 * step @ gradient, step

    point = iterate_steps(compute_step, np.zeros(3), OptimiserSettings(1e-6, max_step=1.0))
    assert point == pytest.approx(expected_maximum, abs=1e-7)


def test_iterate_steps_stops_at_max_iterations():
    point = iterate_steps(lambda _: (1.0, np.ones(2)), np.zeros(2), OptimiserSettings(0.1, max_iterations=5))
    assert point.tolist() == [5, 5]


def test_maximise_batch_takes_each_start_to_its_own_maximum_within_bounds():
    def compute_steps(optimiser, rows):
        x = optimiser.points[rows, 0]
        return np.cos(x), 0.5 * np.sin(x) ** 2, -np.sin(x)[:, None]

    starts = np.array([[1.0], [-7.0], [4.0]])
    result = maximise_batch(compute_steps, lambda x: np.cos(x[:, 0]), starts, OptimiserSettings(1e-12), (-10.0, 5.0))
    assert result.points[:, 0] == pytest.approx([0, -2 * np.pi, 5], abs=1e-5)
    assert result.values == pytest.approx([1, 1, np.cos(5)])


@pytest.mark.parametrize("limit", [5.0, 0.5])
def test_bounded_step_matches_scipy(limit):
    information, gradient, normal = np.array([[4.0, 1.0], [1.0, 3.0]]), np.array([6.0, 2.0]), np.array([1.0, 2.0])
    model, step = create_quadratic_model(2, np.array([[-np.inf, limit]])), np.zeros(2)
    model.information[:], model.gradient[:], model.normals[0] = information, gradient, normal
    solve_bounded_step(model, step)
    constraint = optimize.LinearConstraint(normal, ub=limit)
    expected = optimize.minimize(lambda x: x @ information @ x / 2 - gradient @ x, np.zeros(2), constraints=constraint)
    assert step == pytest.approx(expected.x, abs=1e-3)
    unbounded_gain = gradient @ np.linalg.solve(information, gradient) / 2
    assert model.blocked_gains[0] == pytest.approx(unbounded_gain + expected.fun, abs=1e-4)
