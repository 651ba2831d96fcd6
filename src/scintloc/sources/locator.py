"""`Locator`: read an array's counts, correct them, and infer each source."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.estimators.registry import DEFAULT_METHOD, get_method, register_estimator
from scintloc.inference.posterior import Posterior
from scintloc.io.exposures import Exposures, Quantity, join_results, read_exposures
from scintloc.io.input_file import WaitCallback
from scintloc.io.printable import Printable, Summary
from scintloc.io.surveys import group_rows, is_survey, join_exposures, read_labels, read_poses, select_constant_columns
from scintloc.io.tables import TableLike, estimate_row_count, get_source_name, restore_index, write_batches
from scintloc.options.base import accept_init_options
from scintloc.options.locate import LocatorOptions, PosteriorOptions
from scintloc.physics.units import ACTIVITY, TIME
from scintloc.response.dead_time import parse_timing
from scintloc.response.xray import xray_response
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.sources.corrections import MAX_BACKGROUND_FRACTION, ReadoutCorrection, convert_to_nominal
from scintloc.sources.estimator_setup import LocatorSetup, get_fitted_quantity
from scintloc.sources.exposure.estimator import ExposureEstimator

if TYPE_CHECKING:
    from scintloc.sources.survey.data import SurveyRows
    from scintloc.sources.survey.estimator import SurveyEstimator


@register_estimator(DEFAULT_METHOD, PixelArray, "the full posterior of direction and distance")
class _PosteriorMethod(ExposureEstimator):
    handles_calibration = True

    @classmethod
    def fit(cls, setup: LocatorSetup) -> Self:
        return cls(setup.response, setup.prior, **setup.get_assumptions())


class Locator(Printable):
    """Locates X-ray sources with one array. It is set up once, and then applied to any number of tables.

    Attributes
    ----------
    detector : PixelArray
        The loaded description.
    setup : LocatorSetup
        The validated options, with the spectrum, the prior, the calibration and the response.
    has_posterior : bool
        Whether `compute_posterior` is available, which it is for the default method.

    Examples
    --------
    >>> locator = scintloc.Locator("yso-array", nuclide="Pu-238")
    >>> results = locator.predict(counts)
    >>> posterior = locator.compute_posterior(counts[0])
    """

    @accept_init_options(LocatorOptions)
    def __init__(self, options: LocatorOptions) -> None:
        """Build the response, the search tables and the corrections.

        Without a `quantity`, the set-up is for hits. The set-up for light, or for surveys, is done on first use.
        """
        self._configure(options)
        if self.setup.table_quantity is None and options.background is not None:
            quantity = next(read_exposures(options.background, self.detector)).quantity
        else:
            quantity = self.setup.calibration.quantity
        if options.plane is None and self.detector.channel_count > 1:
            for labels in zip(self.setup.calibration.labels) if self._is_network else [()]:
                self._warm_up(quantity, labels)
        elif self.has_posterior:
            xray_response(self.detector, self.setup.spectrum, get_fitted_quantity(quantity))

    @classmethod
    def from_options(cls, options: LocatorOptions) -> Self:
        """Check the options, but defer the set-up until a table shows which quantity and estimator it needs."""
        locator = cls.__new__(cls)
        locator._configure(options)
        return locator

    def _configure(self, options: LocatorOptions) -> None:
        self.setup = LocatorSetup.from_options(options)
        self.detector, self.has_posterior = self.setup.detector, self.setup.method == DEFAULT_METHOD
        self._options, self._is_network = options, len(self.setup.calibration.labels) > 1
        self._timing = parse_timing(self.detector, options.dead_time, options.channel_dead_time, options.pulse_length)
        columns = {
            "emitted": options.emitted,
            "activity_bq": None if options.activity is None else ACTIVITY.parse(options.activity),
            "live_time_s": None if options.live_time is None else TIME.parse(options.live_time),
        }
        self._constant_columns = {name: value for name, value in columns.items() if value is not None}
        self._stages: dict[tuple[Quantity, tuple[str, ...], bool], tuple[ReadoutCorrection, Any]] = {}
        if options.shape is not None or options.plane is not None:
            self.setup.parse_survey_options()

    def predict(self, counts: TableLike) -> pd.DataFrame:
        """Locate the source of each exposure, or of each survey.

        Parameters
        ----------
        counts : path, data frame, series, mapping or array
            Any table that `locate` takes. An array has a row of channels, or a rows × columns matrix, per exposure.

        Returns
        -------
        pandas.DataFrame
            The table that `locate` returns.
        """
        batch, results = self.process_table(counts)
        return results if self.is_survey(batch) else restore_index(results, counts)

    def compute_posterior(self, counts: TableLike) -> Posterior:
        """Compute the posterior of one exposure, or of one survey.

        Parameters
        ----------
        counts : array, series, data frame or path
            One exposure: a 1-D array, a rows × columns matrix, a series or a table of one row. Or all the rows of
            one survey.

        Returns
        -------
        Posterior
            Weighted samples of the source's position in mm, with the evidence.

        Raises
        ------
        InputError
            If `counts` has several exposures or surveys, or no counts, or if the method has no posterior.
        """
        if not self.has_posterior:
            raise InputError(f"the method {self.setup.method} has no posterior: use predict, or omit model and method")
        origin = get_source_name(counts)
        batch = join_exposures(self.read_batches(counts), origin)
        if not self.is_survey(batch):
            _require_one(len(batch), "exposure", origin)
            return self.compute_detail(batch, 0, origin)
        estimator, rows, _ = self._correct_surveys(batch, origin)
        _require_one(rows.surveys.max() + 1, "survey", origin)
        if (posterior := estimator.compute_detail(rows, 0).posterior) is None:
            raise InputError(f"no source is detected in {origin}, so it has no posterior: predict gives an upper limit")
        return posterior

    def process_table(
        self, counts: TableLike, out: str | Path | None = None, keep: bool = True
    ) -> tuple[Exposures, pd.DataFrame]:
        """Stream `counts` through `predict_batch` to `out`. Returns the first batch that was read, and the results."""
        origin, batches = get_source_name(counts), self.read_batches(counts)
        first = next(batches)
        if surveys := self.is_survey(first):
            first = join_exposures(chain([first], batches), origin)

        def predict_batches() -> Iterator[pd.DataFrame]:
            with show_progress("" if surveys else "Locating", estimate_row_count(counts)) as advance:
                for batch in chain([first], batches):
                    yield self.predict_batch(batch, origin)
                    advance(len(batch))

        return first, write_batches(predict_batches(), out, self.build_provenance(first), keep)

    def read_batches(self, counts: TableLike, wait: WaitCallback = None) -> Iterator[Exposures]:
        """Read `counts`, with the columns that the options `emitted`, `activity` and `live_time` supply."""
        if isinstance(counts, pd.Series) and counts.index.inferred_type == "string":
            counts = counts.to_frame().T.infer_objects()
        return read_exposures(
            counts, self.detector, self.setup.table_quantity, wait=wait, constant_columns=self._constant_columns
        )

    def is_survey(self, batch: Exposures) -> bool:
        """Whether `batch` is fitted as surveys. With `plane` and no pose or `survey` column, each row is a survey."""
        return self._options.plane is not None or is_survey(batch.other_columns)

    def predict_batch(self, batch: Exposures, origin: str = "the table") -> pd.DataFrame:
        """Return the input columns and the results. `batch` must contain every row of each of its surveys."""
        if self.is_survey(batch):
            estimator, rows, statuses = self._correct_surveys(batch, origin)
            results = estimator.predict(rows, self._options.workers)
            worst_statuses = pd.Series(statuses).groupby(rows.surveys).max().to_numpy()
            return join_results(
                select_constant_columns(batch.other_columns, rows.surveys), _override_status(results, worst_statuses)
            )
        if not self._is_network:
            return join_results(batch.other_columns, self._predict_exposures(batch, origin))
        groups = group_rows(read_labels(batch.other_columns, "detector", origin)[0])
        parts = [self._predict_exposures(batch.take(rows), origin).set_axis(rows) for rows in groups]
        return join_results(batch.other_columns, pd.concat(parts).sort_index())

    def compute_detail(self, batch: Exposures, index: int, origin: str = "the table") -> Any:
        """Return the posterior behind row `index` of `predict_batch(batch)`, with the fit that a report draws."""
        if self.is_survey(batch):
            estimator, rows, _ = self._correct_surveys(batch, origin)
            return estimator.compute_detail(rows, index)
        estimator, exposure, _ = self._correct_exposures(batch.take(np.array([index])), origin)
        return estimator.compute_posterior(exposure, 0)

    def build_provenance(self, batch: Exposures) -> dict[str, Any]:
        """Return the provenance record for the results of the table that starts with `batch`."""
        return self.setup.build_provenance(batch.quantity, self.is_survey(batch))

    def format_summary(self) -> Summary:
        setup = self.setup
        settings = setup.build_provenance(setup.calibration.quantity, self._options.plane is not None)["settings"]
        settings |= {"line": None, "model": None, "calibration": setup.calibration.record and "fitted"}
        if setup.model:
            settings = {name: value for name, value in settings.items() if name not in vars(PosteriorOptions())}
        settings = {"spectrum": setup.spectrum.name} | self._constant_columns | settings
        lines = (f"{name}: {value}" for name, value in settings.items() if value is not None)
        return [f"Locator for {self.detector.name}", *lines], {}

    def _warm_up(self, quantity: Quantity, labels: tuple[str, ...]) -> None:
        """Build the stages for single exposures. Fit an empty and a flat exposure, to load the kernels and tables."""
        correction, estimator = self._get_stages(quantity, labels, False, "the calibration")
        if self.has_posterior:
            counts = np.outer([0, correction.signal_per_hit], correction.calibration.live[0])
            table = {get_fitted_quantity(quantity): counts, "emitted": np.full(2, 1e5)}
            estimator.predict(next(read_exposures(table, self.detector)), 1)

    def _predict_exposures(self, batch: Exposures, origin: str) -> pd.DataFrame:
        estimator, exposures, statuses = self._correct_exposures(batch, origin)
        return _override_status(estimator.predict_checked(exposures, self._options.workers), statuses)

    def _correct_exposures(self, batch: Exposures, origin: str) -> tuple[Any, Exposures, np.ndarray]:
        """Return the estimator, its input and the statuses of the correction, for exposures of one detector."""
        labels = read_labels(batch.other_columns, "detector", origin)[1] if self._is_network else ()
        correction, estimator = self._get_stages(batch.quantity, labels, False, origin)
        batch, statuses = correction.apply(batch, 0, origin)
        if estimator.handles_calibration:
            return estimator, batch, statuses
        if any(
            value is not None for value in (self._options.calibration, self._options.mask, self._options.background)
        ):
            batch, fraction = convert_to_nominal(batch, correction.calibration, self.detector, self._options.ideal)
            unmodelled = (statuses == "") & (fraction > MAX_BACKGROUND_FRACTION)
            statuses = np.where(unmodelled, "background not modelled", statuses)
        return estimator, replace(batch, quantity=get_fitted_quantity(batch.quantity)), statuses

    def _correct_surveys(self, batch: Exposures, origin: str) -> tuple[SurveyEstimator, SurveyRows, np.ndarray]:
        """Return the estimator, its input and the statuses of the correction, for a table of surveys."""
        from scintloc.sources.survey.data import SurveyRows, read_run_indices

        if not self.has_posterior:
            raise InputError(f"{self.setup.method} locates from one exposure at a time, but {origin} holds surveys")
        frame = batch.other_columns
        poses = read_poses(frame, self.detector.channel_count, origin)
        surveys = read_run_indices(frame, origin)
        detector_indices, labels = read_labels(frame, "detector", origin)
        correction, estimator = self._get_stages(batch.quantity, labels, True, origin)
        batch, statuses = correction.apply(batch, detector_indices, origin)
        return estimator, SurveyRows(batch, poses, detector_indices, surveys), statuses

    def _get_stages(
        self, quantity: Quantity, labels: tuple[str, ...], surveys: bool, origin: str
    ) -> tuple[ReadoutCorrection, Any]:
        """Return the correction and the estimator for the detectors named `labels`, building them on first use."""
        if (key := (quantity, labels, surveys)) not in self._stages:
            self._stages[key] = self._build_stages(*key, origin)
        return self._stages[key]

    def _build_stages(
        self, quantity: Quantity, labels: tuple[str, ...], surveys: bool, origin: str
    ) -> tuple[ReadoutCorrection, Any]:
        options, model = self._options, self.setup.model
        calibration = (
            replace(self.setup.calibration, quantity=quantity).select_detectors(labels, origin).apply_mask(options.mask)
        )
        setup = replace(self.setup, calibration=calibration)
        # Light is converted to a hit rate with the response, which a trained model does not need otherwise.
        signal_per_hit = 1.0 if quantity == "hits" else math.inf if model else setup.response.dispersion
        correction = ReadoutCorrection(calibration, self._timing, signal_per_hit)
        if options.background is not None:
            batches = read_exposures(options.background, self.detector, quantity)
            runs = join_exposures(batches, get_source_name(options.background))
            correction = correction.fit_background(runs, setup.response.dispersion)
            setup = replace(setup, calibration=correction.calibration)
        if not surveys:
            estimator = model or get_method(self.detector, setup.method).fit(setup)
            return correction, estimator.with_calibration(setup.calibration)
        from scintloc.sources.survey.estimator import SurveyEstimator

        limits, shapes = setup.parse_survey_options()
        return correction, SurveyEstimator(setup.response, limits, shapes=shapes, **setup.get_assumptions())


def _require_one(count: int, noun: str, origin: str) -> None:
    if count != 1:
        raise InputError(f"compute_posterior takes one {noun}, but {origin} has {count:,}: select one, or use predict")


def _override_status(results: pd.DataFrame, statuses: np.ndarray) -> pd.DataFrame:
    """An excessive count rate is the likely cause of any other fault, so its status takes precedence."""
    if (flagged := statuses != "").any():
        results["status"] = np.where(flagged, statuses, results["status"])
    return results
