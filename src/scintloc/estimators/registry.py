"""Estimators by name and class of detector, and their model files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.loading import DetectorLike, load_detector
from scintloc.detector.plate import PlateDetector
from scintloc.estimators.migration import read_layout_1
from scintloc.io.provenance import build_provenance
from scintloc.io.stored import StoredFile, read_stored_file
from scintloc.learning.serialisation import deserialise, serialise
from scintloc.options.base import Options
from scintloc.runtime.errors import InputError
from scintloc.runtime.registry import Registry

if TYPE_CHECKING:
    from scintloc.estimators.base import Estimator

type ModelLike = str | Path | Estimator

DEFAULT_METHOD = "posterior"
MODEL_LAYOUT = 2


@dataclass(frozen=True)
class Method:
    """The arguments of `register_estimator`, and the class that it decorated."""

    name: str
    estimator_class: type[Estimator]
    description: str
    train_options: type[Options] | None
    settings: Mapping[str, Any]

    def fit(self, setup: Any, record: dict[str, Any] | None = None) -> Estimator:
        """Call the class's `fit`, and set the estimator's `method`, `detector` and `record`."""
        estimator = self.estimator_class.fit(setup)
        class_name = self.estimator_class.__name__
        if not hasattr(estimator, "predict_checked"):
            raise InputError(f"{class_name}.fit must return an Estimator, not {estimator!r}")
        if vars(estimator).get("method", self.name) != self.name or not isinstance(estimator.summary, Mapping):
            raise InputError(f"{class_name}: the attribute method is reserved, and summary must be a dictionary")
        vars(estimator).update(getattr(setup, "assumptions", {}) | vars(estimator))
        record = record or build_provenance("fit", setup.detector, settings={"method": self.name})
        vars(estimator).update(method=self.name, detector=setup.detector, record=record)
        return estimator


# The key is the detector's class and whether the methods are trained. One name can be of both kinds, as `analytic` is,
# and a lookup of the default method imports no learned code.
_REGISTRIES: dict[tuple[type, bool], Registry[Method]] = {
    (PixelArray, False): Registry("scintloc.sources.locator"),
    (PixelArray, True): Registry("scintloc.sources.learned"),
    (PlateDetector, False): Registry("scintloc.particles.reconstructor"),
    (PlateDetector, True): Registry("scintloc.particles.learned"),
}


def register_estimator[Class: type[Estimator]](
    name: str,
    detector_class: Any,
    description: str,
    *,
    train_options: type[Options] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Callable[[Class], Class]:
    """Decorate a subclass of `Estimator`, to make it available as `--method NAME`.

    Parameters
    ----------
    name
        Case and punctuation are ignored in a lookup.
    detector_class
        The class of description that it supports, such as `PixelArray`, `PlateDetector` or `Plate`.
    description
        One line, for the list of methods.
    train_options
        The group of `scintloc.options.train` that `train` accepts for it. Default: it needs no training, and `locate`
        or `reconstruct` creates it.
    settings
        The defaults of what `train --set` can override. Each is a bool, an int, a float or a str.
    """

    def register_class(cls: Class) -> Class:
        registry = _REGISTRIES.setdefault((detector_class, train_options is not None), Registry())
        registry.register(name, Method(name, cls, description, train_options, settings or {}), cls.__module__)
        return cls

    return register_class


def _iterate_registries(detector: Description, trained: bool) -> Iterator[Registry[Method]]:
    """Base classes come first: a failed lookup there imports the plug-ins, which may add a subclass's registry."""
    for detector_class in reversed(type(detector).__mro__):
        if registry := _REGISTRIES.get((detector_class, trained)):
            yield registry


def _find_method(detector: Description, name: str, trained: bool) -> Method | None:
    return next(filter(None, (registry.get(name) for registry in _iterate_registries(detector, trained))), None)


def list_methods(detector: Description, *, trained: bool) -> list[Method]:
    """Return the methods for `detector` that `train` fits, or else those that need no training."""
    registries = _iterate_registries(detector, trained)
    return [method for registry in registries for _, method in sorted(registry.get_all().items())]


def get_method(detector: Description, name: str, *, trained: bool = False) -> Method:
    """Return a method that `train` fits, or else one that needs no training. The `InputError` lists the choices."""
    if method := _find_method(detector, name, trained):
        return method
    if not trained and (method := _find_method(detector, name, True)):
        raise InputError(
            f"{method.name} is a learned method. Train it first, with `scintloc train DETECTOR --method {method.name} "
            "--out MODEL`, then give --model MODEL"
        )
    if trained and (method := _find_method(detector, name, False)):
        raise InputError(
            f"{method.name} is registered without train_options, so it needs no training: give --method {method.name} "
            "to locate or reconstruct"
        )
    choices = "".join(f"\n  {item.name}: {item.description}" for item in list_methods(detector, trained=trained))
    hint = "These can be trained" if trained else "Give a model, or one of these"
    raise InputError(f"unknown method {name!r} for a detector of kind {detector.kind}. {hint}:{choices or ' none'}")


def save_model(estimator: Estimator, path: str | Path) -> None:
    """Write the file of an estimator that came from `Method.fit` or `load_model`."""
    header = {"method": estimator.method, "layout": MODEL_LAYOUT, "summary": dict(estimator.summary)}
    try:
        arrays = serialise(estimator.get_state())
    except TypeError as error:
        raise InputError(f"cannot save the {estimator.method} model: {error}") from None
    StoredFile("model", estimator.record, header, arrays).save(path)


def load_model(model: ModelLike, detector: DetectorLike | None = None) -> Estimator:
    """Read a model file.

    Parameters
    ----------
    model
        The file's path. An estimator is returned unchanged.
    detector
        If set, a model of any other detector raises an `InputError`.

    Returns
    -------
    Estimator
        The model, which `locate`, `reconstruct` and `export` accept.
    """
    estimator = _read_model(model) if isinstance(model, str | Path) else model
    if detector is not None and (expected := load_detector(detector)).fingerprint != estimator.detector.fingerprint:
        raise InputError(
            f"the model was trained for another detector ({estimator.detector.name}, {estimator.detector.fingerprint}"
            f"), not for this {expected.name} ({expected.fingerprint}): train one for it"
        )
    return estimator


def _read_model(path: str | Path) -> Estimator:
    stored = read_stored_file(path, "model")
    try:
        detector, header = stored.detector, stored.header
        method = _find_method(detector, header["method"], trained=stored.record["command"] == "train")
        if method is None:
            raise ModuleNotFoundError(header["method"])
        if header.get("layout", 1) > MODEL_LAYOUT:
            raise ValueError("it is from a later scintloc: upgrade to read it")
        state = deserialise(stored.arrays) if "layout" in header else read_layout_1(header, stored.arrays)
        estimator = method.estimator_class.from_state(detector, state)
        summary = dict(header["summary"])
    except ModuleNotFoundError as error:
        raise InputError(f"{path} needs {error}, which is not installed: install the plug-in that defines it") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a model that this scintloc reads ({error})") from None
    vars(estimator).update(method=method.name, detector=detector, record=stored.record, summary=summary)
    return estimator
