import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc import InputError
from scintloc.studies.array_scan import MULTI_DISTANCE_SCAN, build_scan_positions, count_primaries
from scintloc.studies.comparison import compare_with_paper, format_comparison
from scintloc.studies.study import Study


def create_study(directory, seed=0):
    study = Study("array", directory, scintloc.load_detector("yso-array"), True, True, "fast", 2, seed)
    study.prepare_directory()
    return study


def test_scan_matches_the_paper():
    scan = build_scan_positions()
    assert scan["split"].value_counts().to_dict() == {"train": 272, "validation": 96, "test": 72, "diagnostic": 18}
    assert scan.loc[scan["scan"] == MULTI_DISTANCE_SCAN, "emitted"].agg(["size", "sum"]).tolist() == [224, 810_800_000]
    assert [count_primaries(r) for r in (100, 300, 925)] == [200_000, 1_000_000, 9_600_000]
    assert not scan.duplicated(["r_mm", "theta_deg", "phi_deg"]).any()


def test_completed_step_is_reused_and_damaged_step_is_recomputed(tmp_path):
    def run_step(value):
        return create_study(tmp_path).run_step("one", lambda: pd.DataFrame({"value": [value]})).at[0, "value"]

    assert (run_step(1), run_step(2)) == (1, 1)
    (tmp_path / "steps" / "one.parquet").write_bytes(b"cut short")
    assert run_step(3) == 3


def test_directory_with_other_contents_is_rejected(tmp_path):
    create_study(tmp_path / "study")
    with pytest.raises(InputError, match="a study with seed 0"):
        create_study(tmp_path / "study", seed=1)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"already holds report\.html"):
        create_study(tmp_path)


def test_false_positive_rate_is_5_percent():
    generator, value_count = np.random.default_rng(0), 4000
    keys = pd.MultiIndex.from_product([range(value_count), ["error"], range(4)], names=["method", "metric", "replica"])
    ours = keys.to_frame(index=False).assign(value=generator.normal(size=len(keys)))
    paper = {(method, "error"): value for method, value in enumerate(generator.normal(size=value_count))}
    assert compare_with_paper(ours, paper, lambda _: "")["differs"].mean() == pytest.approx(0.05, abs=0.01)


def test_seeds_are_averaged_and_differences_are_explained():
    ours = pd.DataFrame({"method": "a", "metric": "error", "replica": [0, 0, 1, 1], "value": [0.0, 2.0, 2.0, 4.0]})
    table = compare_with_paper(pd.concat([ours, ours.assign(method="b")]), {("a", "error"): 90.0}, lambda row: "why")
    view, note = format_comparison(table)
    assert view["error"].tolist() == ["2.0 ± 1.4 [90]*1", "2.0 ± 1.4"]
    assert note == "*1 why"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"study": "both"}, "use array or plate"),
        ({"detector": "sspd"}, "needs a detector of kind array"),
        ({"engine": "fluka"}, "use fast or geant4"),
        ({"replicas": 0}, "replicas must be"),
    ],
)
def test_invalid_options_raise(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        scintloc.reproduce(**{"study": "array", "out": tmp_path} | options)
