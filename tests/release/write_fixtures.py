"""Write a set of stored files and their results: `python tests/release/write_fixtures.py OUTPUT_DIRECTORY`.

Only the top-level API is used, so that any release can write its own set. See README.md.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import scintloc

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[2] / "examples"
PRESETS = ("sspd", "sspd-8", "sspd-stack", "yso-array", "yso-masked")
ARRAY, PLATE, STACK, MIXED_STACK = (f"descriptions/{name}.yaml" for name in ("array", "plate", "stack", "mixed-stack"))
DETECTORS = {
    ARRAY: {"base": "yso-array", "name": "array", "rows": 4, "columns": 4},
    PLATE: {"base": "sspd", "name": "plate"},
    STACK: {"kind": "stack", "name": "stack", "plate": "sspd", "count": 2, "pitch": "20 mm"},
    MIXED_STACK: {
        "kind": "stack",
        "name": "mixed-stack",
        "layers": [
            {"z": "10 mm", "plate": "sspd"},
            {"z": "-10 mm", "plate": {"base": "sspd", "electronics": {"gain": 2, "pedestal": 30, "noise": 1}}},
        ],
    },
    "descriptions/array-acquisition.yaml": {
        "base": "yso-array",
        "name": "array-acquisition",
        "rows": 4,
        "columns": 4,
        "acquisition": {
            "channels": [
                {"board": 1, "channel": "0-15", "pixel": "15-0", "pedestal": 48, "energy_per_count": "0.02 keV"}
            ]
        },
    },
}
BEAM = {"particle": "mu-", "energy": "4GeV", "max_zenith": "30deg"}
ROW_COUNT = 8
PIXEL_COUNT = 16

manifest = {"descriptions": {}, "datasets": {}, "models": {}, "calibrations": {}}


def write_description(path, text):
    Path(path).write_text(text, encoding="utf-8")
    detector = scintloc.load_detector(path)
    attributes = ("name", "kind", "fingerprint", "channel_count", "channel_names", "plate_z", "spacing")
    manifest["descriptions"][path] = {
        "attributes": {name: getattr(detector, name) for name in attributes if hasattr(detector, name)},
        "acquisition": yaml.safe_load(str(scintloc.show(path, yaml=True))).get("acquisition"),
    }


def write_descriptions():
    for name in PRESETS:
        write_description(f"descriptions/preset-{name}.yaml", scintloc.show(name, yaml=True))
    for path in sorted(EXAMPLES_DIRECTORY.glob("*.yaml")):
        write_description(f"descriptions/example-{path.name}", path.read_text(encoding="utf-8"))
    for path, fields in DETECTORS.items():
        write_description(path, scintloc.show(fields, yaml=True))


def sample_positions(row_count, seed):
    values = np.random.default_rng(seed).uniform([30, 15, 0], [60, 55, 360], (row_count, 3)).round(1)
    positions = pd.DataFrame(values, columns=["r_mm", "theta_deg", "phi_deg"])
    return positions.assign(emitted=(300 * positions["r_mm"] ** 2).round().astype(int))


def simulate_rows(detector, row_count, seed, **options):
    source = {"positions": sample_positions(row_count, seed)} if detector == ARRAY else BEAM | {"events": row_count}
    return scintloc.simulate(detector, **source, seed=seed, workers=1, **options)


def write_datasets():
    for detector in (ARRAY, PLATE, STACK):
        for suffix in ("csv", "parquet"):
            path = f"datasets/{Path(detector).stem}.{suffix}"
            table = simulate_rows(detector, ROW_COUNT, 1, out=path)
            audit = scintloc.audit(path)
            manifest["datasets"][path] = {
                "fingerprint": scintloc.load_detector(detector).fingerprint,
                "seed": 1,
                "row_count": len(table),
                "audit": dict(zip(audit["check"], audit["result"], strict=True)),
            }


def write_input(name, table):
    path = f"inputs/{name}.csv"
    table.drop(columns=table.filter(regex="^true_").columns).to_csv(path, index=False)
    return path


def write_case(group, name, detector, input_path, **options):
    command = "locate" if scintloc.load_detector(detector).kind == "array" else "reconstruct"
    results_path = f"results/{name}.csv"
    results = getattr(scintloc, command)(detector, input_path, workers=1, **options)
    results.to_csv(results_path, index=False, float_format="%.9g")
    case = {"command": command, "detector": detector, "input": input_path, "options": options, "results": results_path}
    manifest[group][name] = case
    print(name, results["status"].value_counts().to_dict(), flush=True)


def write_model(variant, detector, input_path, method, settings, data=None, **options):
    name = "-".join(filter(None, (Path(detector).stem, method, variant)))
    path = f"models/{name}.model"
    scintloc.train(detector, data, method=method, settings=settings, out=path, seed=1, workers=1, **options)
    write_case("models", name, detector, input_path, model=path)


def write_array_models():
    rows = simulate_rows(ARRAY, ROW_COUNT, 2).astype({"emitted": float})
    # Rows 0 to 3 exercise the status thresholds: no counts, no strength, a hot pixel and a dead pixel.
    rows.loc[0, rows.filter(regex=r"^(hits|light)_\d+$").columns] = 0
    rows.loc[1, "emitted"] = np.nan
    rows.loc[2, ["hits_5", "light_5"]] *= 8
    rows.loc[3, ["hits_6", "light_6"]] = 0
    input_path = write_input("array", rows)
    fresh = {"distance": "25mm:80mm", "max_polar": "60deg", "counts": "1e3:3e4", "events": 200}
    network = {"width": 8, "layers": 2, "components": 4, "passes": 20}
    cnn = {"epochs": 3, "max_steps": 30}
    forest = {"trees": 3, "max_depth": 4, "min_leaf": 2, "max_features": 3}
    methods = dict.fromkeys(("cnn", "shape-only", "global-only", "cnn-tta", "cnn-fusion"), cnn)
    methods |= {"centroid": {}, "random-forest": forest, "extra-trees": forest, "template": {}}
    for method, settings in methods.items():
        write_model("", ARRAY, input_path, method, settings, **fresh)
    fresh["events"] = 3000
    write_model("", ARRAY, input_path, "network", network, **fresh)
    perturbations = {"gain_spread": "3%", "background": "10%", "dead_channels": "10%", "scale_error": "5%"}
    write_model("light-perturbed", ARRAY, input_path, "network", network, quantity="light", **fresh, **perturbations)
    table = simulate_rows(ARRAY, 100, 3)
    write_model("table", ARRAY, input_path, "network", network, table)
    for method, settings in (("network", network), ("extra-trees", forest)):
        write_model("no-strength", ARRAY, input_path, method, settings, table.drop(columns="emitted"))
    # `activity_bq` is converted with the spectrum that the model stores.
    activity_rows = rows.assign(activity_bq=rows["emitted"], live_time_s=10).drop(columns="emitted")
    write_model("nuclide", ARRAY, write_input("array-activity", activity_rows), "template", {}, table, nuclide="Pu-238")


def write_plate_input(detector):
    channels = list(scintloc.load_detector(detector).channel_names)
    rows = simulate_rows(detector, ROW_COUNT, 2)[channels].astype(float)
    # Rows 0 to 2 exercise the status thresholds: no light, an unread sensor and excess light.
    rows.iloc[0] = 0
    rows.iloc[1, 0] = np.nan
    rows.iloc[2] *= 100
    return write_input(Path(detector).stem, rows)


def write_plate_models():
    plate_input, stack_input, mixed_input = map(write_plate_input, (PLATE, STACK, MIXED_STACK))
    fresh = BEAM | {"events": 600}
    network, grid = {"width": 8, "layers": 2, "steps": 300}, {"nodes": 200}
    trees = {"trees": 5, "depth": 3, "learning_rate": 0.5}
    methods = {"network": network, "analytic": grid, "lightgbm": trees, "xgboost": trees}
    for suffix in ("", "-lightgbm", "-xgboost"):
        methods |= {f"hybrid{suffix}": trees | grid | {"learners": 2}, f"probing{suffix}": trees | grid}
    for method, settings in methods.items():
        write_model("", PLATE, plate_input, method, settings, **fresh)
    tree_classifier = trees | grid | {"classifier": "lightgbm", "regressor_sees": "hard"}
    write_model("tree-classifier", PLATE, plate_input, "probing", tree_classifier, **fresh)
    write_model("dead-channels", PLATE, plate_input, "lightgbm", trees, dead_channels="20%", region="40mm", **fresh)
    # A table with no provenance, deposit or path length: the network has no folding and no deposit intervals.
    table = simulate_rows(PLATE, 600, 3)[[*scintloc.load_detector(PLATE).channel_names, "true_x_mm", "true_y_mm"]]
    table.attrs = {}
    write_model("table", PLATE, plate_input, "network", network, table)
    write_model("", STACK, stack_input, "network", network, **fresh)
    write_model("", STACK, stack_input, "lightgbm", trees, **fresh)
    write_model("", MIXED_STACK, mixed_input, "xgboost", trees, **fresh)


def distort_exposures(table, quantity, seed, efficiency_scale=1.0, source=True):
    """Apply an efficiency gradient, a dead pixel and a background, and for `adc` a gain, a pedestal and noise."""
    generator = np.random.default_rng(seed)
    efficiency = efficiency_scale * np.linspace(0.3, 0.7, PIXEL_COUNT)
    efficiency[5] = 0
    live_time = np.resize([10.0, 30.0], len(table))
    hits = table[[f"hits_{index}" for index in range(PIXEL_COUNT)]].to_numpy(int) * source
    values = generator.binomial(hits, efficiency) + generator.poisson(4 * live_time[:, None] * efficiency)
    if quantity == "adc":
        values = (200 + 5 * np.arange(PIXEL_COUNT) + 40 * values + generator.normal(0, 10, values.shape)).round()
    readings = pd.DataFrame(values).add_prefix(f"{quantity}_").assign(live_time_s=live_time)
    return readings.join(table.filter(regex="^(emitted|true_)")) if source else readings


def write_array_calibrations():
    runs, rows = simulate_rows(ARRAY, 30, 4), simulate_rows(ARRAY, 4, 5)
    variants = {
        "hits": lambda table, seed, **options: distort_exposures(table, "hits", seed, **options),
        "adc": lambda table, seed, **options: distort_exposures(table, "adc", seed, **options),
        "labelled": lambda table, seed, **options: pd.concat(
            [
                distort_exposures(table, "hits", seed + 10 * index, scale, **options).assign(detector=label)
                for index, (label, scale) in enumerate({"north": 1.0, "south": 0.5}.items())
            ],
            ignore_index=True,
        ),
    }
    for variant, distort in variants.items():
        name, path = f"array-{variant}", f"calibrations/array-{variant}.cal"
        background = distort(runs, 2, source=False)
        scintloc.calibrate(ARRAY, distort(runs, 1), background=background, scale_error="2%", out=path, workers=1)
        write_case("calibrations", name, ARRAY, write_input(name, distort(rows, 3)), calibration=path)


def distort_events(detector, table):
    """Apply gains from 0.5 to 3 to the readings."""
    channels = list(scintloc.load_detector(detector).channel_names)
    gains = np.resize([3.0, 1.0, 0.5, 1.5, 0.6], len(channels))
    return table.assign(**(table[channels] * gains).round())


def write_plate_calibrations():
    for detector in (PLATE, STACK):
        kind = Path(detector).stem
        name, path = f"{kind}-gains", f"calibrations/{kind}-gains.cal"
        events = distort_events(detector, simulate_rows(detector, 600, 4))
        scintloc.calibrate(detector, events, **BEAM, response="gains", seed=1, out=path, workers=1)
        input_path = write_input(name, distort_events(detector, simulate_rows(detector, ROW_COUNT, 5, region="30mm")))
        write_case("calibrations", name, detector, input_path, calibration=path, effort=0.3, **BEAM)
        # A calibration applied through a model is deterministic.
        model = f"models/{kind}-network.model"
        write_case("models", f"{kind}-network-calibrated", detector, input_path, model=model, calibration=path)


def write_fixtures(output_directory):
    output_directory.mkdir(parents=True)  # Raises FileExistsError, so that a committed set is never overwritten.
    os.chdir(output_directory)  # Provenance records must contain relative paths only.
    for name in (*manifest, "inputs", "results"):
        Path(name).mkdir()
    write_descriptions()
    write_datasets()
    write_array_calibrations()
    write_array_models()
    write_plate_models()
    write_plate_calibrations()
    Path("manifest.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
