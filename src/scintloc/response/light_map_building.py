"""Build a plate's light map by adjoint tracing from each sensor that is distinct under the plate's symmetries."""

import numpy as np

from scintloc.detector.outline import compute_area, intersect_polygons
from scintloc.detector.plate import LARGE_FACES, Plate
from scintloc.detector.solids import CONTACT_TOLERANCE, make_rectangle
from scintloc.response.local_fit import fit_corners
from scintloc.response.plate_symmetry import compute_patch_corners, find_symmetries
from scintloc.runtime.cache import Tables
from scintloc.runtime.threads import stream_ranges
from scintloc.transport.optical.adjoint import tally_adjoint_rays
from scintloc.transport.optical.tables import FOLD_COSINE, LOSS_HIGH, LOSS_LOW, Optics, build_optics

_TALLY_SAMPLES = 1e9  # a few seconds. Past four distinct sensors, it grows as the square root of their number
_CELLS = {2: 20_000, 3: 100_000}  # by the number of axes on which the map depends
_MAX_VALUES = 2_000_000
_MAX_CELLS = 300_000
_CELLS_PER_SENSOR = 4
_MIN_CELLS_PER_AXIS, _MAX_CELLS_PER_AXIS = (6, 6, 3), 400
_PILOT_RAYS = 2000
_BATCHES = 8  # per sensor: half of them for each of two independent estimates
_CRYSTAL = 0  # in Plate.geometry


def build_light_map(plate: Plate, effort: float = 1.0) -> Tables:
    """The fields of a `LightMap`. A lower `effort` is faster and less accurate."""
    low, high = np.reshape(plate.geometry.solids[_CRYSTAL].bounds, (2, 3))
    cells = _choose_cell_counts(plate, high - low, effort)
    step = (high - low) / cells
    group = find_symmetries(plate)
    distinct = sorted({min(symmetry.sensors[sensor] for symmetry in group) for sensor in range(len(plate.sensors))})

    volumes = np.repeat(_compute_cell_areas(plate, low, step, cells)[..., None] * step[2], cells[2], axis=2)
    halves = _tally_sensors(plate, distinct, np.array([low, step]), cells, effort)
    # A few sensors at a time, as the fit holds ten copies of each.
    fields = np.concatenate([fit_corners(halves[:, n : n + 16], volumes) for n in range(0, len(distinct), 16)])

    values, copies = np.zeros((*fields.shape[1:], len(plate.sensors))), np.zeros(len(plate.sensors))
    for sensor, field in zip(distinct, fields, strict=True):
        for symmetry in group:
            values[..., symmetry.sensors[sensor]] += symmetry.apply(field)
            copies[symmetry.sensors[sensor]] += 1
    return {"low": low, "step": step, "values": np.clip(values / copies, 0, 1).astype(np.float32)}


def _depends_on_depth(plate: Plate) -> bool:
    """False between two perfect mirrors, when every sensor is on a side and spans the thickness."""
    mirrors = all(f.kind == "mirror" and f.reflectivity == 1 for f in plate.face_finishes[: len(LARGE_FACES)])
    return not (
        mirrors
        and all(np.ptp(corners[:, 2]) > plate.thickness - CONTACT_TOLERANCE for corners in compute_patch_corners(plate))
    )


def _choose_cell_counts(plate: Plate, size: np.ndarray, effort: float) -> np.ndarray:
    """Near-cubic cells: the default number, or more where a sensor would be only a few cells wide."""
    axes = 3 if _depends_on_depth(plate) else 2
    narrowest = min(np.linalg.norm(np.ptp(corners[:, :2], axis=0)) for corners in compute_patch_corners(plate))
    default_cells, max_cells = (
        min(cells * effort**0.8, _MAX_VALUES / len(plate.sensors)) for cells in (_CELLS[axes], _MAX_CELLS)
    )
    for side in np.geomspace(size.max() / _MAX_CELLS_PER_AXIS, size.max(), 400):
        cells = np.clip(np.round(size.round(9) / side), _MIN_CELLS_PER_AXIS, _MAX_CELLS_PER_AXIS).astype(int)[:axes]
        if cells.prod() <= (max_cells if side * _CELLS_PER_SENSOR >= narrowest else default_cells):
            break
    return np.append(cells, [1] * (3 - axes)).astype(int)


def _compute_cell_areas(plate: Plate, low: np.ndarray, step: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The area of each cell within the outline."""
    xs, ys = (low[axis] + step[axis] * np.arange(cells[axis] + 1) for axis in range(2))
    sides = plate.geometry.solids[_CRYSTAL].planes[len(LARGE_FACES) :]
    signed_distances = xs[:, None, None] * sides[:, 0] + ys[:, None] * sides[:, 1] - sides[:, 3]
    corners = np.stack(
        [signed_distances[1:, 1:], signed_distances[1:, :-1], signed_distances[:-1, 1:], signed_distances[:-1, :-1]]
    )
    inside, outside = corners.max(axis=(0, 3)) < CONTACT_TOLERANCE, corners.min(axis=0).max(axis=2) > -CONTACT_TOLERANCE
    areas = inside * step[0] * step[1]
    for i, j in np.argwhere(~inside & ~outside):
        areas[i, j] = compute_area(
            intersect_polygons(make_rectangle(xs[i], xs[i + 1], ys[j], ys[j + 1]), plate.outline)
        )
    return areas


def _build_adjoint_optics(plate: Plate) -> Optics:
    """The plate's optics, with height folding only in regions whose large faces are lossless."""
    optics = build_optics(plate.geometry)
    regions = optics.regions.copy()
    regions[regions[:, LOSS_LOW] + regions[:, LOSS_HIGH] > 0, FOLD_COSINE] = 0.0
    return optics._replace(regions=regions)


def _tally_sensors(plate: Plate, sensors: list[int], grid: np.ndarray, cells: np.ndarray, effort: float) -> np.ndarray:
    """Two independent estimates (2, sensors, *cells) of each probability's integral over each cell."""
    optics, faces, corners = (
        _build_adjoint_optics(plate),
        [face for face, _ in plate.sensor_patches],
        compute_patch_corners(plate),
    )
    assert plate.scintillator.refractive_index and plate.sensor_window.refractive_index
    ratio = plate.scintillator.refractive_index / plate.sensor_window.refractive_index

    def trace_rays(sensor: int, first: int, stop: int) -> tuple[np.ndarray, int]:
        edges = corners[sensor] - corners[sensor][0]
        fan = np.cumsum([0, *np.linalg.norm(np.cross(edges[:-1], edges[1:]), axis=1)]) / 2
        patch, tally, stream = (
            np.column_stack([corners[sensor], fan / fan[-1]]),
            np.zeros(cells),
            np.zeros(1, np.uint64),
        )
        work = tally_adjoint_rays(optics, _CRYSTAL, faces[sensor], patch, ratio, grid, first, stop, tally, stream)
        return tally * fan[-1] / (4 * (stop - first)), work

    batch_work = effort * _TALLY_SAMPLES * np.sqrt(max(1, len(sensors) / 4)) / len(sensors) / _BATCHES
    pilot = max(200, int(_PILOT_RAYS * effort))
    rays = [int(batch_work * pilot / max(trace_rays(sensor, 0, pilot)[1], pilot)) + 1 for sensor in sensors]

    def trace_batch(job: int, _: int) -> np.ndarray:
        index, batch = divmod(job, _BATCHES)
        return trace_rays(sensors[index], batch * rays[index], (batch + 1) * rays[index])[0]

    label = "Building the light map" if effort >= 1 else ""
    halves = np.zeros((2, len(sensors), *cells))
    for job, tally in enumerate(stream_ranges(trace_batch, len(sensors) * _BATCHES, 1, label=label)):
        halves[job % _BATCHES * 2 // _BATCHES, job // _BATCHES] += tally * 2 / _BATCHES
    return halves
