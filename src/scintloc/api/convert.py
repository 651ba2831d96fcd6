"""`convert`: a file in any registered format, as a table of events or exposures."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from scintloc.detector.acquisition import Acquisition
from scintloc.detector.description import Description
from scintloc.detector.loading import format_validation_error, load_detector
from scintloc.io.arrays import QUANTITIES
from scintloc.io.columns import format_names
from scintloc.io.formats.position_files import write_position_files
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import TableLike, get_source_name, read_batches, write_batches
from scintloc.options.base import accept_options
from scintloc.options.convert import AcquisitionOptions, ConvertOptions, EventBuildingOptions, ExposureBuildingOptions
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress


@accept_options(ConvertOptions)
def convert(options: ConvertOptions) -> pd.DataFrame:
    """Return, and optionally write, the rows that `reconstruct`, `locate` or `calibrate` would read from `file`.

    `amplitude`, `window`, `time_slice` and `amplitude_window` replace those of the description's `acquisition`.

    Returns
    -------
    pandas.DataFrame
        A plate's events or an array's exposures. `attrs["rows"]` is the total row count.
    """
    out = options.out
    check_outputs(options.detector, options.file, files=[out])
    detector = _override_acquisition(load_detector(options.detector), options)
    batches = _read_checked_batches(options.file, detector)
    if out is not None and not Path(out).suffix and detector.channel_grid:
        table = write_batches(batches, None, None)
        write_position_files([table], out, detector.channel_grid)
        return table
    record = build_provenance("convert", detector, settings={"file": get_source_name(options.file)})
    return write_batches(batches, out, record, options.keep)


def _override_acquisition(detector: Description, options: AcquisitionOptions) -> Description:
    inapplicable = ExposureBuildingOptions if detector.records_events else EventBuildingOptions
    options.reject(f"{detector.name} is of kind {detector.kind}", inapplicable)
    if not (overrides := options.get_non_defaults(AcquisitionOptions)):
        return detector
    if isinstance(options.amplitude_window, str):
        overrides["amplitude_window"] = options.amplitude_window.split(":")
    fields = detector.acquisition.model_dump(exclude_none=True) if detector.acquisition else {}
    try:
        return detector.model_copy(update={"acquisition": Acquisition.model_validate(fields | overrides)})
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None


def _read_checked_batches(source: TableLike, detector: Description) -> Iterator[pd.DataFrame]:
    """Reject a table without the detector's channels, such as a hit list whose columns were not recognised."""
    choices = [detector.channel_names]
    if detector.channel_grid:
        choices = [(f"{quantity}_0", f"{quantity}_{detector.channel_count - 1}") for quantity in QUANTITIES]
    with show_progress("Converting") as advance:
        for batch in read_batches(source, detector=detector):
            if not any(set(names) <= set(batch.columns) for names in choices):
                raise InputError(
                    f"{get_source_name(source)} is neither a list of hits (with a column channel or pixel) "
                    f"nor a table with {detector.name}'s channels "
                    f"({format_names(choices[0])}): its columns are {format_names(batch.columns)}"
                )
            advance(len(batch))
            yield batch
