"""The checks of a data set: those within each file, from its `Inspection`, and those between files."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from scintloc.evaluation.inspection import CHANNELS, CHECKSUMS, COORDINATES, COUNTS, Inspection
from scintloc.io.columns import format_names
from scintloc.runtime.errors import InputError
from scintloc.simulation.engine import SAMPLE_SETTINGS

type Outcome = tuple[str, str]  # pass, fail or not checked, and the detail

_SKIP_REASONS = {
    CHECKSUMS: "there is no manifest",
    COUNTS: "there are no channels to read",
    COORDINATES: "there is no true position",
    CHANNELS: "there are no channels to read: give --detector",
}


def run_checks(files: list[Inspection]) -> pd.DataFrame:
    """Return the table of `scintloc.audit`."""
    outcomes = {check: _combine_file_results(files, check) for check in _SKIP_REASONS}
    outcomes["repeated seeds"] = _check_seeds(files)
    outcomes["shared positions"] = _check_splits(files)
    outcomes["mixed configurations"] = _check_configurations(files)
    results = {result for result, _ in outcomes.values()}
    if results == {"not checked"}:
        raise InputError(f"{files[0].name} has no manifest, channels or truth: there is nothing to audit")
    rows = [(check, *outcome) for check, outcome in outcomes.items()]
    table = pd.DataFrame(rows, columns=["check", "result", "detail"])
    verdict = "fail" if "fail" in results else "pass"
    table.attrs = {"verdict": verdict, "files": len(files), "rows": sum(file.row_count for file in files)}
    return table


def _combine_file_results(files: list[Inspection], check: str) -> Outcome:
    if failures := [f"{file.name}: {failure}" for file in files if (failure := file.failures.get(check))]:
        return "fail", failures[0] + (f" (and failures in {len(failures) - 1} more files)" if failures[1:] else "")
    skipped = [file.name for file in files if check not in file.failures]
    if len(skipped) == len(files):
        return "not checked", _SKIP_REASONS[check]
    return "pass", f"but in {format_names(skipped)}, {_SKIP_REASONS[check]}" if skipped else ""


def _check_seeds(files: list[Inspection]) -> Outcome:
    """An item's random stream depends on its shard's seed and its index. Identical rows also imply a repeated seed."""
    item_ranges = defaultdict(list)
    for file in files:
        for shard in file.shards:
            item_ranges[shard.seed, shard.part].append((*shard.items, file.name))
    for (seed, _), ranges in item_ranges.items():
        for (_, stop, first_name), (start, _, second_name) in pairwise(sorted(ranges)):
            if start < stop:
                return "fail", f"seed {seed} made the same items in {first_name} and in {second_name}"
    hashes = np.concatenate([np.zeros(0, np.uint64), *(batch for file in files for batch in file.row_hashes)])
    if duplicate_count := len(hashes) - len(np.unique(hashes)):
        return "fail", f"{duplicate_count:,} rows are copies of others"
    if item_ranges:
        return "pass", f"{sum(len(file.shards) for file in files):,} shards"
    return ("pass", "no seed is recorded, but no two rows are equal") if len(hashes) else ("not checked", "no manifest")


def _check_splits(files: list[Inspection]) -> Outcome:
    splits: dict[tuple[int | None, str], list[np.ndarray]] = defaultdict(list)
    for index, file in enumerate(files):
        for label, hashes in file.position_hashes.items():
            splits[(None, label) if label else (index, file.name)] += hashes
    if len(splits) < 2:
        return "not checked", "there are no two splits: give several files, or a split column"
    positions = {key: np.unique(np.concatenate(hashes)) for key, hashes in splits.items()}
    values, counts = np.unique(np.concatenate(list(positions.values())), return_counts=True)
    if not len(duplicates := values[counts > 1]):
        return "pass", f"{len(splits)} splits"
    names = [name for (_, name), hashes in positions.items() if np.isin(hashes, duplicates).any()]
    return "fail", f"{len(duplicates):,} positions are in more than one of {', '.join(names[:6])}"


def _check_configurations(files: list[Inspection]) -> Outcome:
    first_files: dict[str, Inspection] = {}  # by configuration
    for file in files:
        if file.shards and file.detector and file.record.get("fingerprint") != file.detector.fingerprint:
            return "fail", f"{file.name} was not made with this description of {file.detector.name}"
        for shard in file.shards:
            first_files.setdefault(shard.configuration, file)
    if not first_files:
        return "not checked", "there is no manifest"
    if len(first_files) == 1:
        return "pass", f"all are {next(iter(first_files))}"
    first, second, *_ = first_files.values()
    if first is second:
        return "fail", f"the shards of {first.name} have different configurations"
    left, right = _get_configuration(first), _get_configuration(second)
    differences = ", ".join(name for name in left | right if left.get(name) != right.get(name))
    return "fail", f"{first.name} and {second.name} differ in {differences or 'their configuration'}"


def _get_configuration(file: Inspection) -> dict[str, object]:
    configuration = {"detector": file.record.get("fingerprint"), "engine": file.record.get("engine")}
    for group in ("settings", "versions"):
        if isinstance(values := file.record.get(group), dict):
            configuration |= {name: value for name, value in values.items() if name not in SAMPLE_SETTINGS}
    return configuration
