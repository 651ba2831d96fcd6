import numpy as np
import pandas as pd
import pytest
from field_runs import (
    NAI,
    NETWORK,
    PIXEL_COUNT,
    build_table,
    build_truth_columns,
    draw_front_sources,
    get_response,
    simulate_network,
)
from html_reports import assert_figures, assert_table

from scintloc import InputError, calibrate, evaluate, locate, simulate
from scintloc.evaluation.survey_metrics import compute_position_errors
from scintloc.response.array_calibration import SIGNAL, load_array_calibration

DEAD, HOT = [5, 70, 131], 40
GAINS = np.random.default_rng(0).normal(0.8, 0.08, PIXEL_COUNT) * ~np.isin(np.arange(PIXEL_COUNT), DEAD)
RATES = np.where(
    np.arange(PIXEL_COUNT) == HOT, 40.0, np.random.default_rng(1).normal(1, 0.2, PIXEL_COUNT)
)  # X-rays per second
PEDESTALS = np.random.default_rng(2).normal(5000, 300, PIXEL_COUNT)
LIVE = (GAINS > 0) & (RATES < 10)


def simulate_runs(count, seed, hits=5e4, seconds=200.0, quantity="hits"):
    """Light is compound Poisson. The ADC has a gain of 0.25 counts per photon and a read noise of 30 counts."""
    generator = np.random.default_rng(seed)
    sources = draw_front_sources(count, generator)
    signal, times = get_response().expected(sources), np.resize(seconds, count)
    emitted = hits / signal.sum(axis=1)
    means = signal * emitted[:, None] + np.outer(times, RATES)
    if quantity == "hits":
        counts = generator.poisson(means * GAINS)
    else:
        per_hit = get_response(quantity="light").expected(sources).sum() / signal.sum()
        counts = generator.poisson(generator.poisson(means) * per_hit) * GAINS
        counts = counts if quantity == "light" else generator.normal(PEDESTALS + counts / 4, 30)
    return build_table(
        counts, quantity, live_time_s=times, **({"emitted": emitted, **build_truth_columns(sources)} if hits else {})
    )


def assert_coverage(exposures, calibration, tolerance=6, **options):
    results = locate("yso-array", exposures, calibration=calibration, distance="100mm:400mm", **options)
    metrics = evaluate(results).query("by == 'all'").set_index("metric")["value"]
    assert metrics["cone coverage"] == pytest.approx(90, abs=tolerance)
    assert metrics["distance coverage"] >= 90 - tolerance
    assert metrics["status ok"] > 90


def compute_pulls(calibration, expected):
    ratios = (calibration.efficiency * calibration.gain)[0, LIVE] / expected[LIVE]
    return (ratios / ratios.mean() - 1) / np.sqrt(calibration.covariance[0, LIVE, SIGNAL])


@pytest.fixture(scope="module")
def calibration_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "array.cal"
    calibrate(
        "yso-array",
        simulate_runs(10, 1),
        background=simulate_runs(5, 2, hits=0),
        out=path,
        report=path.with_suffix(".html"),
    )
    return path


def test_efficiencies_background_scale_and_faulty_pixels_are_recovered(calibration_path):
    calibration = load_array_calibration(calibration_path, get_response().detector)
    channels = calibration.table()
    assert channels.index[channels["state"] == "dead"].tolist() == DEAD
    assert channels.index[channels["state"] == "hot"].tolist() == [HOT]
    assert np.std(compute_pulls(calibration, GAINS)) == pytest.approx(1, abs=0.25)
    assert np.mean(calibration.efficiency[0, LIVE] / GAINS[LIVE]) == pytest.approx(1, abs=0.01)
    assert calibration.background[0, LIVE] == pytest.approx((RATES * GAINS)[LIVE], rel=0.15)
    scatter = calibration.held_out.iloc[0]
    assert scatter["after"] < scatter["before"] / 3
    page = calibration_path.with_suffix(".html").read_text(encoding="utf-8")
    assert_figures(page, ["Seen / expected, before; Seen / expected, after", "Efficiency; Background"])
    assert_table(page, channels)
    assert_table(page, calibration.held_out)


def test_calibration_gives_nominal_coverage(calibration_path):
    exposures = simulate_runs(300, 3, hits=3000, seconds=20)
    assert_coverage(exposures, calibration_path)
    assert (locate("yso-array", exposures.head(10))["status"] != "ok").all()


def test_calibration_uncertainty_is_propagated_to_intervals():
    # The calibration's errors are four times the counting errors.
    coverages = []
    for seed in range(8):
        background_runs = simulate_runs(1, 50 + seed, hits=0, seconds=100)
        calibration = calibrate(
            "yso-array", simulate_runs(2, seed, hits=2e4, seconds=1), background=background_runs, mask=HOT
        )
        results = locate("yso-array", simulate_runs(4, 100 + seed, hits=3e5, seconds=1), calibration=calibration)
        coverages.append(evaluate(results).set_index("metric").query("by == 'all'").at["cone coverage", "value"])
    assert np.mean(coverages) > 75


@pytest.mark.parametrize(
    ("quantity", "seconds", "dropped"),
    [
        ("light", 200, []),
        ("adc", [100, 300], []),
        ("adc", 20, []),
        ("adc", [100, 300], ["emitted"]),
        ("hits", 200, ["emitted"]),
        ("hits", 200, ["live_time_s"]),
    ],
)
def test_gains_and_pedestals_are_recovered_for_each_quantity_and_missing_column(quantity, seconds, dropped):
    source_runs, background_runs = (
        simulate_runs(12, seed, hits, seconds, quantity).drop(columns=dropped, errors="ignore")
        for seed, hits in ((4, 5e4), (5, 0))
    )
    calibration = calibrate("yso-array", source_runs, background=background_runs, mask=str(HOT))
    assert np.flatnonzero(~calibration.live[0]).tolist() == sorted([*DEAD, HOT])
    assert np.std(compute_pulls(calibration, GAINS)) < 1.35
    scale = np.mean((calibration.efficiency * calibration.gain)[0, LIVE] / GAINS[LIVE]) * (
        4 if quantity == "adc" else 1
    )
    if quantity == "adc" or "emitted" not in dropped:
        assert scale == pytest.approx(1, abs=3 * calibration.scale_error)
    if "emitted" not in dropped:
        assert calibration.scale_error < 0.03
        assert_coverage(simulate_runs(120, 6, 3000, 20, quantity), calibration, tolerance=9)


def test_pedestals_that_include_background_are_flagged_at_another_live_time():
    calibration = calibrate(
        "yso-array", simulate_runs(6, 4, quantity="adc"), background=simulate_runs(6, 5, 0, quantity="adc"), mask=HOT
    )
    assert (locate("yso-array", simulate_runs(5, 6, 3000, 20, "adc"), calibration=calibration)["status"] != "ok").all()


def test_dead_channel_indices_are_recovered_without_background_run():
    calibration = calibrate("yso-array", simulate_runs(1, 7, hits=3e5, seconds=1).drop(columns="live_time_s"))
    assert np.flatnonzero(~calibration.live[0]).tolist() == DEAD
    assert np.corrcoef(calibration.efficiency[0, LIVE], GAINS[LIVE])[0, 1] > 0.9
    assert "20% of the hits" in calibration.summary()[-1]


def test_run_with_wrong_position_is_excluded_and_reported():
    source_runs = simulate_runs(10, 1)
    source_runs.loc[6, "true_z_mm"] *= 1.5
    calibration = calibrate("yso-array", source_runs, background=simulate_runs(5, 2, hits=0))
    assert "Left out as far from the fit: row 7." in calibration.summary()
    assert np.mean(calibration.efficiency[0, LIVE] / GAINS[LIVE]) == pytest.approx(1, abs=0.01)


def test_network_is_calibrated_from_two_positions_with_unknown_strength(tmp_path):
    generator = np.random.default_rng(8)
    efficiency = generator.normal(1, 0.1, len(NETWORK)) * np.where(np.isin(np.arange(len(NETWORK)), [4, 9]), 0.25, 1)
    calibration_runs = simulate_network([[-400, -700, 0], [1800, 900, 0]] * 6, generator, efficiency=efficiency).drop(
        columns="true_z_mm"
    )
    calibration = calibrate(NAI, calibration_runs, report=tmp_path / "network.html")
    assert calibration.live.all()
    assert calibration.efficiency[:, 0] == pytest.approx(efficiency / np.median(efficiency), rel=0.12)
    # Detectors are matched by label, in any order.
    exposures = simulate_network(
        generator.uniform([-2000, -1500, 0], [2000, 1500, 0], (12, 3)), generator, efficiency=efficiency
    ).iloc[::-1]
    before, after = (locate(NAI, exposures, plane="z=0mm", shape="point", calibration=c) for c in (None, calibration))
    assert (before["status"] != "ok").all()
    assert np.median(compute_position_errors(after)) < min(60, np.median(compute_position_errors(before)) / 3)
    assert np.mean(compute_position_errors(after) < after["radius_mm"]) > 0.7
    with pytest.raises(InputError, match="detector new, but the calibration does not"):
        locate(NAI, exposures.replace({"detector": {"d3": "new"}}), calibration=calibration)


def test_calibration_rejects_other_detector_or_quantity_and_corrupt_file(calibration_path, tmp_path):
    exposures = simulate_runs(1, 9)
    with pytest.raises(InputError, match="another detector"):
        locate({"base": "yso-array", "thickness": "2 mm"}, exposures, calibration=calibration_path)
    with pytest.raises(InputError, match="fitted to hits"):
        locate("yso-array", exposures, calibration=calibration_path, quantity="light")
    with pytest.raises(InputError, match="need --calibration"):
        locate("yso-array", simulate_runs(1, 9, quantity="adc"))
    (tmp_path / "cut.cal").write_bytes(calibration_path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"cut\.cal is damaged"):
        locate("yso-array", exposures, calibration=tmp_path / "cut.cal")


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda source_runs: source_runs.drop(columns="true_z_mm"), {}, "where the source was"),
        (lambda source_runs: source_runs.assign(emitted=0), {}, "no run with a source"),
        (
            lambda source_runs: source_runs.assign(true_x_mm=0, true_y_mm=0, true_z_mm=0),
            {},
            "row 1: the source is inside",
        ),
        (
            lambda source_runs: pd.concat(
                [source_runs.filter(like="hits_") * 0, source_runs.filter(regex="^true")], axis=1
            ),
            {},
            "no counts",
        ),
        (
            lambda source_runs: source_runs.rename(columns=lambda name: name.replace("hits", "adc")).head(1),
            {},
            "too few runs",
        ),
        (lambda source_runs: source_runs, {"particle": "mu-"}, "takes no --particle"),
        (lambda source_runs: source_runs, {"mask": "140-150"}, "channels are 0 to 143"),
    ],
)
def test_invalid_runs_raise_input_error(modify, options, message):
    with pytest.raises(InputError, match=message):
        calibrate("yso-array", modify(simulate_runs(3, 0)), **options)


def test_scale_error_covers_truth_for_untimed_runs_without_background():
    r, theta, phi = np.random.default_rng(1).random((3, 60)) * [[600], [70], [360]] + [[200], [0], [0]]
    positions = pd.DataFrame({"r_mm": r, "theta_deg": theta, "phi_deg": phi, "emitted": np.round(3 * r**2)})
    calibration = calibrate("yso-array", simulate("yso-array", positions, seed=1))
    assert abs(calibration.efficiency.mean() - 1) < 1.5 * calibration.scale_error < 0.2
