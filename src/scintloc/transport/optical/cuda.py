"""The CUDA driver of the tracer. Each thread traces a few photons, from the streams that the CPU would use."""

import numpy as np

from scintloc.runtime.cuda import copy_to_gpu, import_numba_cuda, launch_kernel
from scintloc.transport.interpolation import find_interval
from scintloc.transport.optical.photon import LOSS_FATE_COUNT, find_containing_solid, trace_photon
from scintloc.transport.optical.tables import Optics
from scintloc.transport.vectors import get_vector

cuda = import_numba_cuda()

_PHOTONS_PER_THREAD = 64


def trace_on_gpu(
    optics: Optics, points: np.ndarray, photons: np.ndarray, items: np.ndarray, seed: int, counts: np.ndarray
) -> None:
    """A `Driver` for `trace_light`."""
    first_threads = np.concatenate([[0], np.cumsum(-(-photons // _PHOTONS_PER_THREAD))])
    if thread_count := int(first_threads[-1]):
        arguments = copy_to_gpu((optics, points, photons, items, first_threads, seed, counts))
        launch_kernel(_trace_in_threads, thread_count, *arguments)
        arguments[-1].copy_to_host(counts)


def _trace_in_threads(
    optics: Optics,
    points: np.ndarray,
    photons: np.ndarray,
    items: np.ndarray,
    first_threads: np.ndarray,
    seed: int,
    counts: np.ndarray,
) -> None:
    """Point i has the threads from `first_threads[i]` up to the next point's."""
    thread = cuda.grid(1)
    if thread >= first_threads[len(points)]:
        return
    point = find_interval(first_threads, thread)
    stream, local_losses = cuda.local.array(1, np.uint64), cuda.local.array(LOSS_FATE_COUNT, np.int64)
    local_losses[:] = 0
    position = get_vector(points, point)
    solid, first = find_containing_solid(optics.scene, position), (thread - first_threads[point]) * _PHOTONS_PER_THREAD
    for photon in range(first, min(first + _PHOTONS_PER_THREAD, photons[point])):
        fate = trace_photon(optics, stream, solid, position, seed, items[point], photon)
        if fate >= 0:
            cuda.atomic.add(counts, (point, fate), 1)
        else:
            local_losses[fate] += 1  # most photons are lost, and their threads would contend for one counter
    for fate in range(LOSS_FATE_COUNT):
        if local_losses[fate]:
            cuda.atomic.add(counts, (point, counts.shape[1] - LOSS_FATE_COUNT + fate), local_losses[fate])
