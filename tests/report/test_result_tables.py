import pandas as pd

from scintloc.report.tables import format_results


def test_track_angle_error_ignores_the_sense_of_travel():
    track = {"x_mm": 0.0, "y_mm": 0.0, "theta_deg": 30.0, "phi_deg": 0.0, "cone_deg": 5.0, "plates_hit": 5}
    results = pd.DataFrame([track]).assign(true_theta_deg=148.0, true_phi_deg=180.0)
    assert format_results(results, 1)["off by"].tolist() == ["2.0"]
