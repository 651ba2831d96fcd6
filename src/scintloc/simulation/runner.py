"""Run an engine's shards, locally or on a cluster, and yield their rows in order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pandas as pd

from scintloc.runtime.threads import stream_ranges
from scintloc.simulation.checkpoint import Checkpoint
from scintloc.simulation.cluster import connect_cluster
from scintloc.simulation.engine import Engine, Shard
from scintloc.simulation.manifest import record_shards


def run_shards(
    engine: Engine, manifest: dict[str, Any], workers: int | None, scheduler: Any, checkpoint: Checkpoint | None
) -> Iterator[pd.DataFrame]:
    """Yield the output's rows in batches, and record the shards of each batch in `manifest`."""
    shards = engine.plan_shards()
    with ExitStack() as stack:
        run_shard: Callable[[Shard], pd.DataFrame] = engine.run_shard
        if scheduler is None:
            engine.prepare()
        else:
            run_shard, concurrency = stack.enter_context(connect_cluster(scheduler, engine))
            workers = workers or concurrency
        store = checkpoint if len(shards) > 1 else None
        if store:
            stack.enter_context(store.open_run(engine.job.seed, len(shards)))

        def get_result(index: int, _: int) -> pd.DataFrame:
            result = store.load_shard(index) if store else None
            if result is None:
                result = run_shard(shards[index])
                if store:
                    store.save_shard(index, result)
            return result

        results = []
        for stop, result in enumerate(stream_ranges(get_result, len(shards), 1, workers, "Simulating"), 1):
            results.append(result)
            if len(results) == shards[stop - 1].part_count:
                parts = shards[stop - len(results) : stop]
                rows, results = engine.assemble_rows(parts[0], results), []
                record_shards(manifest, parts, engine.configuration, rows)
                yield rows
