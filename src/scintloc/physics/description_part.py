"""The pydantic base class of every part of a description."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from scintloc.physics.units import Fraction, Length

Size = Annotated[Length, Field(gt=0, le=1e5)]
Probability = Annotated[Fraction, Field(ge=0, le=1)]


class DescriptionPart(BaseModel):
    """Frozen, hashable and strict: an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
