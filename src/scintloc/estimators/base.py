"""The interface that every estimator implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from scintloc.estimators.registry import load_model, save_model
from scintloc.options.train import MethodOptions
from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    from scintloc.io.tables import TableLike

_METADATA = ("method", "detector", "record", "summary")  # stored in the header, and not in the state


@dataclass(frozen=True, eq=False)
class Training:
    """The validated arguments of `train`, which `Estimator.fit` receives.

    `data` is None if the method must simulate its own. `settings` has all the method's settings, with the user's
    values in place of the defaults. `assumptions` receives the `quantity` and `spectrum` of the training data when
    they are created, and these become attributes of the model.
    """

    method: str
    detector: Any
    data: TableLike | None
    seed: int
    workers: int | None = None
    options: MethodOptions = field(default_factory=MethodOptions)
    settings: Mapping[str, Any] = field(default_factory=dict)
    assumptions: dict[str, Any] = field(default_factory=dict)


class Estimator[Batch](ABC):
    """Maps a batch of validated counts to one row of results each. Only `predict` must be implemented.

    `Batch` is `Exposures` for an array, and `Events` for a plate or a stack. Add a subclass to the commands with
    `scintloc.estimators.registry.register_estimator`.

    Attributes
    ----------
    method, detector, record
        The registered name, the detector's description and the provenance. They are set after `fit` and `load`.
    summary
        Statistics of the fit, such as the validation error. They are printed, and stored in the model file.
    quantity, spectrum, prior
        What the estimator was trained on, against which `locate` and `reconstruct` check their options. None accepts
        any value.
    handles_calibration
        If False, a calibration is applied to the readings before `predict`, which then receives those of the nominal
        detector. If True, `with_calibration` is called instead. An array's pedestals, gains and dead time are
        corrected in either case.
    """

    method: str = ""
    detector: Any
    record: dict[str, Any]
    summary: Mapping[str, Any] = {}
    quantity: Any = None
    spectrum: Any = None
    prior: Any = None
    handles_calibration: ClassVar[bool] = False

    @classmethod
    def fit(cls, setup: Any) -> Self:
        """Create the estimator for `setup.detector`.

        `train` passes a `Training`. If the method needs no training, `locate` or `reconstruct` passes its validated
        options, which include the prior and the calibration.
        """
        return cls()

    @abstractmethod
    def predict(self, batch: Batch, workers: int | None = None) -> pd.DataFrame:
        """Return the result columns in the batch's row order, with `status` last. Never read a `true_` column."""

    def predict_checked(self, batch: Any, workers: int | None = None) -> pd.DataFrame:
        """Call `predict`, and raise an `InputError` that names the method if its result is malformed."""
        results: Any = self.predict(batch, workers)
        if not isinstance(results, pd.DataFrame):
            problem = f"a {type(results).__name__}, not a data frame"
        elif len(results) != len(batch):
            problem = f"{len(results):,} rows for a batch of {len(batch):,}"
        elif "status" not in results:
            problem = "no status column"
        else:
            return results
        raise InputError(f"the method {self.method}: {type(self).__name__}.predict returned {problem}")

    def with_calibration(self, calibration: Any) -> Self:
        """Return the estimator to use on a calibrated instrument. Override it with `handles_calibration`."""
        return self

    def get_state(self) -> dict[str, Any]:
        """Return the values to store, by key: see `learning.serialisation.serialise`. Default: the attributes."""
        return {name: value for name, value in vars(self).items() if name not in _METADATA}

    @classmethod
    def from_state(cls, detector: Any, state: dict[str, Any]) -> Self:
        """Invert `get_state`. A ValueError, LookupError, TypeError or AttributeError is reported as a damaged file."""
        estimator = cls.__new__(cls)
        vars(estimator).update(state)
        return estimator

    def save(self, path: str | Path) -> None:
        """Write the model file, which `load` and the option `model` read."""
        save_model(self, path)

    @staticmethod
    def load(path: str | Path) -> Estimator:
        """Read the model file of any registered method."""
        return load_model(path)

    def format_summary(self) -> str:
        """Return the method, the detector, the seed and `summary`, as lines of text."""
        lines = [f"{name}: {value:{'.4g' * isinstance(value, float)}}" for name, value in self.summary.items()]
        return "\n".join([f"{self.method} for {self.detector.name} (seed {self.record['seed']})", *lines])

    def __repr__(self) -> str:
        return self.format_summary() if self.method else super().__repr__()
