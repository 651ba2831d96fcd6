# examples/plugin/example_estimator.py
from typing import Self

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.detector.plate import Plate
from scintloc.estimators.base import Estimator, Training
from scintloc.estimators.registry import register_estimator
from scintloc.io.events import Events
from scintloc.io.exposures import Exposures
from scintloc.options.train import PlateTrainingOptions
from scintloc.particles.learned.data import create_training_set


@register_estimator("brightest-pixel", PixelArray, "the azimuth of the pixel with the most counts")
class BrightestPixel(Estimator):
    def predict(self, batch: Exposures, workers: int | None = None) -> pd.DataFrame:
        x, y = self.detector.pixel_centres[batch.counts.argmax(axis=1)].T
        return pd.DataFrame({"phi_deg": np.degrees(np.arctan2(y, x)) % 360, "status": "ok"})


def compute_fractions(readings: np.ndarray) -> np.ndarray:
    return readings / np.maximum(readings.sum(axis=1, keepdims=True), 1)


@register_estimator("ridge", Plate, "ridge regression", train_options=PlateTrainingOptions, settings={"alpha": 0.01})
class Ridge(Estimator):
    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    @classmethod
    def fit(cls, setup: Training) -> Self:
        events = create_training_set(setup).train  # from the user's file, or simulated
        features = compute_fractions(events.readings)
        penalty = setup.settings["alpha"] * np.eye(features.shape[1])
        return cls(np.linalg.solve(features.T @ features + penalty, features.T @ events.xy))

    def predict(self, batch: Events, workers: int | None = None) -> pd.DataFrame:
        x, y = (compute_fractions(batch.readings) @ self.weights).T
        return pd.DataFrame({"x_mm": x, "y_mm": y, "status": "ok"})
