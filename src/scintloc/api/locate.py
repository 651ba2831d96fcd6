"""`locate`: a source's direction and distance from each exposure, or its position from each survey."""

import pandas as pd

from scintloc.api.following import follow_file
from scintloc.io.paths import check_outputs
from scintloc.io.tables import restore_index
from scintloc.options.base import accept_options
from scintloc.options.locate import LocateOptions
from scintloc.runtime.errors import InputError
from scintloc.sources.locator import Locator


@accept_options(LocateOptions)
def locate(options: LocateOptions) -> pd.DataFrame:
    """Locate the source of each exposure or survey, with regions and intervals of 90% probability.

    `exposures` is a file, a data frame or an array of hits. By default a flat background is fitted, and the absolute
    efficiency is uncertain by `scale_error`. To locate many tables with one set-up, use `Locator`.

    Returns
    -------
    pandas.DataFrame
        A row per exposure or survey: the input's columns other than counts, the results, and `status`.
    """
    if options.idle is not None and not options.follow:
        raise InputError("idle is the timeout for following a file, so it needs follow")
    inputs = options.detector, options.exposures, options.background, options.line, options.calibration, options.model
    check_outputs(*inputs, table=options.out, report=options.report)
    locator = Locator.from_options(options)
    if options.follow:
        batch, results = follow_file(locator, options)
    else:
        keep = options.keep or options.report is not None
        batch, results = locator.process_table(options.exposures, options.out, keep)
    if options.report is not None:
        from scintloc.report.sources.results import write_locate_report

        write_locate_report(options.report, locator, batch, results)
    return results if locator.is_survey(batch) else restore_index(results, options.exposures)
