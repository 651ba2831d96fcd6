"""`show`: a detector as a text summary, as YAML, or as a drawing."""

from scintloc.detector.loading import load_detector
from scintloc.io.paths import check_outputs
from scintloc.options.base import accept_options
from scintloc.options.show import ShowOptions
from scintloc.report.summary import describe_detector


class Text(str):
    """A string that a notebook or prompt displays without quotes or escapes."""

    __repr__ = str.__str__


@accept_options(ShowOptions)
def show(options: ShowOptions) -> str:
    """Describe a detector, and optionally draw it.

    Returns
    -------
    str
        A summary, or with `yaml` the whole description.
    """
    description = load_detector(options.detector)
    if options.plot is not None:
        from scintloc.report.drawing import draw_detector
        from scintloc.report.page import save_figure

        check_outputs(options.detector, files=[options.plot])
        save_figure(draw_detector(description), options.plot)
    if options.yaml:
        return Text(description.to_yaml())
    rows = describe_detector(description)
    width = max(len(heading) for heading, _ in rows)
    return Text("\n".join(f"{heading:{width}}  {text}" for heading, text in rows))
