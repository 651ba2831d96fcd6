"""The array paper's layout for exposures: a directory with one NPZ file per source position."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scintloc.io.columns import compute_batch_size, format_names, normalise_name
from scintloc.io.coordinates import degrees_to_cartesian, to_spherical
from scintloc.io.input_file import InputFile
from scintloc.io.npz import NPZ_ERRORS, open_npz
from scintloc.io.registry import register_format
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically

MAX_FILE_BYTES = 2**24  # uncompressed
_EMITTED_KEY = "simulated_particles"
_QUANTITIES_BY_KEY = {"photon_counts": "light", "hit_counts": "hits"}
_TRUTH_COLUMNS = ("true_r_mm", "true_theta_deg", "true_phi_deg")
# The paper names only the keys of the counts and the particles, so the position is matched by pattern.
_VECTOR_KEY = r"(source_)?(position|pos|xyz|coordinates|coords)(_mm)?|source(_mm)?"
_CARTESIAN_KEYS = ("x(_mm)?", "y(_mm)?", "z(_mm)?")
_SPHERICAL_KEYS = ("(r|distance)(_mm)?", "theta_deg", "phi_deg")


def _is_position_source(file: InputFile) -> bool:
    try:
        with zipfile.ZipFile(file.path) as archive:
            return not file.member and any(f"{key}.npy" in archive.namelist() for key in _QUANTITIES_BY_KEY)
    except NPZ_ERRORS:
        return file.path.is_dir()


@register_format("position files", "/", ".npz", recognise=_is_position_source)
def read_position_files(file: InputFile) -> Iterator[pd.DataFrame]:
    """Yield a row per file, in the order of their names, from one file or from a directory and its subdirectories."""
    paths = [file.path]
    if file.path.is_dir():
        paths = sorted(path for path in file.path.rglob("*.npz", case_sensitive=False) if path.name[0] != ".")
    if not paths:
        raise InputError(f"{file} is a directory with no NPZ files in it: give a table")
    rows: list[dict[str, Any]] = []
    columns = None
    for path in paths:
        rows.append(_read_row(path))
        columns = columns or rows[0].keys()
        if difference := rows[-1].keys() ^ columns:
            raise InputError(f"{path} and {paths[0]} do not hold the same columns: {format_names(sorted(difference))}")
        if len(rows) >= compute_batch_size(8 * len(columns)) or path is paths[-1]:
            yield pd.DataFrame(rows)
            rows = []


def _read_row(path: Path) -> dict[str, Any]:
    try:
        with open_npz(path, MAX_FILE_BYTES) as archive:
            arrays = {normalise_name(key): archive[key] for key in archive}
        if arrays.keys().isdisjoint(_QUANTITIES_BY_KEY):
            raise ValueError("it has no photon_counts")
        row: dict[str, Any] = {"file": path.name, **_find_truth(arrays)}
        if _EMITTED_KEY in arrays:
            row["emitted"] = arrays[_EMITTED_KEY].item()
        if "split" in arrays:
            row["split"] = arrays["split"].astype(str).item()
        for key, quantity in _QUANTITIES_BY_KEY.items():
            if key in arrays:
                row |= {f"{quantity}_{pixel}": count for pixel, count in enumerate(arrays[key].ravel().tolist())}
    except NPZ_ERRORS as error:
        raise InputError(f"{path} is damaged, or is not one position's NPZ file ({error})") from None
    return row


def _find_truth(arrays: dict[str, np.ndarray]) -> dict[str, float]:
    """Angles are used only if their keys end in _deg."""

    def find_values(*patterns: str, prefix: str = "(source_|true_)?") -> list[float]:
        keys = [next((key for key in arrays if re.fullmatch(prefix + pattern, key)), "") for pattern in patterns]
        return [float(value) for key in keys for value in arrays[key].ravel()] if all(keys) else []

    if len(spherical := find_values(*_SPHERICAL_KEYS)) != 3:
        if len(cartesian := find_values(_VECTOR_KEY, prefix="") or find_values(*_CARTESIAN_KEYS)) != 3:
            return {}
        r, *angles = to_spherical(*cartesian)
        spherical = [float(r), *np.degrees(angles).tolist()]
    return dict(zip(_TRUTH_COLUMNS, spherical, strict=True))


def write_position_files(batches: Iterable[pd.DataFrame], directory: str | Path, grid: tuple[int, int]) -> int:
    """Write a file per exposure, with matrices of the shape `grid`, and return the file count."""
    directory, file_count = Path(directory), 0
    if directory.is_file() or any(directory.rglob("*.npz")):
        raise InputError(f"{directory} is a file, or already holds NPZ files: choose a new directory")
    names = {key: [f"{name}_{pixel}" for pixel in range(grid[0] * grid[1])] for key, name in _QUANTITIES_BY_KEY.items()}
    for batch in batches:
        arrays = {key: batch[names[key]].to_numpy().reshape(-1, *grid) for key in names if {*names[key]} <= {*batch}}
        if not arrays or not {*_TRUTH_COLUMNS, "emitted"} <= {*batch}:
            raise InputError(
                f"position files need hits or light for each pixel, emitted, and {format_names(_TRUTH_COLUMNS)}"
            )
        r, theta, phi = batch[list(_TRUTH_COLUMNS)].to_numpy(float).T
        positions = degrees_to_cartesian(r, theta, phi)
        arrays |= {"source_position_mm": positions, "r_mm": r, "theta_deg": theta, "phi_deg": phi}
        arrays[_EMITTED_KEY] = pd.to_numeric(batch["emitted"]).to_numpy()
        if "split" in batch.columns:
            arrays["split"] = np.array(batch["split"].tolist(), str)
        for row in range(len(batch)):
            with write_atomically(directory / f"position_{file_count:06d}.npz") as temporary_path:
                np.savez(temporary_path, allow_pickle=False, **{key: values[row] for key, values in arrays.items()})
            file_count += 1
    return file_count
