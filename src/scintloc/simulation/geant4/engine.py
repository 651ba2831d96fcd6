"""The base class of the Geant4 engines, and the export of a detector as GDML."""

from abc import abstractmethod
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from scintloc.detector.description import Description
from scintloc.runtime.errors import InputError
from scintloc.runtime.files import write_atomically
from scintloc.simulation.engine import Engine, hash_values
from scintloc.simulation.geant4.datasets import DATA_SETS, get_data_environment, require_bindings
from scintloc.simulation.geant4.messages import ExportRequest, Reply, Request, WorkerSetup
from scintloc.simulation.geant4.pool import lease_worker

# Costs are approximate seconds on one core. They only set the shard size, and are constants, so that every machine
# splits a job identically.
SHARD_SECONDS = 3.0
MAX_SHARDS = 1_000_000
_GDML_WORLD_HALF_SIZE = 1500.0


@dataclass(frozen=True, eq=False)
class Geant4Engine(Engine):
    name = "geant4"
    light_fraction: float = field(default=1.0, kw_only=True)  # scales every light yield, for `validate`

    @property
    @abstractmethod
    def setup(self) -> WorkerSetup: ...

    def prepare(self) -> None:
        get_data_environment()

    def get_versions(self) -> dict[str, str]:
        require_bindings()
        return {"geant4-pybind": version("geant4-pybind"), "geant4-data": " ".join(data.name for data in DATA_SETS)}

    def derive_seed(self, item: int, part: int = 0) -> int:
        """52 bits, which every JSON reader represents exactly, and never 0, which Geant4 rejects."""
        return 1 + int(hash_values(self.job.seed, item, part)[:13], 16)

    def send_request(self, request: Request) -> Reply:
        with lease_worker(self.setup) as worker:
            return worker.send_request(request)


def check_shard_count(shard_count: float) -> None:
    if shard_count > MAX_SHARDS:
        raise InputError(
            f"this would take Geant4 about {shard_count:.1e} shards of several seconds each, above the limit of "
            f"{MAX_SHARDS:,}: split the run, or use the fast engine"
        )


def export_gdml(detector: Description, path: str | Path) -> None:
    with lease_worker(WorkerSetup(detector, light=False)) as worker, write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"")  # an unwritable directory then raises here, and does not abort the worker
        worker.send_request(ExportRequest(str(temporary_path.absolute()), _GDML_WORLD_HALF_SIZE))
