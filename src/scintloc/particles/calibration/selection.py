"""Model selection: which parameter blocks a plate's run supports, in addition to the gains."""

from typing import NamedTuple

import numpy as np

from scintloc.particles.calibration.fit import FitState, match_scatter, refine_fit
from scintloc.particles.calibration.inputs import COARSE_FIT_EVENTS, CalibrationInputs
from scintloc.particles.calibration.likelihood import compute_log_likelihood
from scintloc.particles.calibration.runs import Run
from scintloc.physics.sipm import Sipms
from scintloc.runtime.errors import InputError

_MIN_LOG_BAYES_FACTOR = 7.0
_CANDIDATE_WIDTHS = np.geomspace(0.003, 1, 16)
_PRIOR_WIDTHS = {"pedestal": 0.3, "flux": 1.0, "optics": 1.0}
_SHAPE_WIDTH_RANGE = 0.01, 0.3
_MAX_RESIDUAL_EVIDENCE = 0.15  # the fraction of the evidence against the map that another block may leave unexplained


class _Evidence(NamedTuple):
    """For each block that is not free, its log Bayes factor, and the prior width that maximises it."""

    log_bayes_factors: dict[str, float]
    best_widths: dict[str, float]

    def get_maximum(self, *names: str) -> float:
        """The largest log Bayes factor of the blocks in `names`, or of all blocks. 0 if they are all free."""
        return max((value for name, value in self.log_bayes_factors.items() if not names or name in names), default=0.0)


def fit_plate(inputs: CalibrationInputs, run: Run, response: str | None) -> FitState:
    """`response` is gains, learned, or None to fit the light map only if the run contradicts the description's."""
    subset = run.take(slice(COARSE_FIT_EVENTS))
    state = refine_fit(inputs, FitState.from_inputs(inputs), subset)
    _check_muon_assumption(inputs, state)
    state = gains_only = refine_fit(inputs, state, run)
    evidence = _compute_evidence(inputs, state)

    def fit_subset(widths: dict[str, float]) -> FitState:
        return refine_fit(inputs, refine_fit(inputs, state.free_blocks(widths), subset), subset)

    def fit_all(coarse: FitState) -> tuple[FitState, _Evidence]:
        fine = refine_fit(inputs, match_scatter(inputs, coarse), run)
        return fine, _compute_evidence(inputs, fine)

    def should_fit(name: str) -> bool:
        return response == "learned" or (response is None and evidence.get_maximum(name) > _MIN_LOG_BAYES_FACTOR)

    # A wrong pedestal or a non-uniform flood resembles a wrong map, which is fitted only if neither explains the run.
    for names in [("pedestal",), ("flux",), ("pedestal", "flux")][: 1 if response == "learned" else None]:
        limit = max(_MIN_LOG_BAYES_FACTOR, _MAX_RESIDUAL_EVIDENCE * evidence.get_maximum("optics", "shape"))
        if min(map(evidence.get_maximum, names)) > limit:
            coarse = fit_subset({name: _PRIOR_WIDTHS[name] for name in names})
            # Evidence is proportional to the event count, so the subset can already reject these blocks.
            subset_limit = 2 * max(_MIN_LOG_BAYES_FACTOR, limit * len(subset.tags) / len(run.tags))
            if _compute_evidence(inputs, coarse).get_maximum() > subset_limit:
                continue
            candidate, residual_evidence = fit_all(coarse)
            if residual_evidence.get_maximum() < limit:
                state, evidence = candidate, residual_evidence
                break
    if should_fit("optics"):
        if "flux" not in state.prior_widths:  # the pedestals may have absorbed an error of the map, so they are reset
            state = gains_only
        state, evidence = fit_all(fit_subset({"optics": _PRIOR_WIDTHS["optics"]}))
    if evidence.get_maximum("pedestal") > max(_MIN_LOG_BAYES_FACTOR, evidence.get_maximum() / 3):
        state, evidence = fit_all(fit_subset({"pedestal": _PRIOR_WIDTHS["pedestal"]}))
    if should_fit("shape"):
        coarse = fit_subset({"shape": np.clip(evidence.best_widths["shape"], *_SHAPE_WIDTH_RANGE)})
        state = refine_fit(inputs, coarse.free_blocks({"shape": _estimate_shape_width(coarse)}), run)
    return match_scatter(inputs, state)


def _estimate_shape_width(state: FitState) -> float:
    """The rms of the shape coefficients, over the effective number of determined parameters (MacKay's rule)."""
    shape, covariance = state.blocks["shape"], state.fits[0].get_covariance("shape")
    determined_count = len(shape) - np.trace(covariance) / state.prior_widths["shape"] ** 2
    return np.clip(np.sqrt(shape @ shape / max(determined_count, 1)), *_SHAPE_WIDTH_RANGE)


def _check_muon_assumption(inputs: CalibrationInputs, state: FitState) -> None:
    gains = state.calibration.sipms.gain / Sipms.from_electronics(inputs.plate.channel_electronics).gain
    measured_variance, simulated_variance = state.compute_variances().sum(axis=1)
    if inputs.assumes_muons and np.median(gains) > 3 and measured_variance < 0.5 * simulated_variance:
        raise InputError(
            "the run was assumed to be cosmic muons, but its signals scatter less than a muon's photon statistics "
            "allow. Give the particle and its energy"
        )


def _compute_evidence(inputs: CalibrationInputs, state: FitState) -> _Evidence:
    """A Laplace approximation, with the simulated run's gradient subtracted and the free blocks marginalised."""
    names = ["optics", "shape", *["pedestal"] * (inputs.dark_level is None), *["flux"] * (not inputs.is_tagged)]
    names = [name for name in names if name not in state.prior_widths]
    evidence = _Evidence({}, {})
    if not names:
        return evidence
    all_names = (*state.prior_widths, *names)
    slices = inputs.grid.get_block_slices(all_names)
    measured, simulated = (compute_log_likelihood(inputs.grid, fit.sample, fit.blocks, all_names) for fit in state.fits)
    size_ratio = len(state.fits[0].sample.photons) / len(state.fits[1].sample.photons)
    gradient = (measured.gradient - size_ratio * simulated.gradient) / (1 + size_ratio)
    information, free = measured.information / (1 + size_ratio), slice(0, slices[names[0]].start)
    inverse = np.linalg.inv(information[free, free] + 0.1 * np.eye(free.stop))
    for name in names:
        block = slices[name]
        projection = information[block, free] @ inverse
        curvatures, axes = np.linalg.eigh(information[block, block] - projection @ information[free, block])
        scores = (gradient[block] - projection @ gradient[free]) @ axes
        scaled = np.outer(_CANDIDATE_WIDTHS**2, curvatures.clip(0))
        log_factors = np.sum(np.outer(_CANDIDATE_WIDTHS, scores) ** 2 / (1 + scaled) - np.log1p(scaled), axis=1) / 2
        evidence.log_bayes_factors[name] = log_factors.max()
        evidence.best_widths[name] = _CANDIDATE_WIDTHS[log_factors.argmax()]
    return evidence
