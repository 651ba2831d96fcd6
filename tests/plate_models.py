"""Small learned models of plates, each trained once for all the tests that use it."""

from functools import cache

import scintloc
from scintloc.io.events import Events

_SMALL_ENSEMBLE = {"trees": 40, "learning_rate": 0.12}
_SETTINGS = {
    "network": {"steps": 1500},
    "analytic": {},
    "lightgbm": _SMALL_ENSEMBLE,
    "xgboost": {"trees": 60, "learning_rate": 0.2},
    "hybrid": {"learners": 3, "trees": 15, "nodes": 3000},
    "probing": _SMALL_ENSEMBLE | {"nodes": 3000},
}


@cache
def train_plate_model(detector, method):
    return scintloc.train(detector, method=method, events=10_000, settings=_SETTINGS[method], seed=1, workers=1)


@cache
def simulate_muons(detector):
    return scintloc.simulate(detector, particle="mu-", energy="4GeV", events=3000, seed=2, workers=1)


def predict_events(model, events):
    return model.predict(Events.from_readings(events[list(model.detector.channel_names)].to_numpy(float)), 1)
