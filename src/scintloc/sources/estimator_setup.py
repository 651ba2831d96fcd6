"""The validated options of a `Locator`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.detector.loading import load_kind
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import DEFAULT_METHOD, get_method, load_model
from scintloc.io.arrays import QUANTITIES
from scintloc.io.exposures import Quantity
from scintloc.io.provenance import build_provenance
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.tables import get_source_name
from scintloc.options.locate import LocatorOptions, PosteriorOptions
from scintloc.physics.spectrum import Spectrum
from scintloc.physics.units import parse_fraction
from scintloc.response.array_calibration import ArrayCalibration, create_nominal_calibration, load_array_calibration
from scintloc.response.xray import XrayResponse, xray_response
from scintloc.runtime.errors import InputError
from scintloc.sources.prior import DEFAULT_FALSE_ALARM, SourcePrior, parse_source_prior

if TYPE_CHECKING:
    from scintloc.sources.survey.prior import PriorLimits

_RECORDED_OPTIONS = ("plane", "shape", "mask", "dead_time", "channel_dead_time", "pulse_length", "ideal")


@dataclass(frozen=True, eq=False)
class LocatorSetup:
    """The argument of `Estimator.fit`, for an array's method that needs no training.

    Attributes
    ----------
    options : LocatorOptions
        The options as the user gave them.
    detector, spectrum, prior
        The description, the source's spectrum and the prior on its position.
    method, model
        The estimator's registered name, and the trained estimator if there is one.
    calibration : ArrayCalibration
        The nominal one if the options have none. In `Estimator.fit` it includes the mask and the measured background.
    table_quantity : {"hits", "light", "adc"} or None
        The columns to read. With None, the table decides.
    scale_error, false_alarm : float
        The options of those names, as fractions.
    """

    options: LocatorOptions
    detector: PixelArray
    spectrum: Spectrum
    prior: SourcePrior
    method: str
    model: Estimator | None
    calibration: ArrayCalibration
    table_quantity: Quantity | None
    scale_error: float
    false_alarm: float

    @classmethod
    def from_options(cls, options: LocatorOptions) -> Self:
        detector = load_kind(options.detector, PixelArray, "locate")
        _check_compatibility(options)
        model = None if options.model is None else load_model(options.model, detector)
        method = model.method if model else get_method(detector, options.method or DEFAULT_METHOD).name
        measured = None if options.calibration is None else load_array_calibration(options.calibration, detector)
        quantity = _select_quantity(options.quantity, measured, model)
        calibration = measured or create_nominal_calibration(detector, quantity or "hits")
        scale_error, false_alarm = 0.0 if options.ideal else calibration.scale_error, DEFAULT_FALSE_ALARM
        if options.scale_error is not None:
            scale_error = parse_fraction(options.scale_error, "scale_error")
        if options.false_alarm is not None:
            false_alarm = parse_fraction(options.false_alarm, "false_alarm")
        if not 1e-12 <= false_alarm <= 0.5:
            raise InputError(f"false_alarm must be from 1e-12 to 50%, not {options.false_alarm}")
        spectrum = _select_spectrum(detector, options, model.spectrum if model else None)
        prior = parse_source_prior(detector, options.distance, options.max_polar)
        return cls(options, detector, spectrum, prior, method, model, calibration, quantity, scale_error, false_alarm)

    @property
    def response(self) -> XrayResponse:
        """The nominal detector's response. It is built, or read from the cache, on first use."""
        return xray_response(self.detector, self.spectrum, get_fitted_quantity(self.calibration.quantity))

    def get_assumptions(self) -> dict[str, Any]:
        """Return the keywords that the posteriors of exposures and of surveys both take."""
        names = "calibration", "scale_error", "false_alarm"
        return {"ideal": self.options.ideal} | {name: getattr(self, name) for name in names}

    def parse_survey_options(self) -> tuple[PriorLimits, tuple[str, ...]]:
        """Return a survey's limits on the position, and the shapes to fit."""
        from scintloc.sources.survey.fit import choose_shapes
        from scintloc.sources.survey.prior import Plane, PriorLimits

        options = self.options
        limits = PriorLimits(
            self.prior.nearest,
            None if options.distance is None else self.prior.furthest,
            None if options.max_polar is None else self.prior.max_polar,
            None if options.plane is None else Plane.parse(options.plane),
        )
        return limits, choose_shapes(options.shape, options.plane is not None)

    def build_provenance(self, quantity: Quantity, is_survey: bool) -> dict[str, Any]:
        """A survey's default limits depend on its poses, so they are recorded as None."""
        options, prior = self.options, self.prior
        limits = {
            "distance": f"{prior.nearest:g}mm:{prior.furthest:g}mm",
            "max_polar": f"{math.degrees(prior.max_polar):g}deg",
        }
        settings = {
            **self.spectrum.to_options(),
            **{name: None if is_survey and getattr(options, name) is None else text for name, text in limits.items()},
            **{name: getattr(options, name) for name in _RECORDED_OPTIONS},
            "background": None if options.background is None else get_source_name(options.background),
            "calibration": self.calibration.record,
            "scale_error": self.scale_error,
            "false_alarm": self.false_alarm,
            "quantity": get_fitted_quantity(quantity),
            "method": self.method,
            "model": self.model and self.model.record,
        }
        return build_provenance("locate", self.detector, settings=settings)


def get_fitted_quantity(quantity: Quantity) -> Quantity:
    """A calibration converts ADC values to light."""
    return "light" if quantity == "adc" else quantity


def _check_compatibility(options: LocatorOptions) -> None:
    if options.ideal and (options.background is not None or options.scale_error is not None):
        raise InputError("ideal declares no background and an exact scale, so it takes no background or scale_error")
    if options.model is not None and (names := options.get_non_defaults(PosteriorOptions)):
        raise InputError(f"a model keeps the assumptions of its training, so it takes no {', '.join(names)}")
    if options.model is not None and options.method is not None:
        raise InputError("give a method or a model, not both")
    if options.emitted is not None and options.activity is not None:
        raise InputError("give emitted or activity, not both")


def _select_quantity(
    quantity: Quantity | None, calibration: ArrayCalibration | None, model: Estimator | None
) -> Quantity | None:
    if quantity not in (None, *QUANTITIES):
        raise InputError(f"the quantity must be one of {', '.join(QUANTITIES)}, not {quantity!r}")
    if calibration:
        if quantity not in (None, calibration.quantity):
            raise InputError(f"the calibration was fitted to {calibration.quantity}, not to {quantity}")
        quantity = calibration.quantity
    elif quantity == "adc":
        raise InputError("raw ADC values need a calibration: make one with scintloc calibrate")
    trained = model.quantity if model else None
    if quantity and trained not in (None, get_fitted_quantity(quantity)):
        raise InputError(f"the model learned from {trained}, and cannot read {quantity}")
    return quantity or trained


def _select_spectrum(detector: PixelArray, options: LocatorOptions, trained: Spectrum | None) -> Spectrum:
    """`trained` is the spectrum of a model's training data, which the options must not contradict."""
    if trained and options.line is None and options.nuclide is None:
        return trained
    spectrum = resolve_spectrum(detector, options.line, options.nuclide)
    if trained and not (
        len(spectrum.lines) == len(trained.lines)
        and np.allclose([spectrum.energies, spectrum.fractions], [trained.energies, trained.fractions])
    ):
        raise InputError(f"the model learned from {trained.name}, not from {spectrum.name}: train one for it")
    return trained or spectrum
