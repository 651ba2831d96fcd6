"""`Reconstructor`: the reusable form of `reconstruct`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import scintloc.particles.analytic  # noqa: F401  (it registers the methods analytic and centroid)
from scintloc.detector.loading import load_kind
from scintloc.detector.plate import PlateDetector
from scintloc.estimators.registry import DEFAULT_METHOD, get_method, load_model
from scintloc.inference.posterior import Posterior
from scintloc.io.events import Events, read_events
from scintloc.io.exposures import join_results
from scintloc.io.printable import Printable, Summary
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import TableLike, restore_index, write_batches
from scintloc.options.base import accept_init_options
from scintloc.options.reconstruct import ReconstructorOptions
from scintloc.particles.estimator_setup import EventSetup
from scintloc.particles.posterior.estimator import PosteriorEstimator
from scintloc.particles.prior import parse_event_prior
from scintloc.response.plate_calibration import load_plate_calibration
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import get_worker_count


class Reconstructor(Printable):
    """Reconstructs hits in a plate, or tracks through a stack, with one detector, prior and method.

    Attributes
    ----------
    detector : PlateDetector
        The loaded description.
    prior : EventPrior
        The prior in use: a model's own, or else that of the options.
    calibration : PlateCalibration or None
        The loaded calibration.
    estimator : Estimator
        The fitted method, or the loaded model.
    provenance : dict
        The record that each table from `predict` has in its `attrs`.

    Examples
    --------
    >>> reconstructor = scintloc.Reconstructor("sspd", particle="mu-")
    >>> hits = reconstructor.predict([[230, 520, 270, 190], [300, 310, 290, 305]])
    >>> posterior = reconstructor.compute_posterior([230, 520, 270, 190])
    """

    @accept_init_options(ReconstructorOptions)
    def __init__(self, options: ReconstructorOptions) -> None:
        """Validate the options, and fit the method or load the model.

        The posterior is fitted once per detector, calibration, prior and effort, and is then read from the cache. The
        smaller fit without a prior is made when an event first contradicts the prior.
        """
        detector = load_kind(options.detector, PlateDetector, "reconstruct")  # type: ignore[type-abstract]
        prior = parse_event_prior(options.particle, options.energy, options.max_zenith, options.region)
        if options.method is not None and options.model is not None:
            raise InputError("give a method or a model, not both: a model file records its own method")
        self._workers = get_worker_count(options.workers)
        self._event_shapes = (detector.channel_count,), (1, detector.channel_count)
        calibration = None if options.calibration is None else load_plate_calibration(options.calibration, detector)
        settings: dict[str, Any] = prior.to_options()
        if options.model is None:
            method = get_method(detector, options.method or DEFAULT_METHOD)
            estimator = method.fit(EventSetup(detector, prior, calibration, options))
            settings |= {"incidence": prior.incidence, "effort": options.effort}
        else:
            estimator = load_model(options.model, detector)
            prior = estimator.prior or prior
            if ignored := [name for name, value in settings.items() if value not in (None, prior.to_options()[name])]:
                message = f"a model keeps the prior that it was trained on: {', '.join(ignored)} not used"
                warnings.warn(message, stacklevel=3)
            settings = {"model": estimator.record}
        if calibration is not None and estimator.handles_calibration:
            estimator = estimator.with_calibration(calibration)
        self.detector, self.prior, self.calibration, self.estimator = detector, prior, calibration, estimator
        settings = {"calibration": calibration and calibration.key, "method": estimator.method, **settings}
        self.provenance = build_provenance("reconstruct", detector, settings=settings)

    def predict(self, readings: TableLike) -> pd.DataFrame:
        """Reconstruct each event.

        Parameters
        ----------
        readings : path, DataFrame, mapping or array
            A row per event and a column per sensor, or a single event. An array's columns are in the order of
            `detector.channel_names`. NaN marks a sensor that was not read.

        Returns
        -------
        pandas.DataFrame
            The table that `reconstruct` returns: the input's other columns, then the hit or track in mm and degrees,
            the deposit in MeV and the LET in MeV/mm, with their 90% error bars, and `status`.
        """
        results = write_batches(map(self.predict_batch, self._read_events(readings)), None, self.provenance)
        return restore_index(results, readings)

    def predict_batch(self, batch: Events) -> pd.DataFrame:
        """Return the rows of `predict` for one batch from `scintloc.io.events.read_events`."""
        readings = batch.readings
        if self.calibration is not None and not self.estimator.handles_calibration:
            readings = self.calibration.to_nominal(readings)
        results = self.estimator.predict_checked(Events(readings, batch.other_columns), self._workers)
        return join_results(batch.other_columns, results)

    def compute_posterior(self, readings: TableLike | pd.Series) -> Posterior:
        """Sample the posterior of one event.

        Parameters
        ----------
        readings : array, Series or any input of `predict`
            Exactly one event.

        Returns
        -------
        Posterior
            Weighted samples of `x_mm` and `y_mm` at z = 0, `theta_deg` and `phi_deg` for a stack, and `deposit_mev`
            and `let_mev_per_mm` where the row from `predict` has them. The samples reproduce that row's estimates and
            error bars, and `status` is the row's. Deposit and LET are marginals, independent of the other columns.
            `log_evidence` is NaN for a plate. For a stack, it omits a constant that depends on the prior.

        Raises
        ------
        InputError
            If the method is not `posterior`, if there is not exactly one event, or if it is `unread` or has
            `no signal`.
        """
        if not isinstance(self.estimator, PosteriorEstimator):
            raise InputError(f"the method {self.estimator.method} has no posterior: use method='posterior'")
        count = sum(len(batch := item) for item in self._read_events(readings))
        if count != 1:
            raise InputError(f"compute_posterior takes one event, but readings has {count:,}: select a row")
        return self.estimator.compute_posterior(batch.readings[0])

    def _read_events(self, readings: TableLike | pd.Series) -> Iterator[Events]:
        if isinstance(readings, pd.Series):
            readings = np.asarray(readings) if isinstance(readings.index, pd.RangeIndex) else pd.DataFrame([readings])
        # A valid array of one event skips the table reader, which takes longer than the reconstruction.
        if (
            type(readings) is np.ndarray  # not a masked array
            and readings.shape in self._event_shapes
            and readings.dtype.kind in "iuf"
            and 0 <= readings.min() <= readings.max() < np.inf
        ):
            return iter([Events.from_readings(np.array(readings, float, ndmin=2))])
        return read_events(readings, self.detector)

    def format_summary(self) -> Summary:
        options = {name: value for name, value in self.prior.to_options().items() if value}
        return [
            f"Reconstructor for {self.detector.name}, with {self.detector.channel_count} sensors",
            f"Method: {self.estimator.method}",
            f"Prior: {', '.join(f'{name} {value}' for name, value in options.items()) or 'any particle'}",
            f"Incidence: {self.prior.incidence}",
            f"Calibration: {self.calibration.key if self.calibration else 'none'}",
        ], {}
