"""Tables in general-purpose binary containers: Parquet, NPY, NPZ, HDF5 and ROOT."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scintloc.io.arrays import read_arrays
from scintloc.io.columns import compute_batch_size, format_names
from scintloc.io.input_file import InputFile
from scintloc.io.npz import open_npz
from scintloc.io.registry import register_format
from scintloc.runtime.errors import InputError, import_optional

MAX_NPZ_BYTES = 2**31  # uncompressed, since an NPZ cannot be read in batches


@register_format("Parquet", ".parquet")
def read_parquet(file: InputFile) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    with parquet.ParquetFile(file.path, buffer_size=1 << 14, pre_buffer=False) as reader:
        names = [name for name in reader.schema_arrow.names if not name.startswith("__index_level_")]
        for batch in reader.iter_batches(compute_batch_size(len(names)), columns=names, use_threads=False):
            yield batch.to_pandas(ignore_metadata=True, use_threads=False)


@register_format("NPY", ".npy")
def read_npy(file: InputFile) -> Iterator[pd.DataFrame]:
    return read_arrays({"": np.lib.format.open_memmap(file.path, mode="r")}, file.channels, str(file))


@register_format("NPZ", ".npz", has_members=True)
def read_npz(file: InputFile) -> Iterator[pd.DataFrame]:
    with open_npz(file.path, MAX_NPZ_BYTES) as archive:
        names = [_select_member(archive.files, file.member, file)] if file.member else archive.files
        return read_arrays({name: archive[name] for name in names}, file.channels, str(file))


@register_format("HDF5", ".h5", ".hdf5", ".hdf", has_members=True)
def read_hdf5(file: InputFile) -> Iterator[pd.DataFrame]:
    """The member is a dataset, or a group whose datasets are the columns."""
    h5py, member = import_optional("h5py", "files"), file.member
    with h5py.File(file.path, "r") as root:
        groups: dict[str, dict[str, Any]] = {}

        def add_dataset(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                group, _, column = name.rpartition("/")
                groups.setdefault(group or "/", {})[column] = item

        root.visititems(add_dataset)
        if member and isinstance(dataset := root.get(member), h5py.Dataset):
            arrays = {member.rpartition("/")[2]: dataset}
        else:
            group = _select_member(list(groups), member.strip("/") or member, file)
            if "pandas_type" in root[group].attrs:
                raise InputError(f"{file} is in pandas' own layout, which can hold pickles: save it with to_parquet")
            arrays = groups[group]
        yield from read_arrays(arrays, file.channels, str(file))


@register_format("ROOT", ".root", has_members=True)
def read_root(file: InputFile) -> Iterator[pd.DataFrame]:
    uproot = import_optional("uproot", "files")
    with file.path.open("rb") as stream, uproot.open(stream, array_cache=None) as root:
        members = root.keys(filter_classname=["TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"], cycle=False)
        tree = root[_select_member(sorted(set(members)), file.member, file)]
        start, step, names = 0, 1000, None
        while start < tree.num_entries:
            arrays = _read_branches(tree, names, start, start + step)
            names, start = list(arrays), start + step
            step = compute_batch_size(sum(math.prod(array.shape[1:]) for array in arrays.values()))
            yield from read_arrays(arrays, file.channels, str(file), has_row_axis=True)


def _read_branches(tree: Any, names: list[str] | None, start: int, stop: int) -> dict[str, np.ndarray]:
    """Read the branches `names`, or else all that hold numbers, text or fixed-length arrays, except waveforms."""
    arrays = {}
    for name in names or [name for name in tree.keys(recursive=False) if name.lower() != "samples"]:
        branch = tree[name].array(entry_start=start, entry_stop=stop)
        try:
            arrays[name] = np.asarray(branch.to_numpy())
        except ValueError:
            if names:
                raise InputError(f"the rows of the branch {name} differ in length") from None
    return arrays


def _select_member(members: list[str], member: str, file: InputFile) -> str:
    if member in members or (not member and len(members) == 1):
        return member or members[0]
    if not members:
        raise InputError(f"{file} holds no table")
    problem = f"has no {member}, but holds" if member else "holds"
    raise InputError(f"{file} {problem} {format_names(members)}: name one, like {file}:{members[0]}")
