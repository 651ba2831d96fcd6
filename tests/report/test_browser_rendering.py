"""Render reports in a headless browser."""

import json
import re
import shutil
import subprocess
from html import unescape

import pandas as pd
import pytest

import scintloc

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=document.title=1><b>$x^$"
# A report's content security policy forbids scripts, so a second page embeds and measures it.
FRAME = """<iframe src="report.html" width="1200" height="900"></iframe><pre id="output"></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  output.textContent = JSON.stringify({
    pictures: all("img").map(picture => picture.naturalWidth),
    tables: all("table").length,
    markup: all("script, b").length,
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    text: page.body.innerText,
  });
};</script>"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs chromium")


def write_locate_report(examples, report):
    exposures = pd.read_csv(examples / "geant4/array-11.6keV.csv").head(2)
    scintloc.locate({"base": "yso-array", "name": MARKUP}, exposures, ideal=True, report=report)


def write_reconstruct_report(examples, report):
    muons = examples / "geant4/plate-muons.csv"
    scintloc.reconstruct({"base": "sspd", "name": MARKUP}, muons, method="analytic", report=report)


def write_limit_report(_, report):
    scintloc.limit({"base": "yso-array", "name": MARKUP}, at="200mm", trials=200, report=report)


@pytest.mark.parametrize("write", [write_locate_report, write_reconstruct_report, write_limit_report])
def test_report_renders_figures_escapes_text_and_fetches_nothing(write, examples, tmp_path):
    write(examples, tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(FRAME)
    flags = "headless no-sandbox disable-gpu disable-background-networking allow-file-access-from-files dump-dom"
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    process = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    measurements = json.loads(unescape(re.search(r'<pre id="output">(.*?)</pre>', process.stdout, re.DOTALL)[1]))
    assert min(measurements["pictures"]) > 300
    assert measurements["tables"] > 0
    assert MARKUP in measurements["text"]
    assert (measurements["markup"], measurements["fetched"], measurements["overflow"]) == (0, [], 0)
