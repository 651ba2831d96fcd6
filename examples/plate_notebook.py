# %% [markdown]
# # Reconstructing muon hits in a plate
#
# This script runs as it is. VS Code, and Jupyter with Jupytext, open it as a notebook. All data are simulated.

# %%
import matplotlib.pyplot as plt
import numpy as np

import scintloc

print(scintloc.show("sspd"))

# %% [markdown]
# Simulate muons, and reconstruct them. A `Reconstructor` fits the posterior for this detector and prior once.

# %%
beam = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
events = scintloc.simulate("sspd", **beam, events=20_000, seed=1)
reconstructor = scintloc.Reconstructor("sspd", **beam)
hits = reconstructor.predict(events)
print(hits[["x_mm", "y_mm", "radius_mm", "deposit_mev", "status"]].head())

# %% [markdown]
# The four sensors are at the corners, so the error depends strongly on where the muon hits.

# %%
errors = np.hypot(hits["x_mm"] - hits["true_x_mm"], hits["y_mm"] - hits["true_y_mm"])
figure, axes = plt.subplots()
figure.colorbar(axes.hexbin(hits["true_x_mm"], hits["true_y_mm"], errors, gridsize=20), label="mean error (mm)")
axes.set(xlabel="true x (mm)", ylabel="true y (mm)", aspect="equal")

# %% [markdown]
# Each event has its own error bar, which contains the truth 90% of the time.

# %%
coverage = np.mean(errors <= hits["radius_mm"])
print(f"Radius from {hits['radius_mm'].min():.1f} to {hits['radius_mm'].max():.1f} mm, coverage {coverage:.1%}")
assert 0.88 < coverage < 0.92

# %% [markdown]
# A large radius usually means that the posterior has two modes: a hit at an edge gives nearly the same readings as one
# further inside, or as one at the adjacent edge.

# %%
ambiguous = hits.loc[hits["status"] == "ok", "radius_mm"].idxmax()
posterior = reconstructor.compute_posterior(events.loc[ambiguous])
posterior.plot(["x_mm", "y_mm"])
print(posterior, "\nTruth:", events.loc[ambiguous, ["true_x_mm", "true_y_mm"]].to_dict())
plt.show()
