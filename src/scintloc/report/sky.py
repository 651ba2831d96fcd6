"""Draw a posterior over directions, on a map that zooms to fit it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator
from scipy.spatial.transform import Rotation

from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.io.coordinates import to_cartesian, to_spherical
from scintloc.report.figures import ESTIMATE_STYLE, compute_density, draw_estimate, draw_truth

_AXIS = np.array([0.0, 0.0, -1.0])
_MAX_ZOOMED_HALF_WIDTH = 40.0  # degrees


class Projection:
    """Azimuthal equidistant, in degrees about a centre. The map's axes follow the detector's x and y."""

    def __init__(self, centre: np.ndarray) -> None:
        # The smallest rotation from the axis to `centre` gives the map's x, y and line of sight.
        self.frame = Rotation.align_vectors(centre, _AXIS)[0].apply(np.diag([1.0, 1.0, -1.0]))

    def to_map(self, points: np.ndarray) -> np.ndarray:
        u, v, w = self.frame @ np.transpose(points)
        angle, bearing = np.degrees(np.arctan2(np.hypot(u, v), w)), np.arctan2(v, u)
        return np.array([angle * np.cos(bearing), angle * np.sin(bearing)])

    def to_sky(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Unit vectors, with x, y and z along the first axis."""
        u, v, w = to_cartesian(1.0, np.radians(np.hypot(x, y)), np.arctan2(y, x))
        return np.tensordot(self.frame.T, np.array([u, v, -w]), axes=1)


def to_unit_vector(theta_deg: float, phi_deg: float) -> np.ndarray | None:
    """The unit vector for these angles, or None if one is NaN."""
    vector = np.array(to_cartesian(1.0, np.radians(theta_deg), np.radians(phi_deg)))
    return vector if np.isfinite(vector).all() else None


def draw_sky(
    axes: Axes,
    samples: np.ndarray,
    weights: np.ndarray,
    estimate: np.ndarray | None,
    cone_deg: float,
    truth: np.ndarray | None,
) -> None:
    """`samples` are weighted points. The estimate and the truth are unit vectors."""
    markers = [marker for marker in (estimate, truth) if marker is not None]

    def compute_extent(projection: Projection, probability: float) -> float:
        radius = compute_weighted_quantiles(np.hypot(*projection.to_map(samples)), weights, probability)
        return max([float(radius), *(np.hypot(*projection.to_map(marker)) for marker in markers)])

    projection = Projection(_AXIS if estimate is None else estimate)
    half_width = 1.15 * np.nanmax([compute_extent(projection, 0.95), 1.3 * cone_deg, 1e-3])
    zoomed = half_width < _MAX_ZOOMED_HALF_WIDTH and estimate is not None
    if not zoomed:
        projection = Projection(_AXIS)
        half_width = 95.0 if compute_extent(projection, 0.999) < 95 else 185.0
    limits = (-half_width, half_width)
    density = compute_density(projection.to_map(samples).T, weights, [limits, limits], 2.5)
    axes.imshow(density, "Blues", origin="lower", extent=(*limits, *limits), vmin=0)
    _draw_grid(axes, projection, half_width, zoomed)
    if estimate is not None:
        draw_estimate(axes, projection.to_map(estimate))
        angles = np.linspace(0, 2 * np.pi, 181)
        boundary = Projection(estimate).to_sky(cone_deg * np.cos(angles), cone_deg * np.sin(angles))
        axes.plot(*projection.to_map(boundary.T), linewidth=1.3, label="90% region", **ESTIMATE_STYLE)
    if truth is not None:
        draw_truth(axes, projection.to_map(truth))
    axes.set(xlim=limits, ylim=limits, xlabel="degrees towards +x", ylabel="degrees towards +y")
    axes.set_title("Direction, about the estimate" if zoomed else "Direction, about the axis")


def _draw_grid(axes: Axes, projection: Projection, half_width: float, zoomed: bool) -> None:
    """Draw lines of constant θ and φ."""
    style: dict[str, Any] = {"colors": "0.55", "linewidths": 0.5, "linestyles": "solid"}
    if not zoomed:
        for ring in range(30, int(half_width), 30):
            axes.add_patch(Circle((0, 0), ring, fill=False, color="0.55", linewidth=0.5))
            axes.text(0, -ring, f"θ {ring}°", fontsize=7, color="0.4", ha="center", va="bottom")
        return
    nodes = np.linspace(-half_width, half_width, 41)
    _, theta, phi = to_spherical(*projection.to_sky(*np.meshgrid(nodes, nodes)))
    centre_phi = phi[len(nodes) // 2, len(nodes) // 2]
    phi = (phi - centre_phi + np.pi) % (2 * np.pi) - np.pi + centre_phi
    # Lines of φ would converge if the map contains the axis.
    for name, angle in [("θ", theta), ("φ", phi)][: 2 if np.ptp(phi) < np.pi else 1]:
        degrees = np.degrees(angle)
        lines = axes.contour(nodes, nodes, degrees, MaxNLocator(4).tick_values(degrees.min(), degrees.max()), **style)
        axes.clabel(lines, fmt=lambda value, name=name: f"{name} {value % 360:g}°", fontsize=7, colors="0.4")
