"""Requests to a Geant4 worker, and its replies. Geant4's units are the same as scintloc's: mm and MeV."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scintloc.detector.description import Description
from scintloc.physics.particles import Species

Vector = tuple[float, float, float]
DEPOSIT, LIGHT, PATH = range(3)


@dataclass(frozen=True)
class WorkerSetup:
    """The configuration that is fixed for a worker's lifetime."""

    detector: Description
    light: bool
    particles: tuple[Species, ...] = ()
    record_steps: bool = False  # record each step that deposits energy in a crystal
    light_fraction: float = 1.0  # scales every light yield


@dataclass(frozen=True)
class ExposureRequest:
    """Photons from a point, one for each of `energies`, uniformly within `half_angle` of `axis`."""

    seed: int
    world_half_size: float
    source: Vector
    axis: Vector
    half_angle: float
    energies: np.ndarray


@dataclass(frozen=True)
class BeamRequest:
    """A particle per event. `species` indexes the setup's particles."""

    seed: int
    world_half_size: float
    species: np.ndarray
    energy: np.ndarray
    start: np.ndarray
    direction: np.ndarray


@dataclass(frozen=True)
class ExportRequest:
    """Write the geometry as GDML."""

    path: str
    world_half_size: float


Request = ExposureRequest | BeamRequest | ExportRequest


class Reply(NamedTuple):
    """Events are numbered within their request."""

    scores: np.ndarray  # rows of event, DEPOSIT or LIGHT or PATH, channel, value
    steps: np.ndarray  # rows of event, channel, deposit, length, then x, y, z at the start and at the end
