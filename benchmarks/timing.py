"""What the benchmarks share: a stopwatch, and lines of rates and ratios."""

import time
from collections.abc import Callable


def measure_rate(name: str, items: float, unit: str, work: Callable[[], object], *, warm_up: bool = True) -> float:
    """Print and return `items` per second of wall time. A first call, untimed, compiles and fills the caches."""
    if warm_up:
        work()
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:<64} {items / wall:>14,.1f} {unit}/s   ({wall:.2f} s; {cpu:.2f} s of CPU here)", flush=True)
    return items / wall


def print_ratio(name: str, ours: float, theirs: float) -> None:
    print(f"{name:<64} {ours / theirs:>14,.1f} ×", flush=True)
