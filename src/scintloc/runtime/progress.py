"""Progress for long work, on standard error, when that is a terminal or a notebook."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 0.7
_bar_lock = threading.Lock()


@contextmanager
def show_progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. No bar is shown for a short task, or for one nested in another."""
    if not label or not _bar_lock.acquire(blocking=False):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    bar = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console, transient=True)
    task = bar.add_task(label, total=total)
    timer = threading.Timer(_DELAY_SECONDS, bar.start)
    last_log_time = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal last_log_time
        bar.advance(task, amount)
        # A log file gets a line every 30 s instead of a bar.
        if total and not console.is_interactive and time.monotonic() - last_log_time > 30:
            last_log_time = time.monotonic()
            console.print(f"{label}: {bar.tasks[0].percentage:.0f}%", markup=False, highlight=False)

    if console.is_interactive or console.is_jupyter:
        timer.start()
    try:
        yield advance
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if bar.live.is_started:
            bar.stop()
        _bar_lock.release()
