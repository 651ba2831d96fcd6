"""Fit the `Model`'s efficiency or gain, background and pedestal for every channel at once, by Fisher scoring.

    mean = reads · pedestal + exp(e) · (exp(m + a) · signal + exp(β + d + c) · live time)

e, d and the pedestal belong to a channel, a and c to a run whose strength or background is unknown, and m and β to all.
e and d have Student priors whose widths are fitted by EM. So a channel's background is tied to its efficiency as
closely as the other channels' are, even where the runs cannot separate them. A dead or hot channel does not widen the
prior.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import splu

from scintloc.inference.optimiser import OptimiserSettings, iterate_steps
from scintloc.response.array_calibration import BACKGROUND, DEFAULT_SCALE_ERROR, SIGNAL, ArrayCalibration
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.sources.calibration.runs import FIXED, Runs, sum_groups
from scintloc.sources.model import Model

_MAX_ITERATIONS = 80
_MAX_ABSORBED_FRACTION = 0.1  # of the signal, by fitted background levels
_TOLERANCE_PER_RUN = 1e-3  # in log likelihood: a run's own strength and level need not converge exactly
_STUDENT_DEGREES = 4.0
_INITIAL_WIDTHS, _TYPICAL_WIDTH = (0.5, 0.3), 0.1  # of the Student priors
_WEAK_PRECISION, _FIXED_PRECISION = 1 / 3.0**2, 1e12  # of the other priors
_MIN_DEGREES_OF_FREEDOM = 30  # to measure the read noise


def _renumber_groups(groups: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the groups from 0, with FIXED last, and count them."""
    free = np.unique(groups[groups != FIXED])
    return np.where(groups == FIXED, len(free), np.searchsorted(free, groups)), len(free) + 1


class _Problem:
    """The parameter vector has a slice for each symbol of the formula: e, d, p (pedestal), a, c, m and b (β)."""

    def __init__(self, runs: Runs, calibration: ArrayCalibration, response: XrayResponse, has_background: bool) -> None:
        self.runs, self.response, self.quantity = runs, response, calibration.quantity
        self.live = live = calibration.live
        self.is_raw, self.is_absolute = self.quantity == "adc", runs.has_strength.any()
        self.cells, self.times = live[runs.detectors], runs.durations * has_background
        self.read_counts = np.broadcast_to(runs.read_counts[:, None], self.cells.shape)
        self.channels = runs.detectors[:, None] * live.shape[1] + np.arange(live.shape[1])
        self.strength_groups, strength_count = _renumber_groups(runs.strength_groups)
        self.level_groups, level_count = _renumber_groups(runs.level_groups)
        parameter_count = live.sum() * (1 + has_background + self.is_raw) + strength_count + level_count - 2
        if self.is_raw and self.cells.sum() - parameter_count < _MIN_DEGREES_OF_FREEDOM:
            raise InputError(
                "there are too few runs to separate the pedestals from the gains and the noise: add background runs"
            )
        ends = np.cumsum([0, *[live.size] * 3, strength_count, level_count, 1, 1])
        self.e, self.d, self.p, self.a, self.c, self.m, self.b = map(slice, ends[:-1], ends[1:], strict=True)
        self.precision = np.full(ends[-1], _WEAK_PRECISION)
        self.precision[[self.a.stop - 1, self.c.stop - 1]] = _FIXED_PRECISION
        self.precision[self.m] = _WEAK_PRECISION if self.is_absolute else _FIXED_PRECISION
        reading_range = np.ptp(runs.readings / self.read_counts) + 1.0
        self.precision[self.p] = 1 / (100 * reading_range) ** 2 if self.is_raw else _FIXED_PRECISION
        self.widths, self.leverage = np.array(_INITIAL_WIDTHS), np.zeros(self.cells.shape)
        self.read_variance, self.dispersion = 0.0, response.pixel_dispersion
        self.start = self._estimate_start()
        self._prior_means = np.where(np.arange(ends[-1]) < self.d.stop, 0.0, self.start)
        self._step_limits, self._last_step = np.ones(ends[-1]), np.zeros(ends[-1])

    def _estimate_start(self) -> np.ndarray:
        runs, detector_count = self.runs, len(self.live)
        values, net = np.zeros(len(self.precision)), runs.readings * self.cells
        if self.is_raw:
            per_read = runs.readings / self.read_counts
            totals = np.where(runs.detectors == np.arange(detector_count)[:, None], per_read.sum(axis=1), np.inf)
            values[self.p] = per_read[totals.argmin(axis=1)].ravel()
            net = np.maximum(net - self.read_counts * values[self.p][self.channels], 0.0) * self.cells
        # Clipping keeps a hot channel from setting the scale.
        typical = np.minimum(net, 10 * np.quantile(net, 0.9, axis=1, keepdims=True) + 10).mean(axis=1)
        timed = self.times > 0
        rates, no_source = (typical + 1e-3)[timed] / self.times[timed], ~runs.has_source[timed]
        rate = np.median(rates[no_source]) if no_source.any() else 0.3 * np.quantile(rates, 0.1) if timed.any() else 1.0
        observed, expected = np.maximum(typical - rate * self.times, 0.3 * typical) + 1e-3, runs.signal.mean(axis=1)
        if self.is_absolute:
            values[self.m] = np.log(observed[runs.has_strength].sum() / expected[runs.has_strength].sum())
        sums = [sum_groups(self.strength_groups, part)[: len(values[self.a]) - 1] for part in (observed, expected)]
        values[self.a][:-1] = np.log((sums[0] + 1e-300) / (sums[1] + 1e-300)) - values[self.m]
        values[self.b] = np.log(rate)
        model, signal = self.build_model(values)
        sums = [
            sum_groups(runs.detectors, part, detector_count) for part in (net, np.add(*model.compute_terms(signal)))
        ]
        values[self.e] = (np.log(np.clip(sums[0] / (sums[1] + 1e-300), 0.02, 50.0)) * self.live).ravel()
        return values

    def build_model(self, values: np.ndarray) -> tuple[Model, np.ndarray]:
        """The model of the runs at these parameter `values`, and the signal from their sources."""
        factors = np.exp(values[self.m] + values[self.e])[self.channels]
        efficiency, gain = (factors, 1.0) if self.quantity == "hits" else (1.0, factors)
        levels = np.exp(values[self.b] - values[self.m] + values[self.c][self.level_groups]) * self.times
        model = Model(
            self.response,
            efficiency * np.exp(values[self.d])[self.channels] * levels[:, None],
            gain,
            self.read_counts * values[self.p][self.channels],
            self.dispersion,
            self.read_counts * self.read_variance + 1e-9,
        )
        return model, efficiency * self.runs.signal * np.exp(values[self.a][self.strength_groups])[:, None]

    def _fit_noise(self, values: np.ndarray) -> None:
        """Estimate `read_variance` from the scatter of raw readings, and `dispersion` too if no strength is stated."""
        model, signal = self.build_model(values)
        mean = model.compute_mean(signal)
        squares = (self.runs.readings - mean)[self.cells] ** 2
        terms = np.column_stack([self.read_counts[self.cells], (model.gain * (mean - model.pedestal))[self.cells]])
        variance = model.compute_variance(mean)[self.cells] if self.read_variance else squares.mean() + 1e-9
        # The fit absorbs the fraction `leverage` of each reading's variance.
        terms *= ((1 - self.leverage[self.cells]) / variance)[:, None]
        squares = np.minimum(squares / variance, 25)
        if self.is_absolute:
            estimate = terms[:, 0] @ (squares - self.dispersion * terms[:, 1]) / (terms[:, 0] @ terms[:, 0])
        else:
            estimate, self.dispersion = nnls(terms, squares)[0]
        self.read_variance = max(estimate, 0.1 * self.read_variance, 1e-6 * variance.mean(), 1e-12)

    def _get_log_hyperparameters(self) -> np.ndarray:
        return np.log([*self.widths, self.read_variance + 1e-30])

    def compute_step(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Update the priors and the noise by EM. Return a convergence measure, and the Fisher-scoring step."""
        previous = self._get_log_hyperparameters()
        if self.is_raw:
            self._fit_noise(values)
        model, signal = self.build_model(values)
        mean, terms = model.compute_mean(signal), model.compute_terms(signal)
        root_weights = self.cells / np.sqrt(model.compute_variance(mean))
        # The derivatives of the mean by e, d, p, a, c, m and b, and the index of each of those parameters.
        slopes = (
            np.stack([np.add(*terms), terms[1], self.read_counts, *terms, *terms], axis=-1) * root_weights[..., None]
        )
        by_channel = (part.start + self.channels for part in (self.e, self.d, self.p))
        by_run = self.a.start + self.strength_groups[:, None], self.c.start + self.level_groups[:, None]
        columns = np.stack(np.broadcast_arrays(*by_channel, *by_run, self.m.start, self.b.start), axis=-1)
        row_starts = np.arange(0, columns.size + 1, columns.shape[-1])
        jacobian = sparse.csr_array((slopes.ravel(), columns.ravel(), row_starts), shape=(mean.size, len(values)))
        information = jacobian.T @ jacobian
        self._fit_priors(values, information)
        if self.is_raw:
            leverage = np.einsum("rki,rkij,rkj->rk", slopes[..., :3], self.blocks[self.channels], slopes[..., :3])
            self.leverage = np.minimum(leverage, 0.99)
        # Parameters that couple to few others are eliminated first, which keeps the factors sparse.
        self._order = np.argsort(np.diff(information.indptr), kind="stable")
        curvature = (information + sparse.diags_array(self.precision * (1 + 1e-9))).tocsr()[self._order][:, self._order]
        self._factors = splu(curvature.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0.0)
        gradient = jacobian.T @ (root_weights * (self.runs.readings - mean)).ravel()
        gradient -= self.precision * (values - self._prior_means)
        full_step = self._solve_curvature(gradient)
        # The logarithm of a zero background has no optimum and would oscillate, so a reversal halves the step limit.
        is_reversed = full_step * self._last_step < 0
        self._step_limits = np.where(is_reversed, np.abs(self._last_step) / 2, np.minimum(2 * self._step_limits, 1.0))
        self._last_step = step = np.clip(full_step, -self._step_limits, self._step_limits)
        step[self.p] = full_step[self.p] / max(1.0, np.abs(full_step[self.m.start :]).max())
        return 0.5 * abs(step @ gradient) + 5 * np.abs(self._get_log_hyperparameters() - previous).max(), step

    def _fit_priors(self, values: np.ndarray, information: sparse.sparray) -> None:
        """Update the Student priors' widths and precisions, and `blocks`, each channel's covariance of e, d and p."""
        size, live = self.live.size, self.live.ravel()
        blocks = np.empty((size, 3, 3))
        for i, j in zip(*np.triu_indices(3), strict=True):
            blocks[:, i, j] = blocks[:, j, i] = information.diagonal((j - i) * size)[i * size : (i + 1) * size]
        for _ in range(3):
            self.blocks = np.linalg.inv(blocks + self.precision[: 3 * size].reshape(3, size).T[:, None] * np.eye(3))
            for axis, part in enumerate((self.e, self.d)):
                squares = values[part] ** 2 + np.minimum(self.blocks[:, axis, axis], self.widths[axis] ** 2)
                weights = (_STUDENT_DEGREES + 1) / (_STUDENT_DEGREES + squares / self.widths[axis] ** 2)
                self.widths[axis] = np.sqrt((weights[live] @ squares[live] + _TYPICAL_WIDTH**2) / (live.sum() + 1))
                self.precision[part] = weights / self.widths[axis] ** 2

    def _solve_curvature(self, right_side: np.ndarray) -> np.ndarray:
        solution = np.empty(len(right_side))
        solution[self._order] = self._factors.solve(right_side[self._order])
        return solution

    def compute_variance(self, *terms: tuple[slice, np.ndarray | float]) -> float:
        """The variance of a linear combination of the parameters. Each term is a slice and its coefficients."""
        coefficients = np.zeros(len(self.start))
        for part, values in terms:
            coefficients[part] = values
        return abs(float(coefficients @ self._solve_curvature(coefficients)))


def fit_channels(
    runs: Runs, calibration: ArrayCalibration, response: XrayResponse, has_background: bool
) -> tuple[ArrayCalibration, np.ndarray]:
    """Fit the live channels of `calibration`.

    Also returns the mean variance of their pedestals, its covariance with the background rate, and that rate's
    variance, all in counts.
    """
    problem, live = _Problem(runs, calibration, response, has_background), calibration.live
    with show_progress("Calibrating") as advance:

        def compute_step(values: np.ndarray) -> tuple[float, np.ndarray]:
            advance(1)
            return problem.compute_step(values)

        settings = OptimiserSettings(0.05 + _TOLERANCE_PER_RUN * len(runs), _MAX_ITERATIONS)
        values = iterate_steps(compute_step, problem.start, settings)
    e, d, pedestal = values[: problem.p.stop].reshape(3, *live.shape)
    blocks, weights = problem.blocks.reshape(*live.shape, 3, 3), live.ravel() / live.sum()
    with_rate = blocks[..., :2].sum(axis=-1)  # the covariance of e, d and p with e + d
    covariance = np.stack([blocks[..., 0, 0], with_rate[..., 0], with_rate[..., :2].sum(axis=-1)], axis=-1)
    # A gradient across the face mimics a source direction. If its variance exceeds a pixel's, every pixel gets it.
    coordinates = np.tile(response.detector.pixel_centres, (len(live), 1))
    gradients = (axis for axis in (coordinates - weights @ coordinates).T * live.ravel() if axis.any())
    variances = [problem.compute_variance((problem.e, axis / np.linalg.norm(axis))) for axis in gradients]
    covariance[..., SIGNAL] += max(max(variances, default=0.0) - covariance[live, SIGNAL].mean(), 0.0)

    factors = np.exp(values[problem.m] + e)
    if problem.is_absolute:
        # A level that is fitted to each run is positive, so it absorbs some signal even where there is no background.
        # Only a run with no source shows that there is a background.
        model, signal = problem.build_model(values)
        signal, background = (np.sum(term, axis=1, where=problem.cells) for term in model.compute_terms(signal))
        absorbed = background[runs.has_source & (runs.level_groups != FIXED)].sum() / (signal.sum() + 1e-300)
        absorbed = 0.0 if runs.readings[~runs.has_source].any() else min(absorbed, _MAX_ABSORBED_FRACTION)
        scale_variance = problem.compute_variance((problem.m, 1.0), (problem.e, weights)) + absorbed**2
        scale, scale_error = 1.0, scale_variance**0.5
    else:
        # The scatter of raw readings gives their gain. Otherwise the median channel is assumed to be nominal.
        scale = problem.dispersion / response.pixel_dispersion if problem.is_raw else 1 / np.median(factors[live])
        scale_error = DEFAULT_SCALE_ERROR
    if not scale > 0:
        raise InputError("the scatter of these readings gives no gain: state the source's strength in emitted")
    factors, ones = np.where(live, factors * scale, 1.0), np.ones(live.shape)
    efficiency, gain = (factors, ones) if calibration.quantity == "hits" else (ones, factors)
    rates = np.exp(values[problem.b] + e + d) * has_background * live / gain
    offsets = blocks[..., 2, 2] / gain**2, rates * with_rate[..., 2] / gain, rates**2 * covariance[..., BACKGROUND]
    fitted = replace(
        calibration,
        efficiency=efficiency,
        gain=gain,
        pedestal=pedestal * problem.is_raw,
        background=rates,
        covariance=covariance * live[..., None],
        scale_error=scale_error,
        level_error=problem.compute_variance((problem.b, 1.0), (problem.e, weights), (problem.d, weights)) ** 0.5,
        read_variance=problem.read_variance / np.median(gain[live]) ** 2,
    )
    return fitted, np.mean(offsets, axis=(1, 2), where=live)
