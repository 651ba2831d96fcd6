# examples/plugin/example_format.py
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scintloc.io.input_file import InputFile, warn_truncated
from scintloc.io.registry import register_format

MAGIC = b"ACME"
RECORD = np.dtype([("time_ns", "<u8"), ("pixel", "<u2"), ("amplitude", "<u2")])


@register_format("Acme list", ".bin", recognise=lambda file: file.head.startswith(MAGIC))
def read_acme_list(file: InputFile) -> Iterator[pd.DataFrame]:
    with file.path.open("rb") as stream:
        stream.seek(len(MAGIC))
        while block := stream.read(100_000 * RECORD.itemsize):
            if len(block) % RECORD.itemsize:
                warn_truncated(file)
            yield pd.DataFrame(np.frombuffer(block, RECORD, len(block) // RECORD.itemsize))
