"""`locate` on single exposures of a real instrument."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from field_runs import PIXEL_COUNT, POSITION_COLUMNS, build_surveys, build_table, get_response
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from scintloc import InputError, load_detector, locate, train
from scintloc.cli.main import app
from scintloc.io.spectra import resolve_spectrum

SOURCE = np.array([50.0, -30, -120])


def simulate_counts(emitted, seed=0, background=0.0, rows=1):
    return np.random.default_rng(seed).poisson(
        get_response().expected(SOURCE) * emitted + background, (rows, PIXEL_COUNT)
    )


def compute_position_error(results):
    return np.linalg.norm(results[POSITION_COLUMNS].to_numpy()[-1] - SOURCE)


@pytest.mark.parametrize("measured", [False, True])
def test_false_alarm_rate_matches_the_option(measured):
    generator = np.random.default_rng(1)
    rates = generator.uniform(0.5, 1.5, PIXEL_COUNT) if measured else np.ones(PIXEL_COUNT)
    run = build_table(generator.poisson(1e4 * rates)[None], live_time_s=1e4) if measured else None
    results = locate(
        "yso-array",
        build_table(generator.poisson(10 * rates, (4000, PIXEL_COUNT)), live_time_s=10),
        background=run,
        false_alarm="2%",
    )
    assert results["detected"].mean() == pytest.approx(0.02, abs=0.007)
    undetected = results[~results["detected"]]
    assert (
        (undetected["status"] == "no signal").all()
        and undetected["theta_deg"].isna().all()
        and undetected["emitted_limit"].gt(0).all()
    )


def test_limit_with_zero_counts_corresponds_to_2_3_counts():
    options = {"ideal": True, "line": "11.6keV:0.1", "distance": "199mm:201mm", "max_polar": "2deg"}
    results = locate("yso-array", build_table(np.zeros((1, PIXEL_COUNT)), live_time_s=10), **options)
    efficiency = get_response().expected(np.array([0.0, 0, -200])).sum()
    assert results.at[0, "activity_limit_bq"] == pytest.approx(2.303 / efficiency / (10 * 0.1), rel=0.02)


def test_an_uncertain_activity_widens_the_distance_interval():
    rows = build_table(
        simulate_counts(1e5, rows=1).repeat(2, axis=0), live_time_s=10, activity_bq=1e5, activity_sigma_bq=[None, 2e4]
    )
    results = locate("yso-array", rows, line="11.6keV:0.1", ideal=True)
    exact_width, uncertain_width = results["r_high_mm"] - results["r_low_mm"]
    assert uncertain_width > 2 * exact_width


def test_masked_pixels_do_not_affect_the_result():
    counts = simulate_counts(1e6).repeat(2, axis=0)
    counts[1, [3, 40, 41, 42]] = [0, 1e6, 0, 77]
    results = locate("yso-array", build_table(counts, emitted=1e6), mask="3, 40-42")
    assert results.iloc[0].equals(results.iloc[1]) and results.at[0, "status"] == "ok"


def test_readout_and_channel_dead_times_are_corrected():
    generator, rates, options = np.random.default_rng(2), get_response().expected(SOURCE) * 3e6, {"ideal": True}
    # Each hit is followed by the dead time, and then by an exponential wait.
    total_hits = np.searchsorted(np.cumsum(generator.exponential(1 / rates.sum(), 200_000) + 8e-6), 1.0)
    channel_hits = [np.searchsorted(np.cumsum(generator.exponential(1 / rate, 2000) + 1e-3), 1.0) for rate in rates]
    cases = {
        "dead_time": (generator.multinomial(total_hits, rates / rates.sum()), "8us"),
        "channel_dead_time": (channel_hits, "1ms"),
    }
    for option, (counts, time) in cases.items():
        rows = build_table([counts], emitted=3e6, real_time_s=1)
        assert compute_position_error(locate("yso-array", rows, **options)) > 10
        assert compute_position_error(locate("yso-array", rows, **options, **{option: time})) < 3
    rows = build_table([cases["dead_time"][0]], emitted=3e6, real_time_s=1, live_time_s=1 - total_hits * 8e-6)
    assert compute_position_error(locate("yso-array", rows, **options)) < 3
    with pytest.raises(InputError, match="longer than the exposure"):
        locate("yso-array", rows, dead_time="1ms")


def test_pile_up_is_flagged():
    counts = simulate_counts(1e6).repeat(2, axis=0)
    critical = counts.max() * 5 * 70e-9 / 0.02
    rows = build_table(counts, emitted=1e6, live_time_s=[1.2 * critical, 0.8 * critical])
    assert locate("yso-array", rows)["status"].tolist() == ["ok", "pile-up"]
    assert locate("yso-array", rows, pulse_length="1us")["status"].tolist() == ["pile-up"] * 2


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=300).filter(any), st.floats(0.05, 2.5))
def test_a_binned_spectrum_preserves_yield_and_mean_energy(counts, width):
    low = 3 + width * np.arange(len(counts))
    bins = pd.DataFrame({"Energy low (keV)": low, "Energy high (keV)": low + width, "Counts": counts})
    spectrum = resolve_spectrum(load_detector("yso-array"), bins)
    assert 1e3 * spectrum.energies @ spectrum.fractions == pytest.approx(np.average(low + width / 2, weights=counts))
    assert not spectrum.per_decay
    per_decay = resolve_spectrum(
        load_detector("yso-array"), bins.drop(columns="Counts").assign(**{"yield": np.divide(counts, 1e9)})
    )
    assert per_decay.get_photons_per_decay() == pytest.approx(sum(counts) / 1e9)


def follow_file(path, chunks, **options):
    """Each update appends the next chunk."""
    path.write_text(chunks[0])
    pending, updates = list(chunks[1:]), []

    def append_chunk(results):
        updates.append(results)
        with path.open("a") as file:
            file.write(pending.pop(0) if pending else "")

    last = locate(
        options.pop("detector", "yso-array"),
        path,
        follow=append_chunk,
        idle="0s",
        out=path.with_name("out.csv"),
        **options,
    )
    return updates, last


def test_following_a_hit_list_narrows_the_cone(tmp_path):
    generator = np.random.default_rng(3)
    pixels = generator.permutation(np.repeat(np.arange(PIXEL_COUNT), simulate_counts(1e6)[0]))
    text = pd.DataFrame({"time_s": np.sort(generator.uniform(0, 60, len(pixels))), "pixel": pixels}).to_csv(index=False)
    offsets = [0, len(text) // 20, len(text) // 4 + 3, len(text)]
    updates, last = follow_file(tmp_path / "hits.csv", [text[a:b] for a, b in pairwise(offsets)], ideal=True)
    cones = [update.at[0, "cone_deg"] for update in updates]
    assert len(cones) == 3 and cones == sorted(cones, reverse=True)
    pd.testing.assert_frame_equal(last, locate("yso-array", tmp_path / "hits.csv", ideal=True))


@pytest.mark.parametrize("surveyed", [False, True])
def test_following_a_table_gives_the_results_of_the_complete_file(tmp_path, surveyed):
    positions = np.array([[0.0, 0, 0], [120, 0, 0], [0, 90, 0]])
    counts = np.random.default_rng(4).poisson(get_response().expected(SOURCE - positions) * 3e5, (2, 3, PIXEL_COUNT))
    rows = (
        build_surveys(counts, positions, live_time_s=1, note=[1, 2, 3])
        if surveyed
        else build_table(counts.reshape(6, -1), emitted=3e5)
    )
    text = rows.to_csv(index=False)
    line_ends = [index for index, character in enumerate(text) if character == "\n"]
    offsets = [0, line_ends[2] - 1, line_ends[4] + 30, len(text)]  # the first chunk ends inside a number
    updates, last = follow_file(tmp_path / "rows.csv", [text[a:b] for a, b in pairwise(offsets)], ideal=True)
    assert [len(update) for update in updates] == ([1, 2, 2] if surveyed else [1, 4, 6])
    pd.testing.assert_frame_equal(last, locate("yso-array", tmp_path / "rows.csv", ideal=True), check_dtype=False)
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(last)


def test_locate_accepts_a_trained_model(tmp_path):
    train("yso-array", method="template", events=300, seed=0, out=tmp_path / "m.model")
    rows = build_table(simulate_counts(1e6), emitted=1e6)
    results = locate("yso-array", rows, model=tmp_path / "m.model", mask=7)
    assert results.attrs["provenance"]["settings"]["method"] == "template"
    assert compute_position_error(results) < 80
    for options, message in [({"line": "20keV"}, "learned from 11.6"), ({"distance": "1m:2m"}, "takes no distance")]:
        with pytest.raises(InputError, match=message):
            locate("yso-array", rows, model=tmp_path / "m.model", **options)
    with pytest.raises(InputError, match="scintloc train"):
        locate("yso-array", rows, method="template")


def test_the_command_prints_the_false_alarm_rate_and_the_limit(tmp_path):
    build_table(simulate_counts(0, background=10), live_time_s=5).to_csv(tmp_path / "empty.csv", index=False)
    output = (
        CliRunner().invoke(app, ["locate", "yso-array", str(tmp_path / "empty.csv"), "--false-alarm", "0.1%"]).output
    )
    assert "false-alarm rate of 0.1%" in output and " < " in output
