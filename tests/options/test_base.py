"""An option is declared once, and reaches the command line, the keywords, the docstring and type checkers."""

import inspect
import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from mypy import api as mypy
from typer.main import get_command

import scintloc
from scintloc.cli.main import COMMANDS, app
from scintloc.options.base import accept_options, argument, option
from scintloc.options.common import DetectorArgument, ParticleOptions


class ExampleOptions(DetectorArgument, ParticleOptions):
    table: str = argument("The input.", "FILE", kw_only=False)
    count: int = option("The number of rows.", default=3)


@accept_options(ExampleOptions)
def echo_options(options: ExampleOptions) -> ExampleOptions:
    """Return the options."""
    return options


def test_arguments_and_keywords_become_one_frozen_object():
    options = echo_options("sspd", "hits.csv", particle="mu-")
    assert (options.detector, options.table, options.particle, options.count) == ("sspd", "hits.csv", "mu-", 3)
    assert vars(options.apply(echo_options)) == vars(options)
    with pytest.raises(FrozenInstanceError):
        options.count = 4
    with pytest.raises(TypeError, match="particel"):
        echo_options("sspd", "hits.csv", particel="mu-")


def test_only_options_that_are_set_are_rejected():
    echo_options("sspd", "hits.csv", count=5).reject("it is an array", ParticleOptions)
    with pytest.raises(scintloc.InputError, match=r"^it is an array, so it takes no --max-zenith$"):
        echo_options("sspd", "hits.csv", max_zenith="9deg").reject("it is an array", ParticleOptions)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_line_option_is_a_documented_keyword(name):
    function = getattr(scintloc, name)
    keywords = inspect.signature(function).parameters
    assert {parameter.name for parameter in get_command(app).get_command(None, name).params} <= set(keywords)
    assert [keyword for keyword in keywords if not re.search(rf"^\*?{keyword} : ", function.__doc__, re.M)] == []
    assert "\nReturns\n" in function.__doc__


def test_a_type_checker_sees_the_public_signatures(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(Path(scintloc.__file__).parents[1]))
    program = """import scintloc
locator = scintloc.Locator("yso-array", nuclide="Pu-238")
evidence: float = locator.compute_posterior("counts.csv").log_evidence
scintloc.locate("yso-array", "counts.csv", ideal="yes")
scintloc.Reconstructor("sspd", particel="mu-")
"""
    (path := tmp_path / "program.py").write_text(program)
    errors = [line for line in mypy.run([str(path)])[0].splitlines() if "error:" in line]
    assert [line.split(":")[1] for line in errors] == ["4", "5"], errors
