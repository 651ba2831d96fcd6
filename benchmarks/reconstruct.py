"""Reconstruction throughput on all cores, compared with the analytic method, and peak memory when streaming.

Give a number of events, such as 1e8, to stream that many instead of ten million.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet
from timing import measure_rate, print_ratio

import scintloc
from scintloc.particles.posterior.plate_training import train_plate
from scintloc.particles.prior import parse_event_prior
from scintloc.response.plate_calibration import PlateCalibration

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
HIT_COUNT, TRACK_COUNT = 1_000_000, 50_000
STREAMED_COUNT = int(float(sys.argv[1])) // HIT_COUNT * HIT_COUNT if len(sys.argv) > 1 else 10 * HIT_COUNT


def run_command(file: Path, out: Path) -> None:
    flags = [text for name, value in MUONS.items() for text in (f"--{name.replace('_', '-')}", value)]
    arguments = [sys.executable, "-m", "scintloc", "reconstruct", "sspd", file, *flags, "--out", out]
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


hits = scintloc.simulate("sspd", events=HIT_COUNT, seed=1, **MUONS)
# A child's peak memory starts from its parent's, so this comes first.
with tempfile.TemporaryDirectory() as temporary_path:
    directory, table = Path(temporary_path), pa.Table.from_pandas(hits.iloc[:, -4:])
    hits.head(4000).to_csv(directory / "few.csv", index=False)
    measure_rate(
        "command line, 4,000 events, CSV",
        1,
        "runs",
        lambda: run_command(directory / "few.csv", directory / "few-out.csv"),
    )
    with parquet.ParquetWriter(directory / "many.parquet", table.schema) as writer:
        for _ in range(STREAMED_COUNT // HIT_COUNT):
            writer.write_table(table)
    name = f"command line, {STREAMED_COUNT:,} events, Parquet to Parquet"
    measure_rate(
        name,
        STREAMED_COUNT,
        "events",
        lambda: run_command(directory / "many.parquet", directory / "out.parquet"),
        warm_up=False,
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"{'  its peak memory, at most':<64} {peak / 1024:>14,.0f} MB")

posterior_rate = measure_rate(
    "sspd, posterior, in memory", HIT_COUNT, "events", lambda: scintloc.reconstruct("sspd", hits, **MUONS)
)
analytic_rate = measure_rate(
    "sspd, analytic", HIT_COUNT / 5, "events", lambda: scintloc.reconstruct("sspd", hits[::5], method="analytic")
)
print_ratio("  posterior over analytic", posterior_rate, analytic_rate)

reconstructor, event = scintloc.Reconstructor("sspd", **MUONS), hits.iloc[0, -4:].to_numpy(float)
measure_rate("sspd, Reconstructor.predict, one event", 1, "calls", lambda: reconstructor.predict(event))
measure_rate("sspd, Reconstructor.compute_posterior", 1, "calls", lambda: reconstructor.compute_posterior(event))

tracks = scintloc.simulate("sspd-stack", events=TRACK_COUNT, seed=1, **MUONS)
measure_rate(
    "sspd-stack, joint fit", TRACK_COUNT, "tracks", lambda: scintloc.reconstruct("sspd-stack", tracks, **MUONS)
)
measure_rate(
    "sspd-stack, analytic", TRACK_COUNT, "tracks", lambda: scintloc.reconstruct("sspd-stack", tracks, method="analytic")
)

nominal = PlateCalibration.from_description(scintloc.load_detector("sspd"))
measure_rate(
    "sspd, the one-off fit",
    1,
    "fits",
    lambda: train_plate(nominal, parse_event_prior(**MUONS), 1.0, None),
    warm_up=False,
)
