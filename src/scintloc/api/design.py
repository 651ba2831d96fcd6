"""`design`: search for a better detector, within the user's constraints."""

from dataclasses import replace
from functools import singledispatch
from pathlib import Path

from matplotlib.figure import Figure

from scintloc._version import __version__
from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import Plate
from scintloc.detector.stack import Stack
from scintloc.io.findings import Design
from scintloc.io.paths import check_outputs
from scintloc.options.base import accept_options
from scintloc.options.design import ArrayDesignOptions, DepthOption, DesignOptions, PlateDesignOptions, WidthOption
from scintloc.options.limit import BeamOptions
from scintloc.report.drawing import draw_detector
from scintloc.report.numbers import format_cell
from scintloc.report.page import FIGURE_EXTENSIONS, Section, save_figure, write_page
from scintloc.report.particles.limits import draw_face_maps
from scintloc.report.sources.design import draw_error_comparison
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically
from scintloc.sources.design.cutting import CUT_WRITERS, write_cut


@accept_options(DesignOptions)
def design(options: DesignOptions) -> Design:
    """Design a mask or fins for an array; sensors, finishes and an outline for a plate; or the spacing of a stack.

    With `out` as NAME.yaml, it also writes NAME.report.html, NAME.drawing.png and, for an array, NAME.cut.svg and
    NAME.cut.dxf. `report`, `plot` and `cut` override those paths.

    Returns
    -------
    Design
        The new `detector`, the printed `notes` and `tables`, the `outlines` to cut and the `files` written.
    """
    original, out = load_detector(options.detector), options.out
    report, plot, cuts = _prepare_outputs(options)
    result, figure = search_design(original, options)

    name = f"{original.name}-designed" if out is None else Path(out).stem
    detector, cuts = result.detector.model_copy(update={"name": name[:200]}), cuts if result.outlines else []
    if out is not None:
        origin = f"Designed by scintloc {__version__} from {original.name} ({original.fingerprint}), "
        comments = (f"# {format_cell(note)}\n" for note in (f"{origin}with seed {options.seed}.", *result.notes[:2]))
        with write_atomically(out) as temporary_path:
            temporary_path.write_text("".join(comments) + detector.to_yaml(), encoding="utf-8")
    for path in cuts:
        write_cut(result.outlines, path)
    if plot is not None:
        save_figure(draw_detector(detector), plot)
    if report is not None:
        sections = [
            Section("Before and after", [*result.notes, figure]),
            *(Section(title, [table]) for title, table in result.tables.items()),
            Section("The design", [draw_detector(detector)]),
        ]
        write_page(report, f"{name}, designed from {original.name}", sections)
    return replace(result, detector=detector, files=[Path(path) for path in (out, report, plot, *cuts) if path])


def _prepare_outputs(options: DesignOptions) -> tuple[str | Path | None, str | Path | None, list[str | Path]]:
    """Return the paths of the report, the drawing and the cutting files, validated before the search starts."""
    out, report, plot, cuts = options.out, options.report, options.plot, [options.cut] if options.cut else []
    for path, suffixes in ((out, (".yaml", ".yml")), (plot, FIGURE_EXTENSIONS), (options.cut, tuple(CUT_WRITERS))):
        if path is not None and Path(path).suffix.lower() not in suffixes:
            raise InputError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    if out is not None:
        with_suffix = Path(out).with_suffix
        report, plot = report or with_suffix(".report.html"), plot or with_suffix(".drawing.png")
        cuts = cuts or [with_suffix(f".cut{suffix}") for suffix in CUT_WRITERS]
    check_outputs(options.detector, options.line, report=report, files=[out, plot, *cuts])
    for path in map(Path, filter(None, (out, report, plot, *cuts))):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a directory")
        path.parent.mkdir(parents=True, exist_ok=True)
    return report, plot, cuts


@singledispatch
def search_design(detector: Description, options: DesignOptions) -> tuple[Design, Figure]:
    """Return the best design, and a figure that compares it with `detector`. It dispatches on the detector's class."""
    raise InputError(f"design does not support {detector.name}, which is of kind {detector.kind}")


@search_design.register
def _design_array(detector: PixelArray, options: DesignOptions) -> tuple[Design, Figure]:
    from scintloc.sources.design.procedure import design_array

    options.reject(f"{detector.name} is of kind {detector.kind}", PlateDesignOptions, BeamOptions)
    result, trials = design_array(detector, options)
    return result, draw_error_comparison(trials)


@search_design.register
def _design_plate(detector: Plate, options: DesignOptions) -> tuple[Design, Figure]:
    from scintloc.particles.design.procedure import design_plate

    options.reject(f"{detector.name} is of kind {detector.kind}", ArrayDesignOptions, DepthOption)
    result, maps = design_plate(detector, options)
    return result, draw_face_maps({"before": detector, "after": result.detector}, maps)


@search_design.register
def _design_stack(detector: Stack, options: DesignOptions) -> tuple[Design, Figure]:
    from scintloc.particles.design.procedure import design_stack

    options.reject(f"{detector.name} is of kind {detector.kind}", ArrayDesignOptions, PlateDesignOptions, WidthOption)
    result, maps = design_stack(detector, options)
    return result, draw_face_maps({"before": detector, "after": result.detector}, maps)
