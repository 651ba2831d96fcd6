"""One Geant4 run manager. Geant4's own scorers do the counting, so Python runs twice per event, not per step."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geant4_pybind as g4
import numpy as np

from scintloc.detector.solids import Role
from scintloc.physics.particles import Species
from scintloc.simulation.geant4.messages import (
    DEPOSIT,
    LIGHT,
    PATH,
    BeamRequest,
    ExportRequest,
    ExposureRequest,
    Reply,
    Request,
    WorkerSetup,
)
from scintloc.simulation.geant4.volumes import PHOTON_ENERGIES, Volumes

# In mm, as in Geant4's reference physics lists. Slower δ-rays count as the track's own loss, and are quenched with it.
_PRODUCTION_CUT = 0.7
_UNUSED_OPTICS = ("Cerenkov", "OpRayleigh", "OpMieHG", "OpWLS", "OpWLS2")
_LIGHT_NUCLEI = {(1, 1): "proton", (1, 2): "deuteron", (1, 3): "triton", (2, 3): "He3", (2, 4): "alpha"}


class _StepRecorder(g4.G4VSensitiveDetector):
    """A light map needs the position of each deposit, which no scorer provides. This calls Python for every step."""

    def __init__(self) -> None:
        super().__init__("steps")
        self.rows: list[tuple[float, ...]] = []
        self._event = g4.G4EventManager.GetEventManager().GetConstCurrentEvent

    def ProcessHits(self, step: Any, _: Any) -> bool:
        if deposit := step.GetTotalEnergyDeposit():
            pre_step = step.GetPreStepPoint()
            a, b = pre_step.GetPosition(), step.GetPostStepPoint().GetPosition()
            event, channel = self._event().GetEventID(), pre_step.GetTouchable().GetCopyNumber()
            self.rows.append((event, channel, deposit, step.GetStepLength(), a.x, a.y, a.z, b.x, b.y, b.z))
        return True


class _Detector(g4.G4VUserDetectorConstruction):
    def __init__(self, setup: WorkerSetup) -> None:
        super().__init__()
        self.setup = setup
        self.volumes = Volumes(setup.detector.geometry, setup.light_fraction)
        self.steps = _StepRecorder()
        self._references: list[Any] = []

    def Construct(self) -> Any:
        return self.volumes.world

    def ConstructSDandField(self) -> None:
        # Absorbed light deposits its energy again, so deposits count only particles above optical energies.
        deposit = g4.G4PSEnergyDeposit("deposit"), g4.G4SDKineticEnergyFilter("ionising", 1.5 * PHOTON_ENERGIES[-1])
        path = g4.G4PSTrackLength("path"), _create_particle_filter(self.setup.particles)
        self._add_scorers("crystal", [deposit, path] if self.setup.particles else [deposit])
        if self.setup.light:
            self._add_scorers(
                "sensor", [(g4.G4PSTermination("light"), g4.G4SDParticleFilter("optical", "opticalphoton"))]
            )
        if self.setup.record_steps:
            self._attach_detector(self.steps, "crystal")

    def _add_scorers(self, role: Role, scorers: list[tuple[Any, Any]]) -> None:
        detector = g4.G4MultiFunctionalDetector(role)
        self._attach_detector(detector, role)
        for scorer, particle_filter in scorers:
            scorer.SetFilter(particle_filter)
            detector.RegisterPrimitive(scorer)
        self._references += [detector, scorers]

    def _attach_detector(self, detector: Any, role: Role) -> None:
        g4.G4SDManager.GetSDMpointer().AddNewDetector(detector)
        for volume in self.volumes.by_role[role]:
            self.SetSensitiveDetector(volume, detector)


def _get_geant4_name(particle: Species) -> str | None:
    """Geant4's name for `particle`, or None for an ion that Geant4 creates on demand."""
    return _LIGHT_NUCLEI.get((particle.charge, particle.nucleons)) if particle.nucleons else particle.name


def _create_particle_filter(particles: tuple[Species, ...]) -> Any:
    particle_filter = g4.G4SDParticleFilter("primaries")
    for particle in particles:
        if name := _get_geant4_name(particle):
            particle_filter.add(name)
        else:
            particle_filter.addIon(particle.charge, particle.nucleons)
    return particle_filter


def _get_definition(particle: Species) -> Any:
    if name := _get_geant4_name(particle):
        return g4.G4ParticleTable.GetParticleTable().FindParticle(name)
    return g4.G4IonTable.GetIonTable().GetIon(particle.charge, particle.nucleons, 0.0)


class _Physics(g4.G4VModularPhysicsList):
    def __init__(self, light: bool) -> None:
        super().__init__()
        self.SetVerboseLevel(0)
        self.RegisterPhysics(g4.G4EmStandardPhysics_option4())
        if light:
            self.RegisterPhysics(g4.G4OpticalPhysics())


class _Generator(g4.G4VUserPrimaryGeneratorAction):
    """Each request assigns its own function to `GeneratePrimaries`."""

    GeneratePrimaries: Callable[[Any], None]


class _Collector(g4.G4UserEventAction):
    def __init__(self, collections: list[tuple[int, int]]) -> None:
        super().__init__()
        self.collections = collections
        self.rows: list[tuple[int, int, int, float]] = []

    def EndOfEventAction(self, event: Any) -> None:
        hits = event.GetHCofThisEvent()
        for score, collection in self.collections:
            hit_map = hits.GetHC(collection)
            if hit_map.entries():
                event_id = event.GetEventID()
                self.rows += [(event_id, score, channel, value) for channel, value in hit_map]
            elif score == DEPOSIT:
                return  # no crystal was hit, as for most X-rays


def _write_gdml(world: Any, path: Path) -> None:
    """Geant4 makes names unique by appending addresses. Numbering them instead gives the same bytes every time."""
    parser = g4.G4GDMLParser()
    parser.SetOutputFileOverwrite(True)
    parser.Write(str(path), world, True)
    numbers: dict[str, int] = {}
    text = re.sub(r"0x[0-9a-f]+", lambda match: hex(numbers.setdefault(match[0], len(numbers))), path.read_text())
    path.write_text(text)


class Session:
    def __init__(self, setup: WorkerSetup) -> None:
        command = g4.G4UImanager.GetUIpointer().ApplyCommand
        self._manager = g4.G4RunManagerFactory.CreateRunManager(g4.G4RunManagerType.SerialOnly)
        self._manager.SetUserInitialization(_Physics(setup.light))
        detector = _Detector(setup)
        self._volumes, self._steps = detector.volumes, detector.steps
        self._manager.SetUserInitialization(detector)
        command("/process/em/verbose 0")
        # The production cuts lie above the K edges, and would silently remove fluorescence.
        command("/process/em/deexcitationIgnoreCut true")
        if setup.light:
            for process in _UNUSED_OPTICS:
                command(f"/process/optical/processActivation {process} false")
        self._manager.Initialize()
        command(f"/run/setCut {_PRODUCTION_CUT} mm")
        if setup.light:
            # Geant4 11.4 lets absorbed light scintillate again.
            command("/process/inactivate Scintillation opticalphoton")

        scored = {DEPOSIT: "crystal/deposit"}
        scored |= {PATH: "crystal/path"} if setup.particles else {}
        scored |= {LIGHT: "sensor/light"} if setup.light else {}
        collection_ids = [
            (score, g4.G4SDManager.GetSDMpointer().GetCollectionID(name)) for score, name in scored.items()
        ]
        self._generator, self._collector = _Generator(), _Collector(collection_ids)
        self._manager.SetUserAction(self._generator)
        self._manager.SetUserAction(self._collector)
        self._definitions = [_get_definition(particle) for particle in setup.particles]
        self._gun, self._point = g4.G4ParticleGun(1), g4.G4SingleParticleSource()

    def handle_request(self, request: Request) -> Reply:
        self._resize_world(request.world_half_size)
        self._collector.rows, self._steps.rows = [], []
        if isinstance(request, ExportRequest):
            _write_gdml(self._volumes.world, Path(request.path))
        else:
            g4.G4Random.setTheSeed(request.seed)
            events = (
                self._configure_point_source(request)
                if isinstance(request, ExposureRequest)
                else self._configure_gun(request)
            )
            if events:
                self._manager.BeamOn(events)
        return Reply(np.reshape(self._collector.rows, (-1, 4)), np.reshape(self._steps.rows, (-1, 10)))

    def _resize_world(self, half: float) -> None:
        box, half = self._volumes.world_box, max(half, self._volumes.min_world_half_size)
        if box.GetXHalfLength() != half:
            for resize in (box.SetXHalfLength, box.SetYHalfLength, box.SetZHalfLength):
                resize(half)
            self._manager.GeometryHasBeenModified()

    def _configure_point_source(self, exposure: ExposureRequest) -> int:
        point = self._point
        point.SetParticleDefinition(g4.G4Gamma.Definition())
        point.GetPosDist().SetPosDisType("Point")
        point.GetPosDist().SetCentreCoords(g4.G4ThreeVector(*exposure.source))
        # Geant4 emits about the −z axis of the frame that these two axes define.
        axis = g4.G4ThreeVector(*exposure.axis)
        normal = axis.orthogonal().unit()
        angles = point.GetAngDist()
        angles.SetAngDistType("iso")
        angles.DefineAngRefAxes("angref1", normal)
        angles.DefineAngRefAxes("angref2", normal.cross(axis))
        angles.SetMaxTheta(exposure.half_angle)
        point.GetEneDist().SetEnergyDisType("Mono")
        set_energy, emit = point.GetEneDist().SetMonoEnergy, point.GeneratePrimaryVertex
        energies = iter(exposure.energies.tolist())

        def generate_primaries(event: Any) -> None:
            set_energy(next(energies))
            emit(event)

        self._generator.GeneratePrimaries = generate_primaries
        return len(exposure.energies)

    def _configure_gun(self, beam: BeamRequest) -> int:
        gun = self._gun
        tracks = zip(*(part.tolist() for part in (beam.species, beam.energy, beam.start, beam.direction)), strict=True)

        def generate_primaries(event: Any) -> None:
            species, energy, start, direction = next(tracks)
            gun.SetParticleDefinition(self._definitions[species])
            gun.SetParticleEnergy(energy)
            gun.SetParticlePosition(g4.G4ThreeVector(*start))
            gun.SetParticleMomentumDirection(g4.G4ThreeVector(*direction))
            gun.GeneratePrimaryVertex(event)

        self._generator.GeneratePrimaries = generate_primaries
        return len(beam.energy)
