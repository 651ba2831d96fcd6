"""Training and prediction of the learned methods for arrays, beside the posterior and beside PyTorch."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import measure_rate, print_ratio

import scintloc
from scintloc.sources.learned.cnn import run_forward_pass
from scintloc.sources.learned.cnn_training import create_torch_operations

PRIOR = {"distance": "100mm:1m", "max_polar": "80deg"}
EXAMPLE = Path(__file__).parents[1] / "examples" / "geant4" / "array-11.6keV.csv"
SIZES = {"network": {"events": 200_000}, "cnn": {"events": 272, "settings": {"epochs": 30}}}
SIZES |= {"extra-trees": {"events": 272}, "template": {"events": 272}}

if __name__ == "__main__":
    table = pd.concat([pd.read_csv(EXAMPLE)] * 1000, ignore_index=True)
    locate = partial(scintloc.locate, "yso-array", workers=1)
    posterior = measure_rate("posterior", 2000, "exposures", lambda: locate(table.head(2000), ideal=True, **PRIOR))
    train = partial(scintloc.train, "yso-array", **PRIOR, seed=1, workers=1)
    models = {method: train(method=method, **sizes) for method, sizes in SIZES.items()}
    fit = partial(train, **SIZES["network"])
    measure_rate("train the network, drawing its data", SIZES["network"]["events"], "exposures", fit, warm_up=False)
    measure_rate(
        "train the paper's CNN on 272 rows", 30, "epochs", partial(train, method="cnn", **SIZES["cnn"]), warm_up=False
    )
    for method, model in models.items():
        model_rate = measure_rate(f"locate with {method}", len(table), "exposures", partial(locate, table, model=model))
        print_ratio(f"{method} over the posterior", model_rate, posterior)

    cnn, operations = models["cnn"].regressor, create_torch_operations(torch, 0.0)
    weights = {name: torch.tensor(values) for name, values in cnn.weights.items()}
    inputs = cnn.compute_inputs(table.filter(like="hits_").to_numpy(np.float32), np.full(len(table), -6, np.float32))
    blocks = list(zip(*(torch.tensor(part).split(500) for part in inputs), strict=True))
    torch.set_num_threads(1)
    measure_rate(
        "the CNN's layers alone, in PyTorch",
        len(table),
        "exposures",
        lambda: [run_forward_pass(weights, *b, operations) for b in blocks],
    )

    with tempfile.TemporaryDirectory() as directory:
        models["network"].save(path := Path(directory) / "network.model")
        command = [sys.executable, "-m", "scintloc", "locate", "yso-array", EXAMPLE, "--model", path]
        measure_rate(
            "locate --model, from the command line",
            1,
            "runs",
            partial(subprocess.run, command, check=True, capture_output=True),
        )
