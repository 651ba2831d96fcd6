"""The likelihood of a plate's events, marginalised over the hit position, and its maximisation.

With y photons in channel k, √y has a nearly constant variance about A √m_k(x), where m is the light map. The event's
amplitude A is integrated out under a Student's t distribution of ln A². The residuals follow a Student's t
distribution too, to allow for δ-rays. `grid` defines the parameter blocks.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from scintloc.inference.optimiser import Linearisation, OptimiserSettings, maximise
from scintloc.particles.calibration.grid import OPTICS_TERM_COUNT, Blocks, CorrectionGrid
from scintloc.physics.sipm import Sipms

PriorWidths = Mapping[str, np.ndarray | float]

SCATTER_PRIOR_MEAN = np.log([1.0, 0.03, 0.25])
SCATTER_PRIOR_WIDTH = np.array([0.5, 1.0, 1.5])
_RESIDUAL_DOF, _AMPLITUDE_DOF = 8.0, 4.0  # degrees of freedom of the two t distributions
_MIN_SCATTER = 0.008  # it also keeps χ² within single precision
_WRONG_TAG_PROBABILITY = 0.01
_PAIRS_PER_BATCH = 100_000  # (event, node) pairs that fit in the CPU cache
_OPTIMISER_SETTINGS = OptimiserSettings(
    tolerance=0.15, max_iterations=20, max_step=1.0, backtrack_factor=1 / 3, min_improvement=0.025
)


class PhotonSample(NamedTuple):
    """Events converted to photons. A reading that is saturated, suppressed or masked is not `valid`."""

    photons: np.ndarray
    valid: np.ndarray
    root_offset: np.ndarray  # (channels,): added under the square root, to stabilise the variance of low counts
    root_variance: np.ndarray  # the counting variance of the square root
    tags: np.ndarray  # (events, 2), with NaN for an untagged coordinate
    median_photons: float  # per channel

    @classmethod
    def from_readings(cls, readings: np.ndarray, tags: np.ndarray, sipms: Sipms, masked: np.ndarray) -> PhotonSample:
        suppressed = (readings == 0) & (sipms.pedestal + sipms.threshold > 0)
        valid = ~(np.isnan(readings) | sipms.is_saturated(readings) | suppressed | masked)
        usable = valid.sum(axis=1) >= min(2, np.sum(~masked))
        valid = valid[usable]
        photons = np.where(valid, sipms.estimate_photons(np.where(valid, readings[usable], sipms.pedestal)), 0.0)
        clipped = np.maximum(photons, 0)
        offset = 0.25 * (1 + sipms.compute_variance(np.zeros(len(masked))) / sipms.gain**2) / sipms.efficiency
        variance = (
            sipms.compute_variance(clipped)
            / np.maximum(sipms.compute_mean(clipped + 1) - sipms.compute_mean(clipped), 1e-9) ** 2
        )
        root_variance = (variance + 0.25 / sipms.efficiency**2) / (4 * (clipped + offset))
        median = max(float(np.median(clipped[valid])), 1.0) if valid.any() else 1.0
        return cls(photons, valid, offset, root_variance, tags[usable], median)

    def compute_relative_variance(self) -> float:
        """The median relative variance of a channel's light, from counting statistics alone."""
        relative_variance = 4 * self.root_variance / (np.maximum(self.photons, 0) + self.root_offset)
        return float(np.median(relative_variance[self.valid]))


def compute_log_likelihood(
    grid: CorrectionGrid, sample: PhotonSample, blocks: Blocks, free_names: tuple[str, ...]
) -> Linearisation:
    """The log-likelihood at `blocks`, with derivatives by the blocks in `free_names`.

    The information is the sum of the outer products of the events' gradients.
    """
    single = np.float32
    root_map = np.exp((grid.log_map + blocks["gain"] + grid.compute_log_correction(blocks)) / 2).astype(single)
    density = grid.compute_hit_density(blocks).astype(single)
    variance_factor, scatter, width = np.exp(blocks["scatter"]).tolist()
    if fits_map := "shape" in free_names or "optics" in free_names:
        basis = grid.shape_terms if "shape" in free_names else grid.shape_terms[:, :, -OPTICS_TERM_COUNT:]
        terms = [(root_map[:, :, None] ** n * basis).reshape(len(density), -1).astype(single) for n in (1, 2)]

    signal = sample.photons - blocks["pedestal"] * sample.median_photons
    roots, scatter_variance = np.sqrt(np.maximum(signal, 0) + sample.root_offset), scatter**2 + _MIN_SCATTER**2
    weights = sample.valid / (variance_factor * sample.root_variance + scatter_variance * roots**2 / 4)
    half_dofs = (_RESIDUAL_DOF + sample.valid.sum(axis=1) - 1) / 2
    value = np.sum(np.log(weights / roots**2, where=sample.valid, out=np.zeros_like(roots))) / 2
    value += np.sum(gammaln(half_dofs)) - len(roots) * np.log(width)

    scores, batch_size = [], max(_PAIRS_PER_BATCH // len(density), 1)
    for start in range(0, len(roots), batch_size):
        rows = slice(start, start + batch_size)
        z, w, half_dof = roots[rows], weights[rows], half_dofs[rows, None].astype(single)
        cross, norm = (w * z).astype(single) @ root_map.T, w.astype(single) @ (root_map**2).T
        amplitude = cross / norm
        chi2 = np.maximum((w * z * z).sum(axis=1, keepdims=True).astype(single) - cross * amplitude, 0)
        chi2 += _RESIDUAL_DOF
        log_amplitude = np.log(amplitude)
        pull = log_amplitude * (2 / width)
        tail = pull * pull + _AMPLITUDE_DOF
        logs = -half_dof * np.log(chi2) - (_AMPLITUDE_DOF + 1) / 2 * np.log(tail) - log_amplitude - np.log(norm) / 2
        peak = logs.max(axis=1, keepdims=True)
        posterior = np.exp(np.maximum(logs - peak, -40)) * _compute_node_prior(grid, density, sample.tags[rows])
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        value += np.sum(peak + np.log(total), dtype=float)

        # `d_x` is the derivative by x, weighted by each node's posterior probability. `d_chi2` has its sign reversed.
        d_chi2 = posterior * half_dof / chi2
        d_pull = posterior * pull / tail * (_AMPLITUDE_DOF + 1)
        d_log_amplitude = -posterior - d_pull * (2 / width)
        d_cross = 2 * d_chi2 * amplitude + d_log_amplitude / cross
        d_norm = -d_chi2 * amplitude * amplitude - (d_log_amplitude + posterior / 2) / norm
        linear, quadratic, precision = d_cross @ root_map, d_norm @ root_map**2, d_chi2.sum(axis=1, keepdims=True)
        d_variance = -w * (0.5 + w * (z * linear + quadratic - z * z * precision))
        d_scatter = [
            (d_variance * sample.root_variance[rows]).sum(axis=1) * variance_factor,
            (d_variance * z * z).sum(axis=1) * scatter**2 / 2,
            (d_pull * pull).sum(axis=1) - 1,
        ]
        gradients = {"gain": w * (z * linear / 2 + quadratic), "scatter": np.column_stack(d_scatter)}
        if "pedestal" in free_names:
            d_root = w * (linear - 2 * z * precision) - sample.valid[rows] / z + d_variance * scatter_variance * z / 2
            gradients["pedestal"] = -d_root * sample.median_photons / (2 * z) * (signal[rows] > 0)
        if fits_map:
            d_shape = (w * z / 2)[:, :, None] * (d_cross @ terms[0]).reshape(*z.shape, -1)
            d_shape += w[:, :, None] * (d_norm @ terms[1]).reshape(*z.shape, -1)
            gradients["shape"] = d_shape.reshape(len(z), -1)
            gradients["optics"] = d_shape[:, :, -OPTICS_TERM_COUNT:].sum(axis=1)
        if "flux" in free_names:
            gradients["flux"] = (posterior - density) @ grid.flux_terms.astype(single)
        scores.append(np.hstack([gradients[name] for name in free_names]))
    score = np.concatenate(scores)
    return Linearisation(float(value), score.sum(axis=0), score.T @ score)


def _compute_node_prior(grid: CorrectionGrid, density: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Each event's prior probability at each node, from the hit density and its tag."""
    tagged = ~np.isnan(tags)
    if not tagged.any():
        return density
    squared_distances = np.zeros((len(tags), len(density)), np.float32)
    nodes, points = ((positions / grid.step).astype(np.float32).T for positions in (grid.nodes, np.nan_to_num(tags)))
    for axis in np.flatnonzero(tagged.any(axis=0)):
        squared_distances += (points[axis, :, None] - nodes[axis]) ** 2 * tagged[:, axis, None]
    kernel = np.exp(-2 * np.minimum(squared_distances - squared_distances.min(axis=1, keepdims=True), 15))
    kernel *= (1 - _WRONG_TAG_PROBABILITY) / kernel.sum(axis=1, keepdims=True)
    return kernel + _WRONG_TAG_PROBABILITY * density


class BlockFit(NamedTuple):
    """The maximum a posteriori parameters for one sample."""

    sample: PhotonSample
    blocks: Blocks
    slices: Mapping[str, slice]  # of each free block in the covariance
    covariance: np.ndarray

    def get_covariance(self, name: str) -> np.ndarray:
        return self.covariance[self.slices[name], self.slices[name]]


def fit_blocks(
    grid: CorrectionGrid, sample: PhotonSample, initial: Blocks, prior_means: Blocks, prior_widths: PriorWidths
) -> BlockFit:
    """Maximise the posterior over the blocks in `prior_widths`, whose priors are normal. The others stay fixed."""
    names = tuple(prior_widths)
    slices = grid.get_block_slices(names)
    start, mean = (np.concatenate([blocks[name] for name in names]) for blocks in (initial, prior_means))
    precision = np.concatenate([np.broadcast_to(prior_widths[name], initial[name].shape) for name in names]) ** -2.0

    def unpack_blocks(vector: np.ndarray) -> Blocks:
        return {**initial, **{name: vector[indices] for name, indices in slices.items()}}

    def linearise_posterior(vector: np.ndarray) -> Linearisation:
        with np.errstate(all="ignore"):  # a step that is too long gives NaN, and is rejected
            value, gradient, information = compute_log_likelihood(grid, sample, unpack_blocks(vector), names)
        pull = precision * (vector - mean)
        return Linearisation(value - pull @ (vector - mean) / 2, gradient - pull, information + np.diag(precision))

    maximum, information = maximise(linearise_posterior, start, _OPTIMISER_SETTINGS)
    return BlockFit(sample, unpack_blocks(maximum), slices, np.linalg.inv(information))
