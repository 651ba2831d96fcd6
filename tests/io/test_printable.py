import pandas as pd

import scintloc
from scintloc.io.findings import Findings
from scintloc.response.plate_calibration import PlateCalibration


def test_findings_print_as_text_and_as_escaped_html():
    findings = Findings(["For <b>mine</b>."], {"<i>": pd.DataFrame({"design": ["<u>"], "error_mm": [1.23456]})})
    assert repr(findings).split() == ["For", "<b>mine</b>.", "<i>", "design", "error_mm", "<u>", "1.235"]
    page = findings._repr_html_()
    assert "<td>1.235</td>" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<u>"))


def test_a_model_and_a_calibration_print_a_summary_and_not_their_arrays():
    model = scintloc.train("sspd", method="analytic", events=2000, seed=3)
    assert repr(model).startswith("analytic for sspd (seed 3)\n")
    calibration = PlateCalibration.from_description(model.detector)
    calibration.diagnostics.update(summary=["Fitted."], channels={"channel": ["left"], "gain": [2.5]})
    assert repr(calibration).split() == ["Fitted.", "Channels", "channel", "gain", "left", "2.5"]
