import math
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expn
from with_geant4 import needs_geant4

from scintloc import InputError, audit, geant4, load_detector, simulate
from scintloc.response.light_map import light_map
from scintloc.simulation.exposures import create_exposure_job
from scintloc.simulation.geant4 import array_engine, pool
from scintloc.simulation.geant4.array_engine import ArrayEngine, compute_bounding_cones

MUONS = {"particle": "mu-", "energy": "4GeV", "engine": "geant4", "seed": 1, "workers": 1}
PLASTIC = {"density": "1.125 g/cm3", "refractive_index": 1.58, "light_yield": "9000 photons/MeV"}
POSITIONS = {"r_mm": [40, 60, 60], "theta_deg": [50, 0, 20], "phi_deg": [200, 0, 0], "emitted": [2500, 40, 60]}


def build_index_matched_plate(size, thickness, faces, finish=None, **changes):
    """The sensors have the plate's refractive index, so all light that reaches one enters it."""
    return {
        "kind": "plate",
        "shape": {"size": size},
        "thickness": thickness,
        "scintillator": {"name": "PVT", "refractive_index": 1.49, **changes},
        "finish": finish or {},
        "sensors": [{"name": f"s{index}", "face": face} for index, face in enumerate(faces)],
    }


def compute_light_per_mev(table):
    return table.filter(regex=r"^s\d").to_numpy().sum() / table["true_deposit_mev"].sum()


@given(st.tuples(*[st.floats(-300, 300)] * 3))
def test_bounding_cone_contains_detector(source):
    geometry = load_detector("yso-array").geometry
    (axis,), (half_angle,) = compute_bounding_cones(geometry, np.array([source]))
    low, high = geometry.bounds
    rays = low + (high - low) * np.array(list(product((0, 0.3, 1), repeat=3))) - source
    assert np.all(rays @ axis >= np.linalg.norm(rays, axis=1) * math.cos(half_angle) - 1e-9)


@given(st.lists(st.integers(0, 3_000_000), min_size=1, max_size=12), st.booleans())
def test_shards_partition_photons_and_have_unique_seeds(emitted, cone):
    positions = pd.DataFrame({"r_mm": 200, "theta_deg": 30, "phi_deg": 0, "emitted": emitted})
    shards = ArrayEngine(create_exposure_job(load_detector("yso-array"), positions, seed=1), cone=cone).plan_shards()
    assert sum(shard.primaries for shard in shards) == sum(emitted)
    assert [item for s in shards if s.part == 0 for item in range(s.start, s.stop)] == list(range(len(emitted)))
    assert len({shard.seed for shard in shards}) == len(shards)


def test_excessive_shard_count_is_rejected():
    job = create_exposure_job(load_detector("yso-array"), POSITIONS | {"emitted": [1e14] * 3}, seed=1)
    with pytest.raises(InputError, match="above the limit"):
        ArrayEngine(job).plan_shards()


@needs_geant4
def test_exposures_are_reproducible_and_match_fast_engine(tmp_path, monkeypatch):
    monkeypatch.setattr(array_engine, "SHARD_SECONDS", 0.2)
    options = {"engine": "geant4", "cone": True}
    table = simulate("yso-array", POSITIONS, **options, seed=1, workers=1, out=tmp_path / "one.parquet")
    simulate(repeat=tmp_path / "one.parquet", workers=2, out=tmp_path / "two.parquet")
    assert (tmp_path / "one.parquet").read_bytes() == (tmp_path / "two.parquet").read_bytes()
    assert len(table.attrs["provenance"]["manifest"]["shards"]) > 3
    assert audit(tmp_path / "one.parquet").attrs["verdict"] == "pass"

    fast = simulate("yso-array", POSITIONS | {"emitted": [250_000] * 3}, seed=1)
    assert dict(table.dtypes) == dict(fast.dtypes)
    actual, expected = (
        result.filter(like="hits_").to_numpy()[0].reshape(2, 6, 2, 6).sum(axis=(1, 3)) for result in (table, fast)
    )
    assert np.all(np.abs(actual - expected / 100) < 4 * np.sqrt(expected / 100))
    assert actual.argmax() == 0  # the source is towards −x and −y


@needs_geant4
def test_yttrium_fluorescence_escapes():
    """Production cuts above the K edge would remove the peak at 22.16 − 14.96 keV."""
    source = {"r_mm": [300], "theta_deg": [0], "phi_deg": [0], "emitted": [300_000]}
    hits = simulate(
        "yso-array", source, line="22.16keV", engine="geant4", cone=True, light="off", per_event=True, seed=1
    )
    assert 0.10 < hits["true_deposit_kev"].between(7.1, 7.4).mean() < 0.22


@needs_geant4
def test_absorbed_light_does_not_scintillate():
    """A fraction (1 − 2 E₃(τ)) / 2τ leaves a slab. At this yield, light that scintillated again would add a fifth."""
    slab = build_index_matched_plate(
        "50 mm", "0.1 mm", ["+z", "-z"], light_yield="100000 photons/MeV", absorption_length="0.1 mm"
    )
    table = simulate(slab, **MUONS, events=30, region="10mm")
    assert compute_light_per_mev(table) == pytest.approx(1e5 * (1 - 2 * expn(3, 1)) / 2, rel=0.04)


@needs_geant4
def test_black_faces_return_no_light():
    """One face of a cube with uniform emission then receives a sixth of the light."""
    cube = build_index_matched_plate("10 mm", "10 mm", ["+z"], {"all": "black"}, light_yield="40 photons/MeV")
    table = simulate(cube, **MUONS, events=500, max_zenith="0deg")
    assert compute_light_per_mev(table) == pytest.approx(40 / 6, rel=0.05)


@needs_geant4
def test_ion_quenching_applies_to_traced_and_mapped_light():
    faces = ["+z", "-z", "+x", "-x", "+y", "-y"]
    slab = build_index_matched_plate("20 mm", "2 mm", faces, light_yield="1000 photons/MeV", birks="0.126 mm/MeV")
    options = MUONS | {"particle": "C-12", "energy": "100MeV/u", "events": 3, "max_zenith": "0deg", "region": "5mm"}
    traced = simulate(slab, **options)
    assert list(traced["true_path_mm"]) == pytest.approx([2] * 3, rel=1e-3)
    birks = 1000 / (1 + 0.126 * traced["true_deposit_mev"].mean() / 2)  # its δ-rays are too slow to leave the core
    assert compute_light_per_mev(traced) == pytest.approx(birks, rel=0.03)

    plate = load_detector({"base": "sspd", "scintillator": {"name": "PVT", "birks": "0.126 mm/MeV"}})
    mapped = simulate(plate, **options | {"region": "0mm"}, light="map")
    deposit, collected = mapped["true_deposit_mev"].mean(), light_map(plate).at(np.zeros(3)).sum()
    light = mapped[list(plate.channel_names)].sum(axis=1).mean()
    assert light == pytest.approx(1e4 * collected * deposit / (1 + 0.126 * deposit / 6.7), rel=0.02)


@needs_geant4
def test_worker_failure_loses_only_its_shard(tmp_path, monkeypatch):
    monkeypatch.setattr("scintloc.simulation.geant4.plate_engine.SHARD_SECONDS", 0.01)
    options = MUONS | {"events": 40, "light": "off"}
    uninterrupted, send_request, request_seeds = simulate("sspd-stack", **options), pool.Worker.send_request, []

    def kill_on_third_request(self, request):
        request_seeds.append(request.seed)
        if len(request_seeds) == 3:
            self.process.kill()
        return send_request(self, request)

    monkeypatch.setattr(pool.Worker, "send_request", kill_on_third_request)
    with pytest.raises(InputError, match=r"(?s)ended on a signal: Killed.*of 5 shards are saved"):
        simulate("sspd-stack", **options, out=tmp_path / "muons.csv")
    pd.testing.assert_frame_equal(simulate("sspd-stack", **options, out=tmp_path / "muons.csv"), uninterrupted)
    assert len(request_seeds) == 6


@needs_geant4
def test_abort_raises_error_with_geant4_message(tmp_path, monkeypatch):
    (tmp_path / "EMLOW8.8").mkdir()
    monkeypatch.setenv("G4LEDATA", str(tmp_path / "EMLOW8.8"))
    with pytest.raises(InputError, match=r"(?s)Geant4 aborted.*EMLOW8\.8"):
        simulate({"base": "sspd", "name": "on damaged data"}, **MUONS, events=1)


@needs_geant4
def test_gdml_contains_every_solid_with_unique_name(tmp_path):
    detector = load_detector({"base": "sspd", "scintillator": {"formula": "C9H10", "name": '<"5 & 6">', **PLASTIC}})
    geant4(detector, gdml=tmp_path / "plate.gdml")
    document = ElementTree.parse(tmp_path / "plate.gdml")
    assert len(document.findall(".//physvol")) == len(detector.geometry.solids) + 1
    assert len(document.findall(".//skinsurface")) >= 2
    names = [item.get("name") for group in ("define", "materials", "solids") for item in document.find(group)]
    assert len(set(names)) == len(names)
    assert "1.1" in {density.get("value")[:3] for density in document.findall(".//material/D")}
