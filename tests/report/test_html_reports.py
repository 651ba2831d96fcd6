import pytest
from html_reports import assert_figures

from scintloc.report.page import Section, create_figure, write_page


def test_assert_figures_rejects_blank_axes_and_wrong_title(tmp_path):
    figure, path = create_figure(4, 3), tmp_path / "page.html"
    axes = figure.subplots()
    axes.set_title("Spectrum")

    def render_page():
        write_page(path, "Report", [Section("Results", [figure])])
        return path.read_text(encoding="utf-8")

    with pytest.raises(AssertionError, match="is blank"):
        assert_figures(render_page(), ["Spectrum"])
    axes.plot([0, 1], [0, 1])
    assert_figures(render_page(), ["Spectrum"])
    with pytest.raises(AssertionError, match="does not match"):
        assert_figures(render_page(), ["Efficiency"])
