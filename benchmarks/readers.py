"""Hits read and grouped per second from each acquisition format, beside pandas doing the same job unchecked."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import measure_rate, print_ratio

import scintloc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import list_files

EVENTS = 250_000
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
PLATE = {"base": "sspd", "acquisition": {"channels": [{"channel": "0-3", "sensor": SENSORS}]}}
ARRAY = {"base": "yso-array", "acquisition": {"channels": [{"channel": "0-143", "pixel": "0-143"}]}}


def main(directory: Path) -> None:
    rng = np.random.default_rng(0)
    hits = list_files.make_hits(rng.integers(1, 8192, (EVENTS, 4)), spacing_ps=10**7)

    def measure_format(label: str, name: str, content: str | bytes, detector: dict = PLATE, **options: str) -> float:
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return measure_rate(
            label, len(hits), "hits", lambda: scintloc.convert(detector, directory / name, keep=False, **options)
        )

    def pivot_with_pandas() -> None:
        table = pd.read_csv(directory / "janus.csv", skiprows=5)
        table.pivot(index="Trg_Id", columns="CH_Id", values="PHA_LG")

    scintloc_rate = measure_format("Janus CSV to events", "janus.csv", list_files.encode_janus_csv(hits))
    print_ratio(
        "  against pandas",
        scintloc_rate,
        measure_rate("  pandas: read_csv and pivot", len(hits), "hits", pivot_with_pandas, warm_up=False),
    )
    measure_format("Janus text to events", "janus.txt", list_files.encode_janus_text(hits))
    measure_format("CoMPASS CSV to events", "compass.csv", list_files.encode_compass_csv(hits))
    measure_format("CoMPASS binary to events", "compass.bin", list_files.encode_compass_binary(hits))
    measure_format(
        "CoMPASS binary with 50-sample waveforms", "waves.bin", list_files.encode_compass_binary(hits, 0xD, (50,))
    )
    array_hits = list_files.encode_compass_binary(hits.assign(channel=rng.integers(0, 144, len(hits))))
    measure_format("CoMPASS binary to exposures of 0.1 s", "array.bin", array_hits, ARRAY, time_slice="0.1 s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
