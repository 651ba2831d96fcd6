"""Run shards on a Dask cluster. Results return to the client, so workers need no shared file system."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from scintloc.runtime.errors import InputError, import_optional
from scintloc.runtime.progress import show_progress
from scintloc.simulation.engine import Engine, Shard

_CONNECT_TIMEOUT = 10  # seconds
_MIN_CONCURRENCY = 32
_prepare_lock = threading.Lock()


def _store_engine(engine: Engine) -> Engine:
    """A task rather than scattered data, so that Dask can recompute it when its worker dies."""
    return engine


def _run_on_worker(engine: Engine, shard: Shard) -> pd.DataFrame:
    with _prepare_lock:
        engine.prepare()
    return engine.run_shard(shard)


@contextmanager
def connect_cluster(scheduler: Any, engine: Engine) -> Iterator[tuple[Callable[[Shard], pd.DataFrame], int]]:
    """Yield a function that runs a shard on the cluster, and the number of concurrent calls that saturates it.

    `scheduler` is an address or a Dask cluster object.
    """
    distributed = import_optional("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        with show_progress("Waiting for a Dask worker"):
            client.wait_for_workers(1)
        engine_future = client.submit(_store_engine, engine, pure=False)

        def run_shard(shard: Shard) -> pd.DataFrame:
            try:
                return client.submit(_run_on_worker, engine_future, shard, pure=False).result()
            except distributed.KilledWorker:
                raise InputError(
                    f"items {shard.start} to {shard.stop} killed every Dask worker that tried them: check the "
                    "workers' memory and time limits"
                ) from None

        yield run_shard, max(_MIN_CONCURRENCY, 2 * sum(client.nthreads().values()))
