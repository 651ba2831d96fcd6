"""Time `locate` with and without `runtime/numba_internals.py`. The response tables are cached in every case."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXPOSURES = Path(__file__).parents[1] / "examples/geant4/array-11.6keV.csv"
LOCATE = f"import scintloc; print(scintloc.locate('yso-array', {str(EXPOSURES)!r}, ideal=True).cone_deg.median())"
DISABLE_INTERNALS = "import sys; sys.modules['scintloc.runtime.numba_internals'] = None; "


def time_program(label: str, program: str, cache_directory: str) -> None:
    start = time.perf_counter()
    environment = os.environ | {"SCINTLOC_CACHE": cache_directory}
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", program], env=environment, text=True)
    print(f"{label:<44} {time.perf_counter() - start:5.1f} s   median cone {float(output):.2f} deg", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        time_program("Empty cache", LOCATE, directory)
        shutil.rmtree(Path(directory, "kernels"))
        time_program("Compiling", LOCATE, directory)
        time_program("Kernels cached", LOCATE, directory)
        time_program("Every run, with only public Numba interfaces", DISABLE_INTERNALS + LOCATE, directory)
