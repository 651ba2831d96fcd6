# %% [markdown]
# # Locating an X-ray source with a pixel array
#
# This script runs as it is. VS Code, and Jupyter with Jupytext, open it as a notebook. All data are simulated.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import scintloc

print(scintloc.show("yso-array"))

# %% [markdown]
# Simulate one exposure to a source 200 mm away and 35° off the axis. The pixels nearer to the source count more X-rays.

# %%
position = pd.DataFrame({"r_mm": [200], "theta_deg": [35], "phi_deg": [60], "emitted": [1_000_000]})
exposure = scintloc.simulate("yso-array", position, seed=1)
counts = exposure.filter(like="hits_").to_numpy().reshape(12, 12)

figure, axes = plt.subplots()
figure.colorbar(axes.imshow(counts, origin="lower"), label="X-rays counted")
axes.set(xlabel="column", ylabel="row")

# %% [markdown]
# A `Locator` prepares the detector's response once. `ideal=True` states that there is no background.

# %%
locator = scintloc.Locator("yso-array", ideal=True, distance="100mm:1m")
print(locator.predict(exposure)[["theta_deg", "phi_deg", "cone_deg", "r_mm", "r_low_mm", "r_high_mm", "status"]])

# %% [markdown]
# The posterior shows that the errors of the distance and the polar angle are correlated. A source that
# is further off the axis must be nearer to give the same total count.

# %%
posterior = locator.compute_posterior(exposure)
posterior.plot(["r_mm", "theta_deg", "phi_deg"])
samples = posterior.draw_samples(2000, seed=1)
correlation = samples["r_mm"].corr(samples["theta_deg"])
print(posterior, f"\nCorrelation of distance and polar angle: {correlation:.2f}")
assert correlation < -0.8

# %% [markdown]
# The bare counts do not say how many photons were emitted. The distance then comes from the pattern alone, and is far
# less certain.

# %%
intervals = {
    "strength stated": posterior.compute_interval("r_mm"),
    "strength unknown": locator.compute_posterior(counts).compute_interval("r_mm"),
}
for label, (low, high) in intervals.items():
    print(f"{label}: {low:.0f} to {high:.0f} mm")
assert np.ptp(intervals["strength unknown"]) > 3 * np.ptp(intervals["strength stated"])

# %% [markdown]
# Finally, check the error bars on 300 sources. Each coverage should be 90%, within its interval.

# %%
generator = np.random.default_rng(1)
distances = np.exp(generator.uniform(np.log(100), np.log(1000), 300))
positions = {
    "r_mm": distances,
    "theta_deg": np.degrees(np.arccos(generator.uniform(0, 1, 300))),
    "phi_deg": generator.uniform(0, 360, 300),
    "emitted": np.full(300, 1_000_000),
}
metrics = scintloc.evaluate(locator.predict(scintloc.simulate("yso-array", positions, seed=2)))
coverage = metrics[metrics["metric"].str.contains("coverage")].head(2)
print(coverage[["metric", "value", "low", "high"]])
plt.show()
