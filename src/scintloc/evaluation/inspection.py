"""One pass over a data set's file, which checks its rows and collects the hashes for the checks between files."""

from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.io.columns import DEFAULT_ORIGIN, format_names, read_numeric_columns, read_optional_column
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import CARTESIAN_COLUMNS, SPHERICAL_COLUMNS, group_pixel_columns
from scintloc.io.provenance import read_provenance
from scintloc.io.tables import TableLike, read_batches
from scintloc.runtime.errors import InputError
from scintloc.simulation.manifest import Checksum, read_manifest

CHECKSUMS, COUNTS, COORDINATES, CHANNELS = "checksums", "event counts", "coordinates", "channel indices"

_TRACK_COLUMNS = ("x_mm", "y_mm", "theta_deg", "phi_deg")
_DEPOSIT_COLUMNS = ("deposit_mev", "path_mm")
_RANGES = {"true_r_mm": (1e-9, np.inf), "true_theta_deg": (0, 180), "true_phi_deg": (-360, 360)}
_DECIMALS = 3  # positions that agree to 1 µm are equal
_POSITION_TOLERANCE = 0.01  # mm
_MIN_SIGNAL_CHANNELS = 30  # two independent rows with this many nonzero channels are never equal
_FALSE_ALARM_PROBABILITY = 1e-6


class Inspection:
    """The results for one file. `failures` has the first failure of each check that applied, or None if it passed."""

    def __init__(self, name: str, source: TableLike, detector: Description | None) -> None:
        self.name, self.row_count = name, 0
        self.record = read_provenance(source) or {}
        manifest = read_manifest(self.record, name)
        self.shards = manifest.shards if manifest else []
        self._checksum_columns = manifest.columns if manifest else []
        fields = self.record.get("detector")
        self.detector = detector = detector or (load_detector(fields) if isinstance(fields, dict) else None)
        self.failures: dict[str, str | None] = {}
        self.position_hashes: dict[str, list[np.ndarray]] = defaultdict(list)  # by the value in the `split` column
        self.row_hashes: list[np.ndarray] = []  # of the rows that independent simulation cannot repeat
        self._emitted = 0.0
        self._moments = np.zeros((5, 5))
        self._checksums = {shard.rows: Checksum(self._checksum_columns) for shard in self.shards}
        self._pending_ranges = deque(self._checksums)
        self._sensor_names = list(detector.channel_names) if detector and detector.records_events else []

        # With a detector the reader would group a hit list, but the checksums are those of the original rows.
        for batch in read_batches(source, detector=None if manifest else detector, channels=self._sensor_names):
            if not self.row_count:
                self._signal_columns = self._check_channels(batch)
            steps = {CHECKSUMS: self._add_checksums, COORDINATES: self._check_coordinates, COUNTS: self._check_counts}
            for check, step in steps.items():
                try:
                    step(batch)
                except InputError as error:
                    self._record_result(check, str(error).removeprefix(DEFAULT_ORIGIN).lstrip(", "))
            self.row_count += len(batch)
        self._check_orientation()
        if manifest:
            self._check_manifest()

    def _record_result(self, check: str, failure: str | None = None) -> None:
        self.failures[check] = self.failures.get(check) or failure

    def _check_rows(self, check: str, is_invalid: ArrayLike, failure: str) -> None:
        row = self.row_count + np.argmax(is_invalid) + 1
        self._record_result(check, f"row {row}: {failure}" if np.any(is_invalid) else None)

    def _check_channels(self, batch: pd.DataFrame) -> dict[str, list[str]]:
        """Return the columns of each quantity, in channel order. The result is empty if the check fails."""
        actual = group_pixel_columns(batch.columns)
        actual.pop("", None)
        if self._sensor_names:
            settings = self.record.get("settings")
            if isinstance(settings, dict) and settings.get("light") == "off":
                return {}
            expected = {"readings": self._sensor_names}
        elif self.detector and not actual and "pixel" in batch.columns:
            return {}
        else:
            count = self.detector.channel_count if self.detector else max(map(len, actual.values()), default=0)
            expected = {name: [f"{name}_{pixel}" for pixel in range(count)] for name in actual or ["hits"][:count]}
        expected_names = dict.fromkeys(name for names in expected.values() for name in names)
        missing = [name for name in expected_names if name not in batch.columns]
        extra = [name for names in actual.values() for name in names if name not in expected_names]
        failures = [f"{verb} {format_names(names)}" for verb, names in (("lacks", missing), ("has", extra)) if names]
        if expected:
            self._record_result(CHANNELS, " and ".join(failures) or None)
        return {} if failures else expected

    def _add_checksums(self, batch: pd.DataFrame) -> None:
        columns, offset = self._checksum_columns, self.row_count
        values = pd.DataFrame(
            read_numeric_columns(batch, columns, allow_empty=True, allow_negative=True), columns=columns
        )
        while self._pending_ranges:
            start, stop = self._pending_ranges[0]
            self._checksums[start, stop].add(values.iloc[max(start - offset, 0) : max(stop - offset, 0)])
            if stop > offset + len(batch):
                break
            self._pending_ranges.popleft()

    def _check_coordinates(self, batch: pd.DataFrame) -> None:
        spherical, positions = _read_truth(batch, SPHERICAL_COLUMNS), _read_truth(batch, CARTESIAN_COLUMNS)
        for name, (low, high) in _RANGES.items():
            if name in batch.columns:
                values = read_optional_column(batch, name, allow_negative=True)
                self._check_rows(COORDINATES, (values < low) | (values > high), f"{name} is out of range")
        if spherical is not None:
            cartesian = positions
            positions = np.column_stack(to_cartesian(spherical[:, 0], *np.radians(spherical[:, 1:].T)))
            if cartesian is not None:
                differs = np.linalg.norm(positions - cartesian, axis=1) > _POSITION_TOLERANCE + 1e-4 * spherical[:, 0]
                self._check_rows(COORDINATES, differs, "true_x_mm, true_y_mm and true_z_mm are not at R, θ and φ")
        # A horizontal track never crosses z = 0, so its position is empty.
        if positions is None and (positions := _read_truth(batch, _TRACK_COLUMNS, allow_empty=True)) is None:
            return
        self._record_result(COORDINATES)
        hashes = _hash_rows(positions.round(_DECIMALS) + 0.0)
        splits = batch["split"].astype(str).to_numpy(str) if "split" in batch.columns else np.full(len(batch), "")
        for split in np.unique(splits):
            self.position_hashes[str(split)].append(np.unique(hashes[splits == split]))
        if "detector_x_mm" not in batch.columns:  # a survey's truth is in the world frame
            self._add_moments(batch, positions[:, :2] / (1 if spherical is None else spherical[:, :1].clip(1e-9)))

    def _add_moments(self, batch: pd.DataFrame, truth: np.ndarray) -> None:
        """Accumulate the moments of the true x and y and the signal's centroid. A mask would decorrelate them."""
        solids = self.detector.geometry.solids if self.detector and self._signal_columns else ()
        if not solids or any(solid.role == "absorber" for solid in solids):
            return
        boxes = np.array(sorted((solid.channel, *solid.bounds) for solid in solids if solid.role == "sensor"))[:, 1:]
        centres = (boxes[:, :2] + boxes[:, 3:5]) / 2
        signal = _coerce_numbers(batch[next(iter(self._signal_columns.values()))])
        with np.errstate(divide="ignore", invalid="ignore"):
            rows = np.column_stack([np.ones(len(truth)), truth, signal @ centres / signal.sum(axis=1)[:, None]])
        rows = rows[np.isfinite(rows).all(axis=1)]
        self._moments += rows.T @ rows

    def _check_orientation(self) -> None:
        if (count := self._moments[0, 0]) < 5:
            return
        means = self._moments[0, 1:] / count
        covariance = self._moments[1:, 1:] / count - np.outer(means, means)
        sigmas = np.sqrt(np.diag(covariance).clip(0))
        sigmas[sigmas < 1e-5] = np.inf
        # Rows are the true x and y, and columns are the centroid's.
        correlation = (covariance / np.outer(sigmas, sigmas))[:2, 2:]
        t = stats.t.isf(_FALSE_ALARM_PROBABILITY, count - 2)
        threshold = t / np.sqrt(count - 2 + t**2)
        if min(abs(correlation[0, 1]), abs(correlation[1, 0])) > max(threshold, 2 * np.abs(np.diag(correlation)).max()):
            self._record_result(
                COORDINATES, "the signal follows y along x, and x along y: the channels look transposed"
            )
        for axis in np.flatnonzero(np.diag(correlation) < -threshold):
            self._record_result(
                COORDINATES, f"the signal moves against the true {'xy'[axis]}: the channels look mirrored"
            )

    def _check_counts(self, batch: pd.DataFrame) -> None:
        signals = {
            name: read_numeric_columns(
                batch, columns, allow_empty=name == "readings", allow_negative=name in ("adc", "readings")
            )
            for name, columns in self._signal_columns.items()
        }
        if signals:
            self._record_result(COUNTS)
            signal = next(iter(signals.values()))
            self.row_hashes.append(_hash_rows(signal[np.count_nonzero(signal, axis=1) >= _MIN_SIGNAL_CHANNELS]))
        columns = [f"true_{name}" for name in _TRACK_COLUMNS + _DEPOSIT_COLUMNS]
        if set(columns) <= set(batch.columns):
            # Particles that stop all deposit the same energy, and those that cross may all have the same path length.
            deposits = read_numeric_columns(batch, columns[-2:], allow_empty=True)[:, 0]
            self.row_hashes.append(_hash_rows(_coerce_numbers(batch[columns])[deposits > 0]))
        if "hits" in signals:
            self._check_rows(COUNTS, (signals["hits"] % 1).any(axis=1), "a count of hits is not an integer")
        if {"hits", "light"} <= signals.keys():
            is_unmatched = ((signals["hits"] > 0) != (signals["light"] > 0)).any(axis=1)
            self._check_rows(COUNTS, is_unmatched, "a pixel has hits and no light, or light and no hits")
        emitted = read_optional_column(batch, "emitted")
        self._emitted += np.nansum(emitted)
        if "hits" in signals:
            self._check_rows(COUNTS, signals["hits"].max(axis=1) > emitted, "more hits than photons were emitted")
        if "pixel" in batch.columns and self.detector and not self.detector.records_events:
            is_valid = pd.to_numeric(batch["pixel"], errors="coerce").isin(range(self.detector.channel_count))
            self._check_rows(CHANNELS, ~is_valid, "there is no such pixel")

    def _check_manifest(self) -> None:
        listed = {shard.rows: shard.checksum for shard in self.shards}
        modified = [f"{rows[0] + 1:,} to {rows[1]:,}" for rows in listed if listed[rows] != str(self._checksums[rows])]
        self._record_result(
            CHECKSUMS, f"rows {format_names(modified)} are not as they were written" if modified else None
        )
        listed_rows, primaries = max(stop for _, stop in listed), sum(shard.primaries for shard in self.shards)
        is_complete = self.row_count == listed_rows
        self._record_result(COUNTS, None if is_complete else f"{self.row_count:,} rows, of {listed_rows:,} listed")
        actual = self._emitted if "emitted" in self._checksum_columns else self.row_count
        if "event" not in self._checksum_columns and abs(actual - primaries) > 1e-12 * primaries:
            self._record_result(COUNTS, f"{actual:,.0f} primaries, of {primaries:,} listed")


def _read_truth(batch: pd.DataFrame, names: Sequence[str], allow_empty: bool = False) -> np.ndarray | None:
    columns = [f"true_{name}" for name in names]
    is_present = set(columns) <= set(batch.columns)
    return read_numeric_columns(batch, columns, allow_empty=allow_empty, allow_negative=True) if is_present else None


def _coerce_numbers(frame: pd.DataFrame) -> np.ndarray:
    return frame.apply(pd.to_numeric, errors="coerce").to_numpy(float)


def _hash_rows(rows: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(rows), index=False).to_numpy()
