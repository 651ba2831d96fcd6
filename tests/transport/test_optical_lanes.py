import platform
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plates import block

from scintloc.detector.loading import load_detector
from scintloc.runtime.jit import kernel
from scintloc.transport.optical.lanes import LANES, LANES_TYPE, emit_lanes, propagate_lanes
from scintloc.transport.optical.photon import find_containing_solid, trace_photon
from scintloc.transport.optical.tables import build_optics
from scintloc.transport.optics import trace_light
from scintloc.transport.vectors import get_vector

FINISHES = st.sampled_from(["bare", "black"]) | st.fixed_dictionaries(
    {"kind": st.sampled_from(["mirror", "diffuse"]), "reflectivity": st.floats(0.5, 1), "air_gap": st.booleans()}
)


@kernel
def _trace_with_scalar_code(optics, points, photons, items, seed, counts):
    stream = np.empty(1, np.uint64)
    for point in range(len(points)):
        position = get_vector(points, point)
        solid = find_containing_solid(optics.scene, position)
        for photon in range(photons[point]):
            counts[point, trace_photon(optics, stream, solid, position, seed, items[point], photon)] += 1


@given(st.integers(3, 9), FINISHES, FINISHES, st.integers(0, 2**63 - 1))
def test_vector_driver_matches_scalar_driver(sides, large, rim, seed):
    sensors = [{"name": "side", "face": "side1"}, {"name": "top", "face": "+z", "size": "3 mm"}]
    shape, finish = {"sides": sides, "width": "12 mm"}, {"large": large, "sides": rim}
    plate = block(thickness=3, index=1.7, absorption=60, shape=shape, finish=finish, sensors=sensors)
    stack = load_detector({"kind": "stack", "name": "pair", "plate": plate, "count": 2, "pitch": "4 mm"})
    points, photons = np.random.default_rng(seed).uniform(-4, 4, (8, 3)), [0, 1, 7, LANES, 3 * LANES + 1, 50, 50, 50]
    counts, fates = trace_light(stack.geometry, points, photons, seed)
    expected = trace_light(stack.geometry, points, photons, seed, driver=_trace_with_scalar_code)
    assert sum(fates).tolist() == photons
    assert (counts == expected[0]).all() and np.array_equal(fates, expected[1])


def test_counts_depend_only_on_seed_and_item():
    geometry, points = load_detector("sspd").geometry, np.random.default_rng(0).uniform(-3, 3, (6, 3))
    all_counts = trace_light(geometry, points, 999, seed=5)[0]
    assert (trace_light(geometry, points[[4, 1]], 999, seed=5, items=[4, 1])[0] == all_counts[[4, 1]]).all()
    assert (trace_light(geometry, points, 999, seed=6)[0] != all_counts).any()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_emission_and_flight_compile_to_vector_instructions():
    emit = kernel(
        lambda scratch, lane_count, new_count, position, first: emit_lanes(
            scratch[0], lane_count, new_count, 0, position, 1, 2, first
        )
    )
    propagate = kernel(lambda optics, scratch, lane_count: propagate_lanes(optics, 0, scratch[0], lane_count))
    scratch = np.zeros(1, LANES_TYPE)
    emit(scratch, 0, LANES, (0.0, 0.0, 0.0), 0)
    propagate(build_optics(load_detector("sspd").geometry), scratch, LANES)
    # The loop that searches for a side has a division, and the loop that folds the height has a rounding.
    for compiled, instruction in ((emit, "vsqrtpd"), (propagate, "vdivpd"), (propagate, "v(?:round|rndscale)pd")):
        assert re.search(rf"{instruction}\s.*%[yz]mm", compiled.inspect_asm(compiled.signatures[0])), instruction
    assert "vcvttsd2si" not in propagate.inspect_asm(propagate.signatures[0]), (
        "without AVX-512, an integer floor goes lane by lane"
    )
