import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scintloc import InputError, load_detector
from scintloc.io import columns as column_helpers
from scintloc.io.exposures import join_results, read_exposures, read_positions
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance, read_provenance
from scintloc.io.tables import estimate_row_count, read_batches, read_table, write_batches
from scintloc.io.text import delimited

ARRAY = load_detector({"base": "yso-array", "rows": 2, "columns": 3})
COUNTS = np.arange(24).reshape(4, 6) * 7 % 11 + 1
HITS = [f"hits_{pixel}" for pixel in range(6)]
REFERENCE = "r_mm,theta_deg,phi_deg,emitted\n100.5,10,-20,1234567\n250,0.25,30,2000\n"
POSITIONS = [[100.5, 10, -20, 1234567], [250, 0.25, 30, 2000]]


def read_counts(source, detector=ARRAY):
    return np.concatenate([batch.counts for batch in read_exposures(source, detector)])


def write_file(directory, content, name="table.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        REFERENCE,
        REFERENCE.rstrip(),
        f"```csv\n{REFERENCE}```\n",
        REFERENCE.replace("\n", "\n[mm],°,deg,photons\n", 1),
        REFERENCE.replace("\n", "\r\n").encode("utf-8-sig"),
        REFERENCE.replace("\n", "\r"),
        REFERENCE.replace(",", "\t").encode("utf-16"),
        REFERENCE.replace(",", ";").replace(".", ","),
        REFERENCE.replace(",", " , "),
        "# " + REFERENCE.replace(",", "   "),
        "sep=;\n" + REFERENCE.replace(",", ";"),
        ("Scan at 20 °C\nby bench 2,,,\n\n" + REFERENCE + ",,,\n\n").encode("cp1252"),
        REFERENCE.replace("\n250", "\n# moved\n\nr_mm,theta_deg,phi_deg,emitted\n250"),
        REFERENCE.replace("\n", ",\n"),
        REFERENCE.replace("1234567", '"1,234,567"').replace("-20", "−20").replace("2000", "2E+03"),
        REFERENCE.replace("r_mm,theta_deg", "R (mm),Theta [deg]"),
        pd.DataFrame(POSITIONS, columns=REFERENCE.split()[0].split(",")).to_csv(),
    ],
)
def test_text_variants_give_the_reference_result(tmp_path, content):
    assert read_positions(write_file(tmp_path, content)).to_numpy().tolist() == POSITIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (REFERENCE.replace("\n", "\ncm,deg,deg,\n", 1), "'cm' under r_mm"),
        ("r_mm;theta_deg;phi_deg;emitted\n100;0;0;5.000\n", "point in '5.000'"),
        (REFERENCE.split()[0], "has no rows"),
        (REFERENCE.replace("2000", "many"), "row 2, column emitted: 'many' is not a number"),
        (REFERENCE.replace("2000", ""), "row 2, column emitted: the value is missing"),
        (REFERENCE.replace("2000", "-1"), "is negative"),
        (REFERENCE.replace("2000", "inf"), "is not finite"),
        (REFERENCE.replace("2000", "2,000"), "row 2: there are 5 values for 4 columns"),
        (REFERENCE.replace("0.25", "200"), "row 2, column theta_deg"),
        (REFERENCE.replace("phi_deg", "R_mm"), "more than one column is called r_mm"),
        ("r_mm;theta_deg;phi_deg;emitted\n1,250;0;0;5\n", "could mark thousands or decimals"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_invalid_text_raises_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_positions(write_file(tmp_path, content))


def test_a_truncated_last_row_is_reported_and_the_rest_kept(tmp_path):
    with pytest.warns(UserWarning, match="ends part-way"):
        assert read_positions(write_file(tmp_path, REFERENCE + "300,1")).to_numpy().tolist() == POSITIONS


def test_total_row_is_skipped_unless_its_column_has_text_labels(tmp_path):
    with pytest.warns(UserWarning, match="row 3: the row of sums 'Total' was skipped"):
        table = read_table(write_file(tmp_path, "event,left\n1,20\n2,30\nTotal,50\n"))
    assert table.to_dict("list") == {"event": [1, 2], "left": [20, 30]}
    assert len(read_table(write_file(tmp_path, "run,hits_0\nfirst,20\nsecond,30\ntotal,50\n"))) == 3


def test_user_columns_pass_through_unchanged(tmp_path):
    table = read_table(
        write_file(tmp_path, 'Run ID,day,note,emitted\n007,2024-01-02,"a, ""b""\nc",1\n010,2024-01-03,x,2\n')
    )
    assert table.iloc[0].tolist() == ["007", "2024-01-02", 'a, "b"\nc', 1]
    assert table.columns[0] == "Run ID"


def test_rows_and_row_numbers_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    rows = "".join(f'{row + 1},0,0,5,"two\nlines"\n' for row in range(400))
    header = "r_mm,theta_deg,phi_deg,emitted,note\n"
    assert read_positions(write_file(tmp_path, header + rows))["r_mm"].tolist() == list(range(1, 401))
    with pytest.raises(InputError, match="row 401, column emitted"):
        read_positions(write_file(tmp_path, header + rows + "1,0,0,x,y\n"))


def test_a_growing_table_gives_each_row_once(tmp_path):
    path, chunks = (
        tmp_path / "table.csv",
        [REFERENCE[start : start + 9] for start in range(0, len(REFERENCE), 9)] + ["30"],
    )

    def append_chunk():
        with path.open("a") as file:
            file.write(chunks.pop(0))
        return bool(chunks)

    with pytest.warns(UserWarning, match="ends part-way"):
        assert pd.concat(read_batches(path, wait=append_chunk)).to_numpy().tolist() == POSITIONS


def write_npz(path, columns):
    np.savez(path, **columns)


def write_hdf5(path, columns):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.create_group("run").update(columns)


def write_tree(path, columns):
    with pytest.importorskip("uproot").recreate(path) as file:
        file.mktree("run", {name: np.dtype((a.dtype, a.shape[1:])) for name, a in columns.items()}).extend(columns)


def write_rntuple(path, columns):
    with pytest.importorskip("uproot").recreate(path) as file:
        file.mkrntuple("run", columns)


CONTAINERS = [("a.npz", write_npz), ("a.h5", write_hdf5), ("a.root", write_tree), ("b.root", write_rntuple)]


@pytest.mark.parametrize(("name", "write"), CONTAINERS)
@pytest.mark.parametrize("counts", [{"hits": COUNTS.reshape(4, 2, 3)}, dict(zip(HITS, COUNTS.T.copy(), strict=True))])
def test_containers_hold_a_matrix_or_columns(tmp_path, monkeypatch, name, write, counts):
    monkeypatch.setattr(column_helpers, "BATCH_CELLS", 24)
    write(tmp_path / name, {"emitted": np.arange(4.0), **counts})
    np.testing.assert_array_equal(read_counts(tmp_path / name), COUNTS)
    assert read_table(tmp_path / name, detector=ARRAY)["emitted"].tolist() == [0, 1, 2, 3]


def test_following_a_container_raises_without_waiting(tmp_path):
    path = tmp_path / "run.parquet"
    with pytest.raises(InputError, match="there is no file"):
        next(read_batches(path, wait=lambda: pytest.fail("wait was called")))
    path.touch()
    with pytest.raises(InputError, match="cannot be read while it grows"):
        next(read_batches(path, wait=lambda: pytest.fail("wait was called")))


@pytest.mark.parametrize("shape", [(4, 6), (4, 2, 3), (2, 3), (6,)])
def test_a_bare_array_is_one_exposure_or_several(tmp_path, shape):
    counts = COUNTS.ravel()[: np.prod(shape)]
    np.save(tmp_path / "a.npy", counts.reshape(shape).astype(">i4"))
    for source in (tmp_path / "a.npy", counts.reshape(shape)):
        np.testing.assert_array_equal(read_counts(source), counts.reshape(-1, 6))


def test_one_of_several_tables_is_named_after_a_colon(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["first/hits"], file["second/hits"] = COUNTS, 2 * COUNTS
    with pytest.raises(InputError, match="holds first, second: name one"):
        read_counts(tmp_path / "a.h5")
    for member in ("second", "/second/hits"):
        np.testing.assert_array_equal(read_counts(f"{tmp_path}/a.h5:{member}"), 2 * COUNTS)


def test_a_pickle_is_never_loaded_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", hits=np.array([{}]))
    monkeypatch.setitem(sys.modules, "uproot", None)
    for name, message in (("a.npy", "objects"), ("a.npz", "Object arrays"), ("a.root", r"\.\[files\]")):
        (tmp_path / name).touch()
        with pytest.raises(InputError, match=message):
            read_counts(tmp_path / name)


@pytest.fixture(scope="module")
def binary_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("binary")
    np.save(directory / "a.npy", COUNTS)
    write_npz(directory / "a.npz", {"hits": COUNTS})
    write_batches([pd.DataFrame(COUNTS, columns=HITS)], directory / "a.parquet", None)
    return sorted(directory.iterdir())


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=90)
@given(st.integers(0, 2), st.floats(0, 0.999), st.binary(min_size=1, max_size=3), st.booleans())
def test_a_damaged_container_gives_rows_or_a_message(binary_files, file_index, fraction, replacement, truncate):
    content = binary_files[file_index].read_bytes()
    offset = int(fraction * len(content))
    damaged = content[:offset] + (b"" if truncate else replacement + content[offset + len(replacement) :])
    try:
        assert (
            read_counts(write_file(binary_files[0].parent, damaged, "b" + binary_files[file_index].suffix)).shape[1]
            == 6
        )
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("content", "exposures"),
    [
        ("1,8,4\n11,7,3\n", 1),
        ("1;8;4;\n11;7;3;\n", 1),
        ("# counts\n1.0e+00 8.0e+00 4.0e+00\n1.1e+01 7.0e+00 3.0e+00\n", 1),
        (pd.DataFrame(COUNTS[0].reshape(2, 3)).to_csv(), 1),
        (pd.DataFrame(COUNTS[0].reshape(2, 3)).to_csv(index=False), 1),
        ("1\t8\t4\n11\t7\t3\n\n10\t6\t2\n9\t5\t1\n", 2),
        (pd.DataFrame(COUNTS).to_csv(index=False), 4),
        (pd.DataFrame(COUNTS).to_csv(index=False, header=False), 4),
    ],
)
def test_headerless_grid_starts_at_row_0(tmp_path, content, exposures):
    np.testing.assert_array_equal(read_counts(write_file(tmp_path, content)), COUNTS[:exposures])


@pytest.mark.parametrize("content", ["5,2\n3,4\n5,6\n", "5,2,3\n4,5,6\n7,8,9\n"])
def test_grid_of_another_shape_is_rejected(tmp_path, content):
    with pytest.raises(InputError, match="has 2 rows of 3 pixels"):
        read_counts(write_file(tmp_path, content))


def test_sensors_are_never_matched_by_column_order(tmp_path):
    with pytest.raises(InputError, match="no header"):
        read_table(write_file(tmp_path, "1,2,3,4\n5,6,7,8\n"), detector=load_detector("sspd"))


def test_pixels_are_matched_by_name_and_checked_against_the_detector():
    table = pd.DataFrame(COUNTS, columns=[f"Hits {pixel:02d}" for pixel in range(6)])
    np.testing.assert_array_equal(read_counts(table.iloc[:, ::-1]), COUNTS)
    with pytest.raises(InputError, match=r"Missing: hits_0\. Not in the detector: hits_6"):
        read_counts(pd.DataFrame(COUNTS, columns=[*HITS[1:], "hits_6"]))


def test_cartesian_positions_become_spherical():
    table = read_positions({"x_mm": [0.0], "y_mm": [30.0], "z_mm": [-40.0], "emitted": [5]})
    np.testing.assert_allclose(table.iloc[0], [50, np.degrees(np.arctan2(30, 40)), 90, 5])


def test_results_overwrite_no_column_of_the_input():
    joined = join_results(pd.DataFrame({"r_mm": [1], "input_r_mm": [2]}), pd.DataFrame({"r_mm": [3]}))
    assert joined.iloc[0].to_dict() == {"input_input_r_mm": 1, "input_r_mm": 2, "r_mm": 3}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=20))
def test_table_round_trips_exactly(tmp_path_factory, name, values):
    path = tmp_path_factory.getbasetemp() / name
    table = pd.DataFrame({"x_mm": values, "row": range(len(values)), "status": "ok"})
    write_batches([table[:1], table[1:]], path, build_provenance("test", ARRAY, seed=3))
    np.testing.assert_array_equal(read_table(path)["x_mm"].astype(float), values)
    assert (read_provenance(path)["seed"], estimate_row_count(path)) == (3, len(values))


def test_parquet_column_type_is_promoted_between_batches(tmp_path):
    write_batches([pd.DataFrame({"a": cells}) for cells in ([1], [2.5], ["x"])], tmp_path / "a.parquet", None)
    assert read_table(tmp_path / "a.parquet")["a"].tolist() == ["1", "2.5", "x"]


def test_spreadsheet_formulas_are_escaped(tmp_path):
    write_batches([pd.DataFrame({"=a": ["=1+1", "-3", "@x"]})], tmp_path / "a.csv", None)
    assert (tmp_path / "a.csv").read_text().split() == ["'=a", "'=1+1", "-3", "'@x"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_write_leaves_the_old_file(tmp_path, name):
    def generate_failing_batches():
        yield pd.DataFrame({"a": [1]})
        raise InputError("bad row")

    path = write_file(tmp_path, "old", name)
    with pytest.raises(InputError, match="bad row"):
        write_batches(generate_failing_batches(), path, {})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_output_never_replaces_an_input(tmp_path):
    path = write_file(tmp_path, REFERENCE)
    (tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(InputError, match="would overwrite"):
        check_outputs(None, path, table=tmp_path / "link.csv")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"table": "a.txt"}, r"must end in \.csv or \.parquet"),
        ({"report": "a.csv"}, r"must end in \.html"),
        ({"report": "a.html", "files": [None, "./a.html"]}, "would overwrite a.html"),
        ({"table": "input.csv"}, r"would overwrite input\.csv\.json"),
    ],
)
def test_invalid_outputs_are_rejected(outputs, message):
    with pytest.raises(InputError, match=message):
        check_outputs("input.csv.json", **outputs)


def test_newer_provenance_format_is_rejected(tmp_path):
    write_file(tmp_path, json.dumps({"format": 99}), "table.csv.json")
    with pytest.raises(InputError, match="later scintloc"):
        read_provenance(write_file(tmp_path, REFERENCE))
