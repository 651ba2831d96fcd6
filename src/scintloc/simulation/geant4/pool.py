"""A pool of Geant4 worker processes. An abort loses only one shard. Start-up is slow, so idle workers are reused."""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import get_worker_count
from scintloc.simulation.geant4.datasets import get_data_environment
from scintloc.simulation.geant4.messages import Reply, Request, WorkerSetup

_EXCEPTION = re.compile(r"EEEE -+ G4Exception-START -+ EEEE[- ]*\n(.*?)\n-+ EEEE", re.DOTALL)
_LOG_TAIL_BYTES = 20_000
_ERROR_LINE_COUNT = 8
_IDLE_TIMEOUT = 30
_SPARE_WORKERS = 2


class Worker:
    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        environment = os.environ | get_data_environment() | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._unsent: list[object] = [setup]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scintloc.simulation.geant4.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )

    def send_request(self, request: Request) -> Reply:
        assert self.process.stdin and self.process.stdout
        messages, self._unsent = [*self._unsent, request], []
        try:
            for message in messages:
                pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise InputError(self._describe_exit()) from None
        if errors := _EXCEPTION.findall(self._drain_log()):
            warnings.warn(f"Geant4 aborted an event, so part of its signal is missing:\n{errors[0]}", stacklevel=1)
        return reply

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self._log, self.process:
            pass

    def _drain_log(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        text = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        return text

    def _describe_exit(self) -> str:
        status, log = self.process.wait(), self._drain_log()
        if errors := _EXCEPTION.findall(log):
            return f"Geant4 aborted:\n{errors[-1].strip()}"
        if status < 0:
            return f"Geant4's process ended on a signal: {signal.strsignal(-status)}"
        return "\n".join([f"Geant4's process ended with status {status}:", *log.splitlines()[-_ERROR_LINE_COUNT:]])


_idle_workers: dict[Worker, threading.Timer] = {}
_lock = threading.Lock()


@contextmanager
def lease_worker(setup: WorkerSetup) -> Iterator[Worker]:
    """Yield a worker for `setup`. Afterwards it stays in the pool for up to _IDLE_TIMEOUT seconds."""
    with _lock:
        idle_worker = next(
            (worker for worker in _idle_workers if worker.setup == setup and worker.process.poll() is None), None
        )
        if idle_worker:
            _idle_workers.pop(idle_worker).cancel()
    worker = idle_worker or Worker(setup)
    try:
        yield worker
    except BaseException:
        worker.stop()
        raise
    timer = threading.Timer(_IDLE_TIMEOUT, _stop_idle_worker, [worker])
    timer.daemon = True
    with _lock:
        _idle_workers[worker] = timer
        timer.start()
        surplus = list(_idle_workers)[: -get_worker_count() - _SPARE_WORKERS]
    for oldest in surplus:
        _stop_idle_worker(oldest)


def _stop_idle_worker(worker: Worker) -> None:
    with _lock:
        timer = _idle_workers.pop(worker, None)
    if timer:
        timer.cancel()
        worker.stop()


@atexit.register
def stop_idle_workers() -> None:
    for worker in list(_idle_workers):
        _stop_idle_worker(worker)
