"""A third-party module with one estimator of each sort, for each family of detectors."""

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.detector.plate import Plate
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import register_estimator
from scintloc.options.train import ArrayTrainingOptions, PlateTrainingOptions
from scintloc.particles.geometry import get_sensor_centres
from scintloc.particles.learned.data import create_training_set as create_plate_training_set
from scintloc.sources.learned.data import create_training_set


@register_estimator("brightest-pixel", PixelArray, "the azimuth of the pixel with the most counts")
class BrightestPixel(Estimator):
    def predict(self, batch, workers=None):
        x, y = self.detector.pixel_centres[batch.counts.argmax(axis=1)].T
        return pd.DataFrame({"phi_deg": np.degrees(np.arctan2(y, x)) % 360, "status": "ok"})


@register_estimator("brightest-sensor", Plate, "the position of the sensor with the most light")
class BrightestSensor(Estimator):
    def predict(self, batch, workers=None):
        x, y = get_sensor_centres(self.detector)[batch.readings.argmax(axis=1)].T
        return pd.DataFrame({"x_mm": x, "y_mm": y, "status": "ok"})


def compute_fractions(counts):
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@register_estimator(
    "ridge", Plate, "ridge regression on light fractions", train_options=PlateTrainingOptions, settings={"alpha": 0.01}
)
class Ridge(Estimator):
    def __init__(self, weights):
        self.weights = weights

    @classmethod
    def fit(cls, setup):
        events = create_plate_training_set(setup).train
        features = compute_fractions(events.readings)
        penalty = setup.settings["alpha"] * np.eye(features.shape[1])
        return cls(np.linalg.solve(features.T @ features + penalty, features.T @ events.xy))

    def predict(self, batch, workers=None):
        x, y = (compute_fractions(batch.readings) @ self.weights).T
        return pd.DataFrame({"x_mm": x, "y_mm": y, "status": "ok"})


@register_estimator("linear", PixelArray, "least squares on count fractions", train_options=ArrayTrainingOptions)
class Linear(Estimator):
    def __init__(self, weights):
        self.weights = weights

    @classmethod
    def fit(cls, setup):
        exposures = create_training_set(setup).train
        return cls(np.linalg.lstsq(compute_fractions(exposures.counts), exposures.direction)[0])

    def predict(self, batch, workers=None):
        x, y, _ = (compute_fractions(batch.counts) @ self.weights).T
        return pd.DataFrame({"phi_deg": np.degrees(np.arctan2(y, x)) % 360, "status": "ok"})
