"""Create the job and the engine for a detector.

A kind of detector registers its implementations of `create_job` and `create_geant4_engine`. The fast engine runs any
job, and the CUDA engine any job that implements `Job.move_to_gpu`.
"""

import secrets
from dataclasses import replace
from functools import singledispatch
from typing import Any

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.plate import PlateDetector
from scintloc.options.simulate import ArraySimulationOptions, PlateSimulationOptions, SimulationOptions
from scintloc.runtime.cuda import parse_device
from scintloc.runtime.errors import InputError
from scintloc.simulation.engine import CudaEngine, Engine, FastEngine
from scintloc.simulation.job import Job

MAX_SEED = 2**63 - 1
_RANDOM_SEED_BITS = 48  # every JSON reader represents this many exactly


def resolve_seed(seed: int | None) -> int:
    """Validate `seed`, or generate a random one if it is None."""
    if seed is None:
        return secrets.randbits(_RANDOM_SEED_BITS)
    if not (0 <= seed <= MAX_SEED and seed == int(seed)):
        raise InputError(f"the seed must be a whole number from 0 to {MAX_SEED}, not {seed}")
    return int(seed)


def create_engine(detector: Description, options: SimulationOptions) -> Engine:
    """The engine that `options` select, with its job."""
    name, device = str(options.engine or "fast").strip().lower(), parse_device(options.device)
    if name not in ("fast", "geant4"):
        raise InputError(f"unknown engine {name!r}: use fast or geant4")
    if name == "geant4" and device == "cuda":
        raise InputError("Geant4 runs only on the CPU: leave out --device cuda")
    job = create_job(detector, replace(options, engine=name, device=device, seed=resolve_seed(options.seed)))
    if name == "geant4":
        return create_geant4_engine(detector, job, options)
    return CudaEngine(job.move_to_gpu()) if device == "cuda" else FastEngine(job)


@singledispatch
def create_job(detector: Description, options: SimulationOptions) -> Any:
    """Validate `options` and return a `Job`. `seed` is set; `engine` and `device` are in lower case, or None."""
    raise InputError(f"{detector.name} is of kind {detector.kind}, which cannot be simulated")


@singledispatch
def create_geant4_engine(detector: Description, job: Any, options: SimulationOptions) -> Engine:
    """The engine that runs `job`, from `create_job`, in Geant4."""
    raise InputError(f"{detector.name} is of kind {detector.kind}, which has no Geant4 engine: use --engine fast")


@create_job.register
def _create_array_job(detector: PixelArray, options: SimulationOptions) -> Job:
    from scintloc.simulation.exposures import create_exposure_job

    usage = f"{detector.name} is of kind {detector.kind} and needs --positions, with --line or --nuclide"
    options.reject(usage, PlateSimulationOptions)
    if options.engine != "geant4" and (options.cone or options.light is not None):
        raise InputError("for an array, only --engine geant4 takes --cone and --light")
    if options.positions is None:
        raise InputError("give --positions: a table with the columns r_mm, theta_deg, phi_deg and emitted")
    return create_exposure_job(
        detector,
        options.positions,
        line=options.line,
        nuclide=options.nuclide,
        per_event=options.per_event,
        seed=options.seed or 0,
    )


@create_geant4_engine.register
def _create_array_engine(detector: PixelArray, job: Any, options: SimulationOptions) -> Engine:
    from scintloc.simulation.geant4.array_engine import ArrayEngine

    light = str(options.light or "trace").strip().lower()
    if light not in ("trace", "off"):
        raise InputError(f"for an array, light must be trace or off, not {light!r}")
    return ArrayEngine(job, bool(options.cone), light)


@create_job.register
def _create_plate_job(detector: PlateDetector, options: SimulationOptions) -> Job:
    from scintloc.simulation.particles import create_particle_job

    usage = f"{detector.name} is of kind {detector.kind} and needs --particle and --energy"
    options.reject(usage, ArraySimulationOptions)
    light = options.light or ("trace" if options.engine == "geant4" or options.device == "cuda" else "map")
    return create_particle_job(
        detector, **options.get_non_defaults(PlateSimulationOptions), light=light, seed=options.seed or 0
    )


@create_geant4_engine.register
def _create_plate_engine(detector: PlateDetector, job: Any, options: SimulationOptions) -> Engine:
    from scintloc.simulation.geant4.plate_engine import PlateEngine

    return PlateEngine(job)
