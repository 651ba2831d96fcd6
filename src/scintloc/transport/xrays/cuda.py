"""The CUDA driver of X-ray transport. Each thread emits a subset of the source's photons, from its own stream."""

import numpy as np

from scintloc.runtime.cuda import copy_to_gpu, import_numba_cuda, launch_kernel
from scintloc.transport.deposits import COLUMN_COUNT
from scintloc.transport.random import start_stream
from scintloc.transport.xrays.photon import BUFFER_ROWS, Workspace, World
from scintloc.transport.xrays.source import EVENT_COLUMNS, Emitter, EventBuffer, emit_photons

cuda = import_numba_cuda()

THREAD_SHIFT = 41  # in a stream's part, the thread index lies above the bits that pieces and the readout use


def expose_on_gpu(
    setup: tuple, source: np.ndarray, emitted: int, key: tuple[int, int, int], thread_count: int
) -> np.ndarray:
    """The rows of EVENT_COLUMNS. `setup` is the first six arguments of the CPU driver.

    The kernel runs twice: to count each thread's rows and events, and to write them at that thread's offset. The
    order of the rows therefore does not depend on scheduling.
    """
    scene, tables, electrons, light, emitter, half_size = setup
    arguments = copy_to_gpu((World(scene, tables, electrons, light, half_size), emitter, source, emitted, key))

    def launch_pass(offsets: np.ndarray) -> tuple:
        rows = cuda.device_array((int(offsets[-1, 0]) + 1, len(EVENT_COLUMNS)))
        counts = cuda.device_array((thread_count, 2), np.int64)
        launch_kernel(_emit_in_threads, thread_count, *arguments, copy_to_gpu(offsets), rows, counts)
        return rows, counts

    offsets = np.zeros((thread_count + 1, 2), np.int64)
    offsets[1:] = np.cumsum(launch_pass(offsets)[1].copy_to_host(), axis=0)
    return launch_pass(offsets)[0].copy_to_host()[:-1]


def _emit_in_threads(
    world: World,
    emitter: Emitter,
    source: np.ndarray,
    emitted: int,
    key: tuple[int, int, int],
    offsets: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`offsets` holds each thread's first row and first event."""
    thread, thread_count = cuda.grid(1), len(counts)
    if thread >= thread_count:
        return
    stream, tally = cuda.local.array(1, np.uint64), cuda.local.array((BUFFER_ROWS, 3), np.float64)
    workspace = Workspace(stream, tally, cuda.local.array((BUFFER_ROWS, COLUMN_COUNT), np.float64))
    start_stream(stream, key[0], key[1], key[2] + ((thread + 1) << THREAD_SHIFT))
    photons = emitted // thread_count + (1 if thread < emitted % thread_count else 0)
    counts[thread, 0], counts[thread, 1] = 0, offsets[thread, 1]
    events = EventBuffer(rows[offsets[thread, 0] : offsets[thread + 1, 0]], counts[thread])
    emit_photons(world, emitter, workspace, events, source, photons)
