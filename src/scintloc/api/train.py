"""`train`: fit an estimator to labelled or simulated data."""

import math
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from scintloc.detector.loading import load_detector
from scintloc.estimators.base import Estimator, Training
from scintloc.estimators.registry import Method, get_method
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance, read_provenance
from scintloc.io.tables import get_source_name
from scintloc.options.base import accept_options, format_flag, list_parameters
from scintloc.options.train import MethodOptions, SimulatedExposureOptions, TrainOptions
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import get_worker_count

DEFAULT_TRAINED_METHOD = "network"
MAX_SEED = 2**31 - 1  # the smallest of the training libraries' limits
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number, 0 or more", float: "a number, 0 or more"}


@accept_options(TrainOptions)
def train(options: TrainOptions) -> Estimator:
    """Fit a model for `locate` or `reconstruct`, which accept it, or its file `out`, as `model`.

    Without `data`, the training data are simulated, and `gain_spread`, `background` and `dead_channels` perturb them.
    `settings` is a mapping, or strings of the form `name=value`.

    Returns
    -------
    Estimator
        The model. Its `summary` has the size of the training set and the validation errors.
    """
    detector, seed = load_detector(options.detector), options.seed
    method = get_method(detector, options.method or DEFAULT_TRAINED_METHOD, trained=True)
    method_options = options.get_non_defaults(MethodOptions)
    accepted = [parameter.name for parameter, _ in list_parameters(method.train_options)]
    if rejected := [name for name in method_options if name not in accepted]:
        flags = [", ".join(map(format_flag, names)) or "none" for names in (rejected, accepted)]
        raise InputError(f"{method.name} takes no {flags[0]} for {detector.name}. It takes {flags[1]}")
    if options.data is not None:
        options.reject("training on a FILE simulates no data", SimulatedExposureOptions)
    if seed is not None and not (0 <= seed <= MAX_SEED and seed == int(seed)):
        raise InputError(f"the seed must be a whole number from 0 to {MAX_SEED}, not {seed}")
    get_worker_count(options.workers)
    if options.out is not None and Path(options.out).is_dir():
        raise InputError(f"cannot write {options.out}: it is a directory")
    check_outputs(options.detector, options.data, options.validation, options.line, files=[options.out])

    seed = secrets.randbelow(MAX_SEED) if seed is None else int(seed)
    settings = _parse_settings(method, options.settings or {})
    recorded = {"method": method.name, **method_options, "settings": settings}
    for key, table in (("data", options.data), ("validation", options.validation)):
        if table is not None:
            recorded[key] = {"name": get_source_name(table), "seed": (read_provenance(table) or {}).get("seed")}
    training = Training(method.name, detector, options.data, seed, options.workers, options, settings)
    model = method.fit(training, build_provenance("train", detector, seed=seed, settings=recorded))
    if options.out is not None:
        model.save(options.out)
    return model


def _parse_settings(method: Method, overrides: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    if not isinstance(overrides, Mapping):
        overrides = dict(
            text.partition("=")[::2] for text in ([overrides] if isinstance(overrides, str) else overrides)
        )
    settings = dict(method.settings)
    for name, value in overrides.items():
        key = name.strip().lower().replace("-", "_")
        if key not in settings:
            defaults = ", ".join(f"{key}={default}" for key, default in method.settings.items())
            raise InputError(f"{method.name} has no setting {name!r}. Its settings are: {defaults or 'none'}")
        settings[key] = _convert_setting(key, value, method.settings[key])
    return settings


def _convert_setting(key: str, value: Any, default: Any) -> Any:
    """Convert `value` to the type of `default`. Numbers must be finite and non-negative."""
    if isinstance(default, str):
        return str(value).strip()
    try:
        if isinstance(default, bool):
            if isinstance(flag := yaml.safe_load(str(value)), int):
                return bool(flag)
        elif math.isfinite(number := float(value)) and number >= 0 and type(default)(number) == number:
            return type(default)(number)
    except TypeError, ValueError, yaml.YAMLError:
        pass
    expected = _TYPE_DESCRIPTIONS[type(default)]
    raise InputError(f"the setting {key} must be {expected}, like {key}={default}, not {value!r}")
