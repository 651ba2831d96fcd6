"""`limit`: the best accuracy that a design allows."""

from collections.abc import Callable
from functools import singledispatch, wraps
from typing import Any

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import PlateDetector
from scintloc.io.findings import Limits
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import write_batches
from scintloc.options.base import accept_options
from scintloc.options.limit import ArrayLimitOptions, BeamOptions, LimitOptions
from scintloc.report.page import Section, write_page
from scintloc.runtime.errors import InputError

MAX_DETECTORS = 10


def _gather_detectors[**P](function: Callable[P, Limits]) -> Callable[P, Limits]:
    """Pass any number of positional arguments to `function` as its one argument `detectors`."""
    return wraps(function)(lambda *args, **kwargs: function(**{"detectors": args} | kwargs))  # type: ignore[call-arg, arg-type]


@_gather_detectors
@accept_options(LimitOptions)
def limit(options: LimitOptions) -> Limits:
    """Compute the Cramér–Rao bound and the simulated posterior's error, for one detector or several.

    Several detectors are a list, or separate positional arguments. For arrays, the result includes the time needed
    for a mean direction error of `target`, and the distance up to which a source meets it.

    Returns
    -------
    Limits
        The printed `notes` and `tables`, and the whole `map`, which `out` also receives.
    """
    sources = _flatten_lists(options.detectors)
    if not 1 <= len(sources) <= MAX_DETECTORS:
        raise InputError(f"give from 1 to {MAX_DETECTORS} detectors, not {len(sources)}")
    check_outputs(*sources, options.line, table=options.out, report=options.report)
    detectors = [load_detector(source) for source in sources]
    if len({compute_limits.dispatch(type(detector)) for detector in detectors}) > 1:
        kinds = " and ".join(dict.fromkeys(detector.kind for detector in detectors))
        raise InputError(f"detectors of the kinds {kinds} measure different quantities, so they cannot be compared")
    names = [detector.name for detector in detectors]
    labels = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]

    limits, figure_sections = compute_limits(detectors[0], dict(zip(labels, detectors, strict=True)), options)
    if options.out is not None:
        settings = {
            name: str(value) for name, value in options.get_non_defaults(ArrayLimitOptions, BeamOptions).items()
        }
        settings |= {"trials": str(limits.trial_count), "detectors": " ".join(item.fingerprint for item in detectors)}
        record = build_provenance("limit", detectors[0], seed=options.seed, engine="fast", settings=settings)
        write_batches([limits.map], options.out, record)
    if options.report is not None:
        table_sections = [Section(title, [table]) for title, table in limits.tables.items()]
        sections = [Section("Conditions", limits.notes), *table_sections, *figure_sections]
        write_page(options.report, f"Accuracy limits of {', '.join(labels)}", sections)
    return limits


def _flatten_lists(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten_lists(item)] if isinstance(value, list | tuple) else [value]


@singledispatch
def compute_limits(
    first: Description, detectors: dict[str, Any], options: LimitOptions
) -> tuple[Limits, list[Section]]:
    """Return the limits of `detectors` and, for a report, their figures. It dispatches on the `first` one's class."""
    raise InputError(f"limit does not support {first.name}, which is of kind {first.kind}")


@compute_limits.register
def _compare_arrays(
    first: PixelArray, detectors: dict[str, Any], options: LimitOptions
) -> tuple[Limits, list[Section]]:
    from scintloc.sources.limits.comparison import compare_arrays

    options.reject(f"{first.name} is of kind {first.kind}", BeamOptions)
    limits, studies = compare_arrays(detectors, options)
    if options.report is None:
        return limits, []
    from scintloc.report.sources.limits import build_array_sections

    return limits, build_array_sections(studies)


@compute_limits.register
def _compare_plates(
    first: PlateDetector, detectors: dict[str, Any], options: LimitOptions
) -> tuple[Limits, list[Section]]:
    from scintloc.particles.limits import compare_plates

    options.reject(f"{first.name} is of kind {first.kind}", ArrayLimitOptions)
    limits, maps = compare_plates(detectors, options)
    if options.report is None:
        return limits, []
    from scintloc.report.particles.limits import draw_face_maps

    return limits, [Section("Over the face", [draw_face_maps(detectors, maps)])]
