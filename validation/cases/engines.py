"""The detectors and sources on which the two engines are compared."""

from pathlib import Path
from typing import Any, NamedTuple

EXAMPLES = Path(__file__).parents[2] / "examples"


class Case(NamedTuple):
    detector: Any
    events: int
    source: dict[str, Any]
    estimator: bool = False


def _build_layer(
    material: str, thickness: str, kind: str = "black", reflectivity: str = "0%", gap: bool = False
) -> dict:
    finish = {"kind": kind, "reflectivity": reflectivity, "air_gap": gap}
    return {"material": material, "thickness": thickness, "finish": finish}


def _build_array(side: int, scintillator: str, size: str, thickness: str, *layers: dict, **fields: Any) -> dict:
    """The same layers form each pixel's wrapping and window."""
    shape = {"rows": side, "columns": side, "size": size, "thickness": thickness}
    return {"kind": "array", **shape, "scintillator": scintillator, "wrapping": layers, "window": layers, **fields}


def _build_beam(particle: str, energy: str) -> dict[str, str]:
    return {"particle": particle, "energy": energy}


_TAPE = _build_layer("PTFE", "0.2 mm", "diffuse", "96%", gap=True)
_FILM = _build_layer("ESR", "0.065 mm", "mirror", "98%", gap=True)
_POWDER = _build_layer("MgO", "1 mm", "diffuse", "95%")
_QUENCHED = {"name": "PVT", "birks": "0.126 mm/MeV"}
_BIRKS = {"base": "sspd", "scintillator": _QUENCHED}
_BARS = [
    {"material": "tungsten", "size": [f"{width} mm", "80 mm", "0.3 mm"], "centre": [f"{x} mm", "0 mm", "-10 mm"]}
    for x, width in ((-33, 5), (-21, 9), (-6, 4), (4, 7), (19, 3), (31, 10))
]
_MUONS, _OXYGEN = _build_beam("mu-", "4GeV"), _build_beam("O-16", "18GeV")

CASES = {
    "yso-array, 11.6 keV": Case("yso-array", 80_000, {}, estimator=True),
    "yso-masked, 11.6 keV": Case("yso-masked", 50_000, {}),
    "sspd, muons": Case("sspd", 30_000, _MUONS, estimator=True),
    "sspd, oxygen": Case("sspd", 8_000, _OXYGEN),
    "sspd-stack, muons": Case("sspd-stack", 10_000, _MUONS),
    "Fe-55, thin CsI behind beryllium": Case(
        _build_array(6, "CsI", "4 mm", "0.5 mm", _FILM, window=[_FILM, _build_layer("beryllium", "0.1 mm")]),
        60_000,
        {"nuclide": "Fe-55"},
    ),
    "Pu-238, yso-array": Case("yso-array", 60_000, {"nuclide": "Pu-238"}),
    "Am-241, GAGG in foil": Case(_build_array(8, "GAGG", "3 mm", "3 mm", _FILM), 60_000, {"nuclide": "Am-241"}),
    "Am-241, unwrapped YSO": Case(
        _build_array(4, "YSO", "5 mm", "2 mm", pitch="5.5 mm"), 60_000, {"nuclide": "Am-241"}
    ),
    "Co-57, LYSO in tape": Case(_build_array(4, "LYSO", "6 mm", "5 mm", _TAPE), 50_000, {"nuclide": "Co-57"}),
    "Cs-137, thick CsI": Case(_build_array(4, "CsI", "12 mm", "25 mm", _TAPE), 50_000, {"nuclide": "Cs-137"}),
    "Cs-137, canned NaI cylinder": Case(
        _build_array(1, "NaI", "51 mm", "51 mm", _POWDER, _build_layer("aluminium", "0.5 mm"), shape="cylinder"),
        40_000,
        {"nuclide": "Cs-137"},
    ),
    "59.5 keV, yso-array behind tungsten bars": Case(
        {"base": "yso-array", "absorbers": _BARS}, 60_000, {"line": "59.5keV"}
    ),
    "wrapped bar, muons": Case(EXAMPLES / "wrapped-bar.yaml", 15_000, _MUONS),
    "bare faces with Birks, oxygen": Case(_BIRKS | {"finish": {"sides": "black"}}, 6_000, _OXYGEN),
    "protons of 20 MeV that stop, with Birks": Case(_BIRKS, 10_000, _build_beam("proton", "20MeV")),
    "iron of 1 GeV/u, with Birks": Case(_BIRKS, 3_000, _build_beam("Fe-56", "1GeV/u")),
    "stack with Birks, protons of 50 MeV": Case(
        {"base": "sspd-stack", "plate": _BIRKS}, 6_000, _build_beam("proton", "50MeV")
    ),
}

# At or past the edge of what the fast engine is meant for. They are reported, with no target.
EDGE_CASES = {
    "α of 5.5 MeV, with Birks": Case(_BIRKS | {"medium": "vacuum"}, 2_000, _build_beam("alpha", "5.5MeV")),
    "oxygen of 10 MeV/u, with Birks": Case(_BIRKS, 2_000, _build_beam("O-16", "10MeV/u")),
    "muons of 100 GeV in 30 mm of BGO": Case(
        {"base": "sspd", "scintillator": "BGO", "thickness": "30 mm"}, 3_000, _build_beam("mu-", "100GeV")
    ),
    "Cs-137, BGO of 1 mm": Case(_build_array(8, "BGO", "3 mm", "1 mm", _POWDER), 15_000, {"nuclide": "Cs-137"}),
}
