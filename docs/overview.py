"""Draw docs/overview.png: the same simulated sources and muons, in the papers' detectors and in the designed ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Polygon

import scintloc
from scintloc.report.page import create_figure
from scintloc.report.sky import Projection, to_unit_vector
from scintloc.response.plate_symmetry import compute_patch_corners
from scintloc.studies.array_scan import count_primaries

DISTANCE = 400
SOURCES = pd.DataFrame(
    {"theta_deg": [35, 12, 55, 50, 60, 42, 58], "phi_deg": [30, 200, 95, 150, 215, 275, 335]}
).assign(r_mm=DISTANCE, emitted=count_primaries(DISTANCE))
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
ROWS = {"The papers' detectors": ("yso-array", "sspd"), "As scintloc designs them": ("yso-masked", "sspd-8")}
REGION = {"facecolor": "#2f7fc155", "edgecolor": "#1d5f96", "linewidth": 1.0}
TRUTH = {"marker": "+", "color": "#11181f", "linestyle": "", "markersize": 5, "markeredgewidth": 0.9}
SENSOR = "#e4572e"


def draw_array(counts: Axes, sky: Axes, name: str) -> None:
    exposures = scintloc.simulate(name, SOURCES, seed=1)
    results = scintloc.locate(name, exposures, ideal=True, distance="100mm:1m", max_polar="80deg")
    hits = exposures.filter(like="hits_").to_numpy()[0]
    counts.imshow(hits.reshape(12, 12), cmap="magma", origin="lower", vmin=0)
    counts.set_xlabel(f"{name}: {hits.sum():,} X-rays from {DISTANCE} mm")
    view, angles = Projection(np.array([0.0, 0.0, -1.0])), np.linspace(0, 2 * np.pi, 91)
    for row in results.itertuples():
        projection = Projection(to_unit_vector(row.theta_deg, row.phi_deg))
        rim = projection.to_sky(row.cone_deg * np.cos(angles), row.cone_deg * np.sin(angles))
        sky.add_patch(Polygon(view.to_map(rim.T).T, **REGION, zorder=3))
        sky.plot(*view.to_map(to_unit_vector(row.true_theta_deg, row.true_phi_deg)), **TRUTH)
    for theta in (30, 60, 90):
        sky.add_patch(Circle((0, 0), theta, fill=False, color="0.8", linewidth=0.7))
        sky.text(0, 1 - theta, f"{theta}°", color="0.5", fontsize=8, ha="center", va="bottom")
    spread = (results["r_high_mm"] - results["r_low_mm"]).mean() / 2
    sky.set(xlim=(-92, 92), ylim=(-92, 92), aspect="equal")
    sky.set_xlabel(f"{len(results)} exposures: within {results['cone_deg'].mean():.2g}° and {spread:.2g} mm")


def draw_plate(axes: Axes, name: str) -> None:
    plate = scintloc.load_detector(name)
    hits = scintloc.reconstruct(name, scintloc.simulate(name, **MUONS, events=16, seed=3), **MUONS)
    outline = axes.add_patch(Polygon(plate.outline, facecolor="#f1f6fa", edgecolor="0.3"))
    for hit in hits.itertuples():
        axes.add_patch(Circle((hit.x_mm, hit.y_mm), hit.radius_mm, **REGION)).set_clip_path(outline)
    axes.plot(hits["true_x_mm"], hits["true_y_mm"], **TRUTH)
    for corners in compute_patch_corners(plate):
        axes.add_patch(Polygon(corners[:, :2], fill=False, edgecolor=SENSOR, linewidth=5, joinstyle="round"))
    axes.set(xlim=(-37, 37), ylim=(-37, 37), aspect="equal")
    axes.set_xlabel(f"{name}: within {hits['radius_mm'].mean():.2g} mm")


figure = create_figure(10.5, 7.2)
grid = figure.subplots(2, 3)
for (counts, sky, face), (label, (array, plate)) in zip(grid, ROWS.items(), strict=True):
    draw_array(counts, sky, array)
    draw_plate(face, plate)
    counts.set_ylabel(label, fontsize=13, fontweight="bold", labelpad=10)
for axes, title in zip(
    grid[0], ("From an array's counts…", "…to where the source is", "Where muons cross a plate"), strict=True
):
    axes.set_title(title, fontsize=13, pad=8)
for axes in grid.ravel():
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.xaxis.label.set_fontsize(11)
handles = [
    Line2D([], [], **TRUTH, label="truth (simulated)"),
    Patch(**REGION, label="scintloc's 90% region"),
    Patch(color=SENSOR, label="light sensor"),
]
figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=11)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130, metadata={"Software": None})
