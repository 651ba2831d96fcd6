import inspect
import re
import subprocess
import sys

import pandas as pd
import pytest

import scintloc
from scintloc.cli.main import COMMANDS


def run_command(*arguments):
    return subprocess.run([sys.executable, "-m", "scintloc", *map(str, arguments)], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    probe = "import sys, scintloc.cli.main as cli; list(map(cli._import_command, cli.COMMANDS)); "
    probe += "print(*{'numpy', 'numba', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_a_function(name):
    assert inspect.isfunction(getattr(scintloc, name))


def test_help_lists_every_command_with_its_summary():
    listing = run_command("--help").stdout.partition("Commands:")[2]
    assert re.findall(r"^  (\w+) +[A-Z]", listing, re.MULTILINE) == list(COMMANDS)
    assert "Describe and draw a detector." in listing


def test_locate_prints_estimates_beside_the_truth(examples, tmp_path):
    result = run_command(
        "locate", "yso-array", examples / "geant4/array-11.6keV.csv", "--ideal", "--out", tmp_path / "r.csv"
    )
    assert "28 ok" in result.stdout
    assert "850.0" in result.stdout
    assert len(pd.read_csv(tmp_path / "r.csv")) == 28


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("show", "no-such-thing"), "neither a file nor a preset"), (("locate", "yso-array", "gone.csv"), "gone.csv")],
)
def test_errors_have_no_traceback(arguments, cause):
    result = run_command(*arguments)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
