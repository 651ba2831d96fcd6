"""`limit`, `locate` with the designed array, and the searches' surrogate scores against the full calculations."""

import subprocess
import sys

import numpy as np
import pandas as pd
from timing import measure_rate, print_ratio

import scintloc
from scintloc.io.spectra import resolve_spectrum
from scintloc.options.design import DesignOptions
from scintloc.particles.design.score import estimate_error
from scintloc.particles.limits import create_beam_prior
from scintloc.physics.materials import get_material
from scintloc.response.light_map_building import build_light_map
from scintloc.response.xray import xray_response
from scintloc.response.xray_tables.build import build_response_tables
from scintloc.sources.design.absorbers import Envelope
from scintloc.sources.design.mask import search_mask
from scintloc.sources.design.shadow_score import ShadowScore
from scintloc.sources.limits.field_of_view import create_field_of_view


def run_command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "scintloc", *arguments], check=True, capture_output=True)


for name in ("yso-array", "yso-masked", "sspd"):
    measure_rate(f"scintloc limit {name}, tables cached", 1, "runs", lambda name=name: run_command("limit", name))

bare, masked, plate = map(scintloc.load_detector, ("yso-array", "yso-masked", "sspd-8"))
defaults = DesignOptions(bare)
spectrum, prior = resolve_spectrum(bare), create_field_of_view(bare, defaults)
sources = prior.draw_sources(1000, np.random.default_rng(0))
positions = pd.DataFrame(sources, columns=["x_mm", "y_mm", "z_mm"]).assign(emitted=11 * np.sum(sources**2, axis=1) // 1)
exposures = scintloc.simulate(masked, positions, seed=0)
ideal = {"ideal": True, "distance": "100mm:1m", "max_polar": "80deg"}
measure_rate(
    "locate yso-masked --ideal", len(exposures), "exposures", lambda: scintloc.locate(masked, exposures, **ideal)
)

score, envelope = ShadowScore(xray_response(bare, spectrum), prior, 4000), Envelope.from_options(bare, defaults)
search = measure_rate(
    "a whole mask search", 1, "masks", lambda: search_mask(score, envelope, get_material("W"), 0.1, 0.5, 160, 0, 7.5)
)
full = measure_rate(
    "one mask's full response", 1, "masks", lambda: build_response_tables(masked, spectrum, "hits"), warm_up=False
)
print_ratio("whole searches in the time of one response", search, full)

muons = create_beam_prior(defaults)
surrogate = measure_rate(
    "a plate's quick score", 5, "plates", lambda: [estimate_error(plate, muons, seed) for seed in range(5)]
)
full = measure_rate("a plate's full light map", 1, "plates", lambda: build_light_map(plate), warm_up=False)
print_ratio("quick scores in the time of one light map", surrogate, full)
