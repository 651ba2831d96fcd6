"""An array's model composed with its calibration, as `locate --model --calibration` applies the two."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from scintloc.io.exposures import Exposures
from scintloc.response.array_calibration import ArrayCalibration
from scintloc.runtime.errors import InputError
from scintloc.sources.corrections import MAX_BACKGROUND_FRACTION, convert_to_nominal


class CalibratedArray:
    """Its inputs are raw values, and the live time that scales the background to subtract."""

    def __init__(self, model: Any, calibration: ArrayCalibration) -> None:
        if len(calibration.labels) > 1:
            raise InputError(
                f"the calibration is of {len(calibration.labels)} detectors: calibrate the one to export alone"
            )
        if calibration.quantity.replace("adc", "light") != model.quantity:
            raise InputError(
                f"the model learned from {model.quantity}, but the calibration is of {calibration.quantity}"
            )
        self.model, self.calibration = model, calibration
        channels = tuple(f"{calibration.quantity}_{pixel}" for pixel in range(model.detector.channel_count))
        self.inputs = {"counts": channels, "emitted": ("emitted",), "live_time": ("live_time_s",)}
        self.statuses = (*model.statuses, "background not modelled")
        tables = np.stack(
            [calibration.state, calibration.efficiency, calibration.gain, calibration.pedestal, calibration.background]
        )
        self.key = hashlib.sha256(tables.tobytes()).hexdigest()[:16]

    def get_examples(self) -> dict[str, np.ndarray]:
        calibration, examples = self.calibration, self.model.get_examples()
        counts = calibration.pedestal + calibration.gain * (
            calibration.efficiency * examples["counts"] + calibration.background
        )
        return {**examples, "counts": counts.round(), "live_time": np.ones((len(counts), 1))}

    def compute(self, counts: np.ndarray, emitted: np.ndarray, live_time: np.ndarray) -> dict[str, np.ndarray]:
        signal, missing = self.calibration.convert_readings(counts), np.full(len(counts), np.nan)
        raw = Exposures(signal, self.calibration.quantity, emitted[:, 0], live_time[:, 0], missing, pd.DataFrame())
        nominal, background_fraction = convert_to_nominal(raw, self.calibration, self.model.detector, ideal=False)
        results = self.model.compute(nominal.counts, emitted)
        return results | {
            "status": np.where(background_fraction > MAX_BACKGROUND_FRACTION, len(self.statuses) - 1, results["status"])
        }
