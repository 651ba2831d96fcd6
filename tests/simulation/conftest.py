import pytest

from scintloc.simulation.particles import ParticleJob


@pytest.fixture
def muons(monkeypatch):
    """The options of a run that is split into 60 shards."""
    monkeypatch.setattr(ParticleJob, "batch_size", 10)
    return {"detector": "sspd", "particle": "mu-", "energy": "4GeV", "events": 600, "light": "off"}
