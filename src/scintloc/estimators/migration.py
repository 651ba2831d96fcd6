"""Read model files of layout 1, which had no `layout` in the header.

They have today's keys, with three differences: scalar values are in the header's `state`, a network's layers are
`..weight0` and so on, and the models of arrays have no type tags and end most keys with a dot.
"""

import re
from typing import Any

import numpy as np

from scintloc.learning.serialisation import TAG_KEY, Arrays, deserialise

# The missing type tags, by the last component of the key. That of `core` depends on the method.
_TAGS = {
    "bars": "ErrorBars",
    "bias": "tuple",
    "features": "ArrayFeatures",
    "network": "Network",
    "seen": "NoveltyDetector",
    "symmetries": "Symmetries",
    "trees": "Trees",
    "turns": "Symmetries",
    "weight": "tuple",
    "weights": "dict",
}
_CORE_TAGS = {
    "network": "ArrayNetwork",
    "centroid": "Centroid",
    "template": "Templates",
    "random-forest": "Forest",
    "extra-trees": "Forest",
}


def read_layout_1(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Return the state that `Estimator.from_state` takes."""
    tags = _TAGS | {"core": _CORE_TAGS.get(header["method"], "Cnn")}
    migrated = {
        re.sub(r"\.\.(weight|bias)", r".\1.", key).rstrip("."): array
        for key, array in arrays.items()
        if not key.endswith("..activation")  # always "silu"
    }
    for key in list(migrated):
        while key := key.rpartition(".")[0]:
            if f"{key}.{TAG_KEY}" not in migrated:
                migrated[f"{key}.{TAG_KEY}"] = np.array(tags[key.rpartition(".")[2]])
    return header["state"] | deserialise(migrated)
