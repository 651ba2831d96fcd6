"""Kinds of detector that another package registers."""

from typing import Literal

import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc import InputError, load_detector
from scintloc.detector.array import PixelArray
from scintloc.detector.description import KINDS, Description, register_kind
from scintloc.detector.plate import Plate
from scintloc.detector.solids import Solid, make_rectangle
from scintloc.detector.stack import Stack
from scintloc.report.summary import describe_kind

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "30deg", "region": "30mm"}


class Tile(Plate):
    kind: Literal["tile"] = "tile"
    serial_number: int = 0


class Telescope(Stack):
    kind: Literal["telescope"] = "telescope"


class Camera(PixelArray):
    kind: Literal["camera"] = "camera"


class Cube(Description):
    records_events = False
    kind: Literal["cube"] = "cube"

    def build_solids(self):
        return [Solid("crystal", "crystal", make_rectangle(0, 9, 0, 9), 0, 9, self.medium, channel=0)]

    channel_count = property(lambda self: 1)
    channel_names = property(lambda self: ("hits_0",))


@describe_kind.register
def describe_tile(tile: Tile):
    yield from describe_kind.dispatch(Plate)(tile)
    yield "Serial number", str(tile.serial_number)


@pytest.fixture(autouse=True)
def registered_kinds(monkeypatch):
    KINDS.get_all()
    monkeypatch.setattr(KINDS, "_entries", dict(KINDS._entries))
    for kind in (Tile, Telescope, Camera, Cube):
        register_kind(kind)


@pytest.mark.parametrize(
    ("fields", "heading"),
    [
        ({"base": "sspd", "kind": "tile", "serial_number": 7}, "Serial number  7"),
        ({"base": "sspd-stack", "kind": "Telescope"}, "Plates"),
        ({"base": "yso-array", "kind": "camera"}, "Pixels"),
        ({"kind": "cube"}, "Channels"),
    ],
)
def test_show_describes_draws_and_round_trips_a_plugin_kind(tmp_path, fields, heading):
    assert heading in scintloc.show(fields, plot=tmp_path / "drawing.svg")
    (tmp_path / "copy.yaml").write_text(scintloc.show(fields, yaml=True), encoding="utf-8")
    assert load_detector(tmp_path / "copy.yaml") == load_detector(fields)


@pytest.mark.parametrize(("preset", "kind"), [("sspd", "tile"), ("sspd-stack", "telescope")])
def test_plate_subclass_simulates_and_reconstructs_like_its_base(preset, kind):
    results = []
    for detector in ({"base": preset, "kind": kind}, preset):
        events = scintloc.simulate(detector, events=20, seed=1, **MUONS)
        results.append(scintloc.reconstruct(detector, events, effort=0.1, **MUONS))
    pd.testing.assert_frame_equal(*results)


def test_array_subclass_simulates_and_locates():
    camera = {"base": "yso-array", "kind": "camera", "rows": 3, "columns": 3}
    position = {"r_mm": [20.0], "theta_deg": [40.0], "phi_deg": [30.0], "emitted": [1e6]}
    result = scintloc.locate(camera, scintloc.simulate(camera, position, seed=1))
    np.testing.assert_allclose(result.loc[0, ["r_mm", "theta_deg", "phi_deg"]].astype(float), [20, 40, 30], rtol=0.15)


def test_unsupported_command_raises_an_input_error():
    with pytest.raises(InputError, match="a detector of kind cube cannot read"):
        scintloc.convert({"kind": "cube"}, {"pixel": [0], "time_s": [1.0]})


def test_unknown_kind_lists_the_registered_kinds():
    with pytest.raises(InputError, match="one of array, camera, cube, plate, stack, telescope, tile"):
        load_detector({"kind": "sphere"})


def test_builtin_kind_cannot_be_replaced():
    class Unnamed(Plate):
        pass

    with pytest.raises(ValueError, match="already uses that name"):
        register_kind(Unnamed)
