"""The array paper's protocol: simulate the scan, train every method on it, and locate its sources."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scintloc.api.locate import locate
from scintloc.api.simulate import simulate
from scintloc.api.train import train
from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Estimator, Training
from scintloc.io.exposures import read_exposures
from scintloc.io.formats.position_files import write_position_files
from scintloc.report.page import Section
from scintloc.runtime.errors import InputError, import_optional
from scintloc.sources.learned.data import create_training_set
from scintloc.studies.array_paper import BASELINES
from scintloc.studies.array_report import build_sections
from scintloc.studies.array_scan import FAR_NEAR_AXIS, MULTI_DISTANCE_SCAN, build_scan_positions
from scintloc.studies.array_tables import NETWORKS, SEEDS
from scintloc.studies.study import Study, measure_cpu_time

REPLICAS = 8
_QUICK_SETTINGS = {method: {"epochs": 6} for method in NETWORKS}
_QUICK_SETTINGS |= {method: {"trees": 10, "max_depth": 64} for method in ("random-forest", "extra-trees")}
_QUICK_THINNING = {"fast": 4, "geant4": 50}
_LABELS = ["scan", "split", "exposure", "true_r_mm", "true_theta_deg", "true_phi_deg"]
_ESTIMATES = ["r_mm", "theta_deg", "phi_deg", "r_low_mm", "r_high_mm", "cone_deg", "status"]


def run_study(study: Study[PixelArray]) -> list[Section]:
    import_optional("torch", "cnn")
    import_optional("sklearn", "trees")
    if study.detector.default_line is None:
        raise InputError(f"the study needs the source's energy: give {study.detector.name} a default_line")
    scans, results = [], []
    for replica in range(study.replicas):
        scan = study.run_step(f"scan-{replica}", partial(_simulate_scan, study, replica))
        scans.append(scan.assign(replica=replica))
        results += [estimates.assign(replica=replica) for estimates in _locate_with_every_method(study, replica, scan)]
    return build_sections(study, pd.concat(scans, ignore_index=True), pd.concat(results, ignore_index=True))


def _simulate_scan(study: Study[PixelArray], replica: int) -> pd.DataFrame:
    """The 458 exposures, then the six far ones near the axis at twice and at four times the exposure."""
    positions = build_scan_positions().assign(exposure=1)
    if study.quick:
        positions["emitted"] //= _QUICK_THINNING[study.engine]
    far = positions[(positions["r_mm"] == FAR_NEAR_AXIS[0]) & (positions["theta_deg"] == FAR_NEAR_AXIS[1])]
    added = [far.assign(exposure=2), far.assign(exposure=4, emitted=2 * far["emitted"])]
    positions = pd.concat([positions, *added], ignore_index=True)
    signal = _simulate_exposures(study, replica, positions)
    # The longer exposures are the shorter ones with further photons added.
    summed = pd.concat([positions["emitted"], signal], axis=1)
    summed = summed.groupby([positions[name] for name in ("scan", "r_mm", "theta_deg", "phi_deg")]).cumsum()
    labels = positions.rename(columns={name: f"true_{name}" for name in ("r_mm", "theta_deg", "phi_deg")})[_LABELS]
    scan = pd.concat([labels, summed], axis=1)

    directory, detector = study.get_step_path(f"positions-{replica}"), study.detector
    for stale in directory.glob("*.npz"):
        stale.unlink()
    write_position_files([scan[scan["exposure"] == 1]], directory, (detector.rows, detector.columns))
    return scan


def _simulate_exposures(study: Study[PixelArray], replica: int, positions: pd.DataFrame) -> pd.DataFrame:
    """Simulate each position's light per pixel and its X-ray count.

    Batches of positions bound the memory, and let a slow engine resume.
    """
    options: dict[str, Any] = {"engine": study.engine, "workers": study.workers, "per_event": True}
    if study.engine == "geant4" and study.quick:
        options |= {"cone": True, "light": "off"}
    batch_size, pixels = (len(positions) if study.engine == "fast" or study.quick else 10), study.detector.channel_count

    def simulate_batch(start: int) -> pd.DataFrame:
        sources = positions.iloc[start : start + batch_size]
        hits = simulate(study.detector, sources, seed=study.derive_seed("scan", replica, start), **options)
        light = np.bincount(hits["exposure"] * pixels + hits["pixel"], hits["light"], len(sources) * pixels)
        pixels_hit = hits.groupby(["exposure", "event"]).size()
        events = pd.DataFrame({"events": 1, "shared_events": pixels_hit > 1}).groupby("exposure").sum()
        light = pd.DataFrame(light.astype(np.int64).reshape(len(sources), pixels)).add_prefix("light_")
        return pd.concat([events.reindex(light.index, fill_value=0), light], axis=1)

    starts = range(0, len(positions), batch_size)
    return pd.concat(
        [study.run_step(f"photons-{replica}-{k}", partial(simulate_batch, k)) for k in starts], ignore_index=True
    )


def _locate_with_every_method(study: Study[PixelArray], replica: int, scan: pd.DataFrame) -> Iterator[pd.DataFrame]:
    held_out = scan[(scan["scan"] == MULTI_DISTANCE_SCAN) & (scan["split"] != "train")].reset_index(drop=True)
    seeds = SEEDS[:1] if study.quick else SEEDS
    runs = [(method, seed) for method in NETWORKS for seed in seeds] + [(method, SEEDS[0]) for method in BASELINES]
    for method, seed in [*runs, ("centroid", SEEDS[0])]:
        yield study.run_step(
            f"{method}-{seed}-{replica}", partial(_train_and_predict, study, replica, scan, held_out, method, seed)
        )

    def locate_by_posterior() -> pd.DataFrame:
        estimates = locate(
            study.detector, held_out, distance="100mm:1m", max_polar="80deg", ideal=True, workers=study.workers
        )
        return held_out[_LABELS].join(estimates[_ESTIMATES]).assign(method="posterior", seed=SEEDS[0])

    yield study.run_step(f"posterior-{replica}", locate_by_posterior)


def _train_and_predict(
    study: Study[PixelArray], replica: int, scan: pd.DataFrame, held_out: pd.DataFrame, method: str, seed: int
) -> pd.DataFrame:
    """`train` takes its splits from the scan, and never reads the test rows."""
    out = study.get_step_path(f"{method}-{seed}-0.model") if replica == 0 else None
    settings = _QUICK_SETTINGS.get(method) if study.quick else None
    model, seconds = measure_cpu_time(
        train, study.detector, scan, method=method, seed=seed, settings=settings, out=out, workers=1
    )
    statistics = {name: value for name, value in model.summary.items() if isinstance(value, int | float)}
    statistics["training time (CPU s)"] = seconds
    estimates = [_predict_exposures(model, held_out).assign(method=method, **statistics)]
    if (method, seed) == ("cnn", SEEDS[0]):
        # Post-processing needs no further training. Only its azimuths are reported.
        variant: Any = copy(model)
        validation = create_training_set(Training(method, study.detector, scan, seed)).validation
        regressors = {
            "cnn-tta": variant.regressor.with_test_time_augmentation(study.detector),
            "cnn-fusion": variant.regressor.with_centroid_fusion(validation),
        }
        for name, regressor in regressors.items():
            variant.regressor = regressor
            estimates.append(
                _predict_exposures(variant, held_out).assign(
                    method=name, **{"centroid weight": regressor.centroid_weight}
                )
            )
    return pd.concat(estimates).assign(seed=seed)


def _predict_exposures(model: Estimator, exposures: pd.DataFrame) -> pd.DataFrame:
    batches = [model.predict(batch, 1) for batch in read_exposures(exposures, model.detector)]
    return exposures[_LABELS].join(pd.concat(batches, ignore_index=True)[_ESTIMATES])
