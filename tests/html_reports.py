"""Parse an HTML report and check its embedded figures."""

import base64
import io
import re
from html import unescape

import numpy as np
import pandas as pd
from matplotlib.image import imread

PNG_PREFIX = "data:image/png;base64,"


def assert_figures(page, expected_titles):
    """`page` has one non-blank PNG per regular expression in `expected_titles`, matched to its alt text."""
    tags = re.findall(r"<img\b[^>]*>", page)
    figures = [{name: unescape(value) for name, value in re.findall(r'(\w+)="([^"]*)"', tag)} for tag in tags]
    assert len(figures) == len(expected_titles), [figure["alt"] for figure in figures]
    for figure, expected in zip(figures, expected_titles, strict=True):
        title = figure["alt"]
        assert re.search(expected, title), f"alt text {title!r} does not match {expected!r}"
        assert figure["src"].startswith(PNG_PREFIX)
        png = base64.b64decode(figure["src"].removeprefix(PNG_PREFIX), validate=True)
        pixels = imread(io.BytesIO(png), format="png")[..., :3]
        assert min(pixels.shape[:2]) >= 200, f"figure {title!r} has shape {pixels.shape}"
        # Axes and labels are grayscale, so only plotted data have saturated pixels.
        assert np.count_nonzero(np.ptp(pixels, axis=2) > 0.1) >= 100, f"figure {title!r} is blank"
        assert pixels.std(axis=(0, 1)).max() > 0.01, f"figure {title!r} is blank"


def parse_tables(page):
    """Each table of `page` as a DataFrame of strings."""
    tables = []
    for table in re.findall(r"(?s)<table\b.*?</table>", page):
        header, *rows = (
            [unescape(cell).strip() for cell in re.findall(r"(?s)<t[hd]\b[^>]*>(.*?)</t[hd]>", row)]
            for row in re.findall(r"(?s)<tr\b.*?</tr>", table)
        )
        tables.append(pd.DataFrame(rows, columns=header))
    return tables


def assert_table(page, expected):
    """`page` has a table with the columns and values of `expected`, with floats to 4 significant digits."""
    candidates = [table for table in parse_tables(page) if list(table.columns) == list(expected.columns)]
    assert len(candidates) == 1, f"{len(candidates)} tables have the columns {list(expected.columns)}"
    for name, column in expected.items():
        cells = candidates[0][name]
        if pd.api.types.is_float_dtype(column):
            np.testing.assert_allclose([float(cell.replace(",", "") or "nan") for cell in cells], column, rtol=1e-3)
        else:
            assert cells.tolist() == [str(value) for value in column]
