"""The integration grid on a plate, and the basis functions that correct its light map m.

The fitted parameters come in named blocks:

- gain: a constant added to ln m, per channel;
- scatter: the logarithms of a factor on the counting variance, of a relative excess scatter, and of the width of the
  distribution of ln(total light);
- pedestal: an offset per channel, as a fraction of the median signal;
- optics: common to all channels, terms in the distance to the sensor, a power of m, and a fraction of uniform light;
- shape: per channel, the optics terms and a polynomial in x and y;
- flux: a polynomial for the log density of the hits.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import legvander

from scintloc.detector.outline import Polygon, compute_area
from scintloc.detector.plate import Plate
from scintloc.particles.geometry import add_z, create_cell_centres, get_bounds, get_sensor_centres, is_inside
from scintloc.response.light_map import LightMap, light_map

Blocks = Mapping[str, np.ndarray]

OPTICS_TERM_COUNT = 4
_NODE_COUNT = 700
_MAX_DEGREE = 6
_MAX_SHAPE_TERMS = 1500


class CorrectionGrid:
    """Nodes over `region`, with the description's light map and the basis functions at each."""

    def __init__(self, plate: Plate, region: Polygon) -> None:
        self._low, self._size = get_bounds(plate.outline)[0], np.ptp(plate.outline, axis=0)
        self._nominal_map = light_map(plate)
        depth_mean = self._nominal_map.values.mean(axis=2, keepdims=True, dtype=np.float32)
        self._depth_mean_map = replace(
            self._nominal_map, values=np.maximum(depth_mean, 1e-4 * depth_mean.mean() + 1e-12)
        )

        spans = np.ptp(region, axis=0)
        counts = np.clip(np.round(spans / np.sqrt(compute_area(region) / _NODE_COUNT)), 2, _NODE_COUNT // 2)
        nodes = create_cell_centres(region, counts)
        self.step, self.nodes = spans / counts, nodes[is_inside(region, nodes)]
        self.log_map = self._compute_log_map(self.nodes)

        # A narrow plate gets few terms along its short axis. With many sensors, each sensor gets fewer terms.
        channel_count = len(plate.sensors)
        orders = np.indices((_MAX_DEGREE + 1,) * 2).reshape(2, -1).T[1:]
        frequencies = np.hypot(*(orders * self._size.max() / self._size).T)
        term_count = min(np.sum(frequencies <= _MAX_DEGREE), _MAX_SHAPE_TERMS // channel_count)
        selected = np.argsort(frequencies, kind="stable")[:term_count]
        self._orders, self._amplitudes = orders[selected], frequencies[selected] ** -1.5
        self._sensor_centres = get_sensor_centres(plate)
        self._mean_light = np.exp(self.log_map.mean(axis=0))
        terms = self._compute_terms(self.nodes)
        self._term_means = terms.mean(axis=0)
        # (nodes, channels, terms). Each has mean 0 over the nodes, so that a gain is a mean over the plate.
        self.shape_terms = terms - self._term_means
        self.flux_terms = self.shape_terms[:, 0, :-OPTICS_TERM_COUNT]
        self.block_sizes = {
            "gain": channel_count,
            "scatter": 3,
            "pedestal": channel_count,
            "shape": terms[0].size,
            "flux": term_count,
            "optics": OPTICS_TERM_COUNT,
        }

    def _compute_log_map(self, points: np.ndarray) -> np.ndarray:
        return np.log(self._depth_mean_map.at(add_z(points)))

    def _compute_terms(self, points: np.ndarray) -> np.ndarray:
        u, v = (legvander(axis, _MAX_DEGREE) for axis in (2 * (points - self._low) / self._size - 1).T)
        i, j = self._orders.T
        polynomials = u[:, i] * v[:, j] * np.sqrt((2 * i + 1) * (2 * j + 1)) * self._amplitudes
        log_map = self._compute_log_map(points)
        distance = 2 * np.linalg.norm(points[:, None] - self._sensor_centres, axis=2) / np.linalg.norm(self._size) - 1
        optics = np.dstack([distance, distance**2 / 2, log_map / 2, np.log1p(self._mean_light / np.exp(log_map))])
        return np.dstack([np.repeat(polynomials[:, None], len(self._sensor_centres), axis=1), optics])

    def compute_log_correction(self, blocks: Blocks, points: np.ndarray | None = None) -> np.ndarray:
        """The change in ln m (points, channels) from the shape and optics blocks. `points` defaults to the nodes."""
        coefficients = blocks["shape"].reshape(len(self._sensor_centres), -1).copy()
        coefficients[:, -OPTICS_TERM_COUNT:] += blocks["optics"]
        terms = self.shape_terms if points is None else self._compute_terms(points) - self._term_means
        return np.einsum("pkb,kb->pk", terms, coefficients)

    def compute_hit_density(self, blocks: Blocks) -> np.ndarray:
        """The probability of each node, from the flux block."""
        log_density = self.flux_terms @ blocks["flux"]
        density = np.exp(log_density - log_density.max())
        return density / density.sum()

    def correct_map(self, blocks: Blocks) -> LightMap:
        if not (blocks["shape"].any() or blocks["optics"].any()):
            return self._nominal_map
        low, step, values = self._nominal_map.low, self._nominal_map.step, self._nominal_map.values
        points = np.indices(values.shape[:2]).reshape(2, -1).T * step[:2] + low[:2]
        factors = np.exp(self.compute_log_correction(blocks, points).clip(-4, 4)).reshape(*values.shape[:2], 1, -1)
        return LightMap(low, step, (values * factors).astype(np.float32))

    def get_block_slices(self, names: Iterable[str]) -> dict[str, slice]:
        """Each block's slice of the vector that concatenates the blocks in `names`."""
        slices, start = {}, 0
        for name in names:
            slices[name] = slice(start, start := start + self.block_sizes[name])
        return slices
