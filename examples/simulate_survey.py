"""Write the files of docs/tutorials/unknown-source.md: runs of an imperfect yso-array, simulated by transport.

Its efficiencies are 85% of the description's, with a spread of 10%. Three pixels are dead and one is hot. The source
emits 0.1 photons of 11.6 keV per decay.
"""

import numpy as np
import pandas as pd

import scintloc

HITS = [f"hits_{pixel}" for pixel in range(144)]
YIELD = 0.1
generator = np.random.default_rng(4)
efficiency = np.clip(generator.normal(0.85, 0.085, 144), 0, 1)
efficiency[[17, 80, 121]] = 0
background_per_s = 0.1 * efficiency
background_per_s[58] = 4.0


def add_hits(rows: pd.DataFrame, sources: np.ndarray | None = None, activity: float = 0.0) -> pd.DataFrame:
    """Return `rows` with the hits from the background, and from any `sources` in the detector's frame."""
    hits = generator.poisson(np.outer(rows["live_time_s"], background_per_s))
    if sources is not None:
        positions = pd.DataFrame(sources, columns=["x_mm", "y_mm", "z_mm"])
        positions["emitted"] = np.round(activity * YIELD * rows["live_time_s"])
        hits += generator.binomial(scintloc.simulate("yso-array", positions, seed=len(rows))[HITS], efficiency)
    return pd.concat([rows, pd.DataFrame(hits, columns=HITS)], axis=1)


add_hits(pd.DataFrame({"live_time_s": [1200.0] * 3})).to_csv("background.csv", index=False)

sources = np.array([[0, 0, -150], [90, 0, -150], [-90, 0, -150], [0, 90, -150], [0, -90, -150], [0, 0, -250]])
runs = pd.DataFrame(sources, columns=["true_x_mm", "true_y_mm", "true_z_mm"]).assign(activity_bq=4e5, live_time_s=240.0)
add_hits(runs, sources, 4e5).to_csv("known-source.csv", index=False)

# The array looks down from six positions 250 mm above a bench. Bench A has 200 kBq on it, and bench B is clean.
origins = np.array([[x, y, 250] for y in (-100, 100) for x in (-250, 0, 250)])
poses = pd.DataFrame(origins, columns=["detector_x_mm", "detector_y_mm", "detector_z_mm"])
poses = poses.assign(detector_yaw_deg=0, detector_pitch_deg=0, detector_roll_deg=0, live_time_s=60.0)
bench_a = add_hits(poses.assign(survey="A"), np.array([130, 40, 0]) - origins, 2e5)
pd.concat([bench_a, add_hits(poses.assign(survey="B"))]).to_csv("benches.csv", index=False)
bench_a.iloc[[1]][["live_time_s", *HITS]].to_csv("one-exposure.csv", index=False)
