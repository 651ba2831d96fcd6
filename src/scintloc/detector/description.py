"""The base class of detector descriptions, and the registry of their kinds."""

import hashlib
from abc import abstractmethod
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import yaml
from pydantic import Field

from scintloc.detector.acquisition import Acquisition
from scintloc.detector.solids import Geometry, Solid
from scintloc.physics.description_part import DescriptionPart
from scintloc.physics.materials import Material, get_material
from scintloc.runtime.registry import Registry

FORMAT_VERSION = 1
KINDS: Registry[type[Description]] = Registry(
    "scintloc.detector.array", "scintloc.detector.plate", "scintloc.detector.stack"
)


class Description(DescriptionPart):
    """The base class of every kind of detector. A subclass names itself in `kind`, and uses `register_kind`."""

    records_events: ClassVar[bool]
    """True if a row of data is the amplitudes of one event (plates), False if it is an exposure's counts (arrays)."""

    format: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    kind: str
    name: Annotated[str, Field(max_length=200)] = "detector"
    medium: Material = Field(default_factory=lambda: get_material("air"))
    acquisition: Acquisition | None = None

    @abstractmethod
    def build_solids(self) -> list[Solid]:
        """Return the solids, which must not overlap."""

    @property
    @abstractmethod
    def channel_count(self) -> int: ...

    @property
    @abstractmethod
    def channel_names(self) -> tuple[str, ...]:
        """The data column of each channel."""

    @property
    def channel_grid(self) -> tuple[int, int] | None:
        """The row count and column count, if the channels form an image."""
        return None

    @property
    def geometry(self) -> Geometry:
        return _build_geometry(self)

    @property
    def fingerprint(self) -> str:
        """A hash of every field that affects results.

        It excludes `name` and `acquisition`, and also default values, so that a new field changes no stored hash.
        """
        text = self.model_dump_json(exclude={"name", "acquisition"}, exclude_defaults=True)
        return hashlib.sha256(f"{self.kind}{text}".encode()).hexdigest()[:16]

    def to_yaml(self) -> str:
        fields = self.model_dump(mode="json", exclude_none=True)
        return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.to_yaml())


def register_kind[Kind: Description](kind: type[Kind]) -> type[Kind]:
    """Class decorator: `load_detector` builds this class when a description's `kind` equals the field's default."""
    KINDS.register(kind.model_fields["kind"].default, kind, kind.__module__)
    return kind


@lru_cache(maxsize=16)
def _build_geometry(description: Description) -> Geometry:
    return Geometry(tuple(description.build_solids()), description.medium)
