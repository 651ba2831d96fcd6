# %% [markdown]
# # Fitting tracks through a stack of plates
#
# This script runs as it is. VS Code, and Jupyter with Jupytext, open it as a notebook. All data are simulated.

# %%
import matplotlib.pyplot as plt

import scintloc

print(scintloc.show("sspd-stack"))

# %% [markdown]
# Simulate muons through the five plates, and fit a track to each. A low `effort` shortens the first-use fit, with some
# loss of accuracy.

# %%
beam = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
events = scintloc.simulate("sspd-stack", **beam, events=5000, seed=1)
reconstructor = scintloc.Reconstructor("sspd-stack", **beam, effort=0.1)
tracks = reconstructor.predict(events)

# %% [markdown]
# A steep track leaves through a side and crosses fewer plates, so its direction is less certain.

# %%
cones = tracks.groupby("plates_hit")["cone_deg"].median()
print(cones)
assert cones[5] < cones[3] < cones[2]

figure, axes = plt.subplots()
figure.colorbar(axes.scatter("true_theta_deg", "theta_deg", 4, "plates_hit", data=tracks), label="plates hit")
axes.set(xlabel="true zenith angle (°)", ylabel="fitted zenith angle (°)")

# %% [markdown]
# This is the joint posterior of one track's position and direction.

# %%
index = tracks.index[(tracks["plates_hit"] == 5) & (tracks["true_theta_deg"] > 20)][0]
posterior = reconstructor.compute_posterior(events.loc[index])
posterior.plot(["x_mm", "y_mm", "theta_deg", "phi_deg"])
print(posterior, "\nTruth:", events.loc[index, ["true_x_mm", "true_y_mm", "true_theta_deg", "true_phi_deg"]].to_dict())
plt.show()
