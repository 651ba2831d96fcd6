"""Run kernels on several cores. They release the GIL, so plain threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress


def get_worker_count(workers: int | None = None) -> int:
    """`workers`, or every core that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    return workers


def stream_ranges[Result](
    work: Callable[[int, int], Result], total: int, size: int, workers: int | None = None, label: str = ""
) -> Iterator[Result]:
    """Yield `work(start, stop)` for consecutive ranges of `size` items, in order, from a bounded queue."""
    thread_count = get_worker_count(workers)
    pending: deque[tuple[int, Future[Result]]] = deque()
    with show_progress(label, total) as advance:
        if 0 < total <= size:  # starting a pool would take longer than a small job
            yield work(0, total)
            return
        pool = ThreadPoolExecutor(thread_count)
        try:
            for start in range(0, total, size):
                stop = min(start + size, total)
                pending.append((stop - start, pool.submit(work, start, stop)))
                while pending and (len(pending) > 3 * thread_count or stop == total):
                    count, future = pending.popleft()
                    yield future.result()
                    advance(count)
        finally:
            pool.shutdown(cancel_futures=True)


def map_ranges[Result](
    work: Callable[[int, int], Result], total: int, size: int, workers: int | None = None, label: str = ""
) -> list[Result]:
    """All the results of `stream_ranges`."""
    return list(stream_ranges(work, total, size, workers, label))
