import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from list_files import encode_compass_binary, encode_compass_csv, encode_janus_csv, encode_janus_text, make_hits

from scintloc import InputError, convert, load_detector
from scintloc.io.formats import compass
from scintloc.io.hits import sorting
from scintloc.io.hits.event_building import find_event_starts
from scintloc.io.tables import read_batches, read_table
from scintloc.io.text import delimited

SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
CHANNELS = [7, 2, 5, 3]
READINGS = np.random.default_rng(0).integers(1, 4000, (40, 4))
READINGS[3, 1] = READINGS[8, 0] = 0
HITS = make_hits(READINGS, CHANNELS)


def make_plate(*extra, electronics=None, **acquisition):
    channels = [{"channel": CHANNELS, "sensor": SENSORS}, *extra]
    fields = {"electronics": electronics or {}, "acquisition": {"channels": channels, **acquisition}}
    return load_detector({"base": "sspd", **fields})


def make_array(wiring=None, readout=None, **acquisition):
    channels = [{"channel": "3-0", "pixel": "0-3", **(wiring or {})}]
    fields = {"rows": 2, "columns": 2, "readout": readout or {}, "acquisition": {"channels": channels, **acquisition}}
    return load_detector({"base": "yso-array", **fields})


def write_file(directory, name, content):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


FORMATS = {
    "janus4.csv": encode_janus_csv,
    "janus3.csv": lambda hits: encode_janus_csv(hits, 3),
    "janus3.txt": lambda hits: encode_janus_text(hits).replace("\n", "\r\n"),
    "janus4.txt": lambda hits: encode_janus_text(hits, 4),
    "no_waves.BIN": encode_compass_binary,
    "waves.bin": lambda hits: encode_compass_binary(hits, 0xF, (3, 0, 11)),
    "compass.CSV": encode_compass_csv,
    "waves.csv": lambda hits: encode_compass_csv(hits, (40, 7)),
    "own.csv": lambda hits: hits.to_csv(index=False),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("small_blocks", [False, True])
def test_each_format_gives_the_events_that_were_written(tmp_path, monkeypatch, name, small_blocks):
    if small_blocks:
        for module, constant in ((delimited, "BLOCK_CHARACTERS"), (compass, "BLOCK_BYTES")):
            monkeypatch.setattr(module, constant, 501)
        monkeypatch.setattr(delimited, "_SAMPLE_LINES", 20)
        monkeypatch.setattr(sorting, "MAX_DISPLACEMENT", 7)
    events = convert(make_plate(), write_file(tmp_path, name, FORMATS[name](HITS)))
    np.testing.assert_array_equal(events[SENSORS], READINGS)
    np.testing.assert_allclose(events["time_s"], np.arange(1, 41) * 1e-3, atol=3e-9)


@pytest.mark.parametrize("name", FORMATS)
def test_a_truncated_last_record_is_reported_and_the_rest_kept(tmp_path, name):
    content = FORMATS[name](HITS)
    removed_bytes = {"waves.csv": 55, "janus4.csv": 6, "janus3.csv": 6}.get(name, 4)
    with pytest.warns(UserWarning, match="ends part-way"):
        events = convert(make_plate(), write_file(tmp_path, name, content[:-removed_bytes]))
    np.testing.assert_array_equal(events[SENSORS][:39], READINGS[:39])
    # Janus' record is a whole trigger. Elsewhere it is one hit.
    assert len(events) == (39 if "janus" in name else 40)


@pytest.mark.parametrize("name", FORMATS)
def test_a_growing_file_is_counted_once(tmp_path, name):
    content = FORMATS[name](make_hits(np.diag([5, 6, 7, 8])[np.arange(60) % 7 % 4]))
    content = content if isinstance(content, bytes) else content.encode()
    chunks = [content[start : start + 233] for start in range(0, len(content), 233)]

    def append_chunk():
        with (tmp_path / name).open("ab") as file:
            file.write(chunks.pop(0))
        return bool(chunks)

    rows = pd.concat(read_batches(tmp_path / name, detector=make_array(), wait=append_chunk))
    assert len(rows) > 2
    assert rows.filter(like="hits_").sum().tolist() == np.bincount(np.arange(60) % 7 % 4)[::-1].tolist()
    assert rows["live_time_s"].sum() == pytest.approx(0.059, abs=1e-7)


def test_the_amplitude_can_be_selected(tmp_path):
    high = convert(make_plate(), write_file(tmp_path, "a.txt", encode_janus_text(HITS)), amplitude="high_gain")
    np.testing.assert_array_equal(high[SENSORS], 10 * READINGS)
    with pytest.raises(InputError, match="no high_gain amplitudes: it has low_gain"):
        convert(make_plate(), write_file(tmp_path, "a.csv", encode_janus_csv(HITS)), amplitude="high_gain")


def test_a_file_per_channel_and_later_parts_without_a_header_are_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "MAX_DISPLACEMENT", 3)
    for channel, hits in HITS.groupby("channel"):
        write_file(tmp_path, f"DataR_CH{channel}@run.BIN", encode_compass_binary(hits[:25]))
        write_file(tmp_path, f"DataR_CH{channel}@run_1.BIN", encode_compass_binary(hits[25:])[2:])
        write_file(tmp_path, f"DataR_CH{channel}@run.CSV", encode_compass_csv(hits[:25]))
        write_file(tmp_path, f"DataR_CH{channel}@run_1.CSV", encode_compass_csv(hits[25:]).partition("\n")[2])
    for pattern in ("DataR_CH*.BIN", "DataR_CH*.CSV"):
        np.testing.assert_array_equal(convert(make_plate(), tmp_path / pattern)[SENSORS], READINGS)
    with pytest.raises(InputError, match="would overwrite"):
        convert(make_plate(), tmp_path / "*.CSV", out=tmp_path / "DataR_CH2@run.CSV")


def test_hits_are_sorted_up_to_the_maximum_displacement(tmp_path, monkeypatch):
    path = write_file(tmp_path, "a.bin", encode_compass_binary(HITS.sort_values("channel", kind="stable")))
    np.testing.assert_array_equal(convert(make_plate(), path)[SENSORS], READINGS)
    monkeypatch.setattr(sorting, "MAX_DISPLACEMENT", 5)
    monkeypatch.setattr(compass, "BLOCK_BYTES", 200)
    with pytest.raises(InputError, match="out of order"):
        convert(make_plate(), path)


def test_a_compass_tree_is_a_list_of_hits(tmp_path):
    uproot = pytest.importorskip("uproot")
    columns = {"Channel": HITS["channel"], "Timestamp": HITS["time_ps"], "Board": HITS["board"]}
    columns |= {"Energy": HITS["amplitude"], "Flags": HITS["board"] + 0x4000}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Data_R", dict.fromkeys(columns, "u8")).extend({k: v.to_numpy("u8") for k, v in columns.items()})
    np.testing.assert_array_equal(convert(make_plate(), tmp_path / "a.root")[SENSORS], READINGS)


def test_compass_flags_drop_fake_records_and_mark_saturation(tmp_path):
    hits = make_hits([[10, 20, 30, 40], [9, 0, 0, 0]], CHANNELS).assign(flags=[0, 0x80, 0, 0x8000, 0x8])
    path = write_file(tmp_path, "a.bin", encode_compass_binary(hits))
    events = convert(make_plate(electronics={"adc_max": 4095}), path)
    assert events[[*SENSORS, "flags"]].to_numpy().tolist() == [[10, 4095, 30, 40, 0x8080]]
    with pytest.warns(UserWarning, match="flagged as saturated"):
        assert convert(make_plate(), path)["top_left"].isna().all()


def test_text_flags_are_parsed_and_an_invalid_one_is_reported_with_its_row():
    hits = make_hits([[10, 20, 30, 40]], CHANNELS)
    assert convert(make_plate(), hits.assign(flags=["0x4000", "0x1", "016", "0x1"]))["flags"].tolist() == [0x4011]
    for cell, message in (("0xG", "'0xG' is not a number"), (None, "the value is missing")):
        with pytest.raises(InputError, match=f"row 3, column flags: {message}"):
            convert(make_plate(), hits.assign(flags=["0x4000", "0x1", cell, "0x1"]))


def test_one_tagging_counter_gives_a_position_and_two_do_not():
    tags = np.array([[0, 50, 0], [50, 50, 0], [0, 0, 0], [4, 0, 50]])
    hits = make_hits(np.hstack([READINGS[:4], tags]), [*CHANNELS, 10, 11, 12])
    events = convert(make_plate({"channel": "10-12", "y": "-1 cm", "step": "16 mm"}, tag_threshold=10), hits)
    np.testing.assert_array_equal(events["true_y_mm"], [6, np.nan, np.nan, 22])
    assert "true_x_mm" not in events


def test_equal_channels_on_different_boards_are_distinct():
    wiring = [{"board": 1, "channel": "0-1", "sensor": SENSORS[:2]}, {"channel": "0-1", "sensor": SENSORS[2:]}]
    hits = make_hits(READINGS)
    hits = hits.assign(board=1 - hits["channel"] // 2, channel=hits["channel"] % 2)
    events = convert({"base": "sspd", "acquisition": {"channels": wiring}}, hits)
    np.testing.assert_array_equal(events[SENSORS], READINGS)


def test_sensors_named_for_their_channels_need_no_map():
    bar = {"base": "sspd", "sensors": [{"name": "ch5", "face": "+x"}, {"name": "ch7", "face": "-x"}]}
    np.testing.assert_array_equal(convert(bar, HITS)[["ch7", "ch5"]], READINGS[:, [0, 2]])


def test_the_channel_map_changes_no_fingerprint():
    assert make_plate(window="5 ns").fingerprint == load_detector("sspd").fingerprint


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(0, 20))
def test_an_event_takes_the_hits_within_a_window_of_its_first(gaps, window):
    times, starts = np.cumsum(gaps), [0]
    for index, time in enumerate(times):
        if time > times[starts[-1]] + window:
            starts.append(index)
    assert find_event_starts(times, window).tolist() == starts


def test_suspect_event_grouping_warns_or_raises():
    untriggered = HITS.drop(columns="trigger")
    with pytest.warns(UserWarning, match="may be too short"):
        convert(make_plate(), untriggered, window="1 ns")
    with pytest.warns(UserWarning, match="hit twice"):
        assert convert(make_plate(), untriggered, window="1.5 ms")["bottom_left"].isna().all()
    with pytest.raises(InputError, match="each run in its own file"):
        convert(make_plate(), pd.concat([HITS, HITS.assign(time_ps=HITS["time_ps"] + 10**12)]))


def make_spectrum_hits():
    rng = np.random.default_rng(1)
    time = np.sort(np.concatenate([[0], rng.uniform(0, 2, 300), rng.uniform(4, 4.5, 100), [4.5]])) + 7
    return pd.DataFrame({"time_s": time, "channel": rng.integers(0, 5, 402), "adc": rng.integers(0, 400, 402)})


@pytest.mark.parametrize(
    "detector",
    [
        make_array(amplitude_window=[150, 250]),
        make_array({"pedestal": 49.5, "energy_per_count": "0.1 keV"}, {"energy_window": ["10 keV", "20.1 keV"]}),
    ],
)
def test_exposures_count_a_window_in_slices_of_time(detector):
    hits = make_spectrum_hits()
    inside = hits[hits["adc"].between(150, 250)]
    expected = np.histogram2d(inside["time_s"], inside["channel"], [np.arange(7, 13), np.arange(5) - 0.5])[0][:, ::-1]
    slices, total = convert(detector, hits, time_slice="1 s"), convert(detector, hits)
    np.testing.assert_array_equal(slices.filter(like="hits_"), expected)
    assert slices["live_time_s"].tolist() == [1, 1, 1, 1, 0.5]
    assert total.iloc[0].tolist() == [7, 4.5, *expected.sum(axis=0)]


def test_janus_counting_mode_adds_counts_over_whole_periods(tmp_path):
    lines = ["       Tstamp_us        TrgID   Brd  Ch          Cnt"]
    for period in range(1, 5):
        lines += [f"{period * 1e6:16.3f} {period:12d}    00  00 {period:12d}", f"{'':29}    00  02 {10:12d}"]
    slices = convert(make_array(), write_file(tmp_path, "a.txt", "\n".join([*lines, ""])), time_slice="2 s")
    assert slices[["time_s", "live_time_s", "hits_3", "hits_1"]].to_numpy().tolist() == [[0, 2, 3, 20], [2, 2, 7, 20]]


@pytest.mark.parametrize(
    ("detector", "hits", "message"),
    [
        ("sspd", HITS, "channels 2-3, 5, 7, but sspd has no channel map"),
        (make_plate(), HITS.assign(board=2), "its hits are on board 2"),
        (make_plate({"channel": 9, "sensor": "middle"}), HITS, "names middle"),
        (make_plate({"channel": 9, "sensor": "top_left"}), HITS, "more than one channel for top_left"),
        (make_plate({"channel": 9, "pixel": 0}), HITS, "only sensors"),
        (make_array({"channel": "0-2", "pixel": "0-2"}), HITS, "no channel for pixel 3"),
        (make_plate(), HITS.drop(columns="amplitude"), "no amplitudes"),
        (make_plate(), HITS.drop(columns="trigger").rename(columns={"time_ps": "time"}), "time with its unit"),
        (make_plate(), HITS.assign(channel=2.5), "row 1, column channel: 2.5 is not an integer"),
        (make_array(), make_hits(READINGS), "most readings are pedestals"),
        (make_array(readout={"energy_window": ["1 keV", "9 keV"]}), make_spectrum_hits(), "holds raw amplitudes"),
        (
            make_array(time_slice="1 us"),
            make_spectrum_hits().assign(time_s=lambda hits: hits["time_s"] * 1e4),
            "empty slices",
        ),
        (make_plate(), pd.DataFrame({"a": [1]}), "neither a list of hits"),
    ],
)
def test_invalid_hit_list_raises_with_its_cause(detector, hits, message):
    with pytest.raises(InputError, match=message):
        convert(detector, hits)


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        ({"channel": "0-3", "pixel": "0-2"}, "4 channels for 3 pixels"),
        ({"channel": 7, "x": "1 mm"}, "channel 7 is listed twice"),
        ({"channel": "a-b", "x": "1 mm"}, "range like 0-15"),
        ({"channel": "10-12", "x": "1 mm"}, "need a step"),
        ({"channel": 10}, "one of sensor, pixel"),
    ],
)
def test_invalid_channel_map_is_rejected(wiring, message):
    with pytest.raises(InputError, match=message):
        make_plate(wiring)


def test_janus_text_error_gives_the_line_number(tmp_path):
    lines = encode_janus_text(HITS).splitlines(keepends=True)
    for line, message in ((" 00 01 5\n", "line 9: 3 values"), (" 00 01 5 x7\n", "line 9: 'x7' is not a number")):
        with pytest.raises(InputError, match=message):
            convert(make_plate(), write_file(tmp_path, "a.txt", "".join([*lines[:8], line, *lines[8:]])))


@settings(max_examples=60)
@given(st.integers(0, 15), st.lists(st.integers(0, 9), min_size=1, max_size=3), st.integers(0, 600))
def test_truncated_compass_file_gives_its_complete_records(tmp_path_factory, fields, samples, length):
    content = encode_compass_binary(HITS[:12], fields, samples)[:length]
    record_count = sum(len(encode_compass_binary(HITS[:count], fields, samples)) <= length for count in range(1, 13))
    path = write_file(tmp_path_factory.getbasetemp(), "cut.bin", content)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not record_count:
            with pytest.raises(InputError):
                read_table(path)
            return
        assert read_table(path)["TIMETAG"].tolist() == HITS["time_ps"][:record_count].tolist()
    assert bool(caught) == (len(content) > len(encode_compass_binary(HITS[:record_count], fields, samples)))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.sampled_from(sorted(FORMATS)), st.lists(st.tuples(st.floats(0, 0.999), st.binary(max_size=4)), max_size=4))
def test_a_damaged_list_gives_rows_or_a_message(tmp_path_factory, name, damage):
    content = FORMATS[name](HITS[:12])
    content = bytearray(content if isinstance(content, bytes) else content.encode())
    for fraction, replacement in damage:
        content[int(fraction * len(content)) : int(fraction * len(content)) + 2] = replacement
    path = write_file(tmp_path_factory.getbasetemp(), name, bytes(content))
    try:
        assert 0 < len(convert(make_plate(), path)) <= 12
    except InputError as error:
        assert name in str(error) or "column" in str(error)
        assert error.__cause__ is None, "the reader raised an unexpected exception"
