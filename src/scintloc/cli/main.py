"""The `scintloc` command."""

import ast
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from scintloc._version import __version__
from scintloc.runtime.errors import InputError

# Each is a function of that name in the module of that name. They import heavy libraries only when they run.
COMMANDS = (
    *("show", "simulate", "locate", "reconstruct", "evaluate", "convert", "calibrate", "train", "export"),
    *("limit", "design", "geant4", "validate", "audit", "reproduce"),
)

_SETTINGS: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}


class _LazyGroup(TyperGroup):
    """Builds a command's parameters only when that command is used."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        single = typer.Typer(**_SETTINGS)
        single.command()(_import_command(cmd_name))
        return typer.main.get_command(single)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _read_summary(name)) for name in COMMANDS])


def _import_command(name: str) -> Any:
    return getattr(import_module(f"scintloc.cli.{name}"), name)


def _read_summary(name: str) -> str:
    """The first line of a command's docstring. Importing all the commands would slow `--help` by half."""
    module = ast.parse(Path(__file__).with_name(f"{name}.py").read_bytes())
    function = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == name)
    return str(ast.get_docstring(function)).partition("\n")[0]


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, **_SETTINGS)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """From a scintillator detector's counts to where the radiation came from, with error bars."""
    if version:
        print(f"scintloc {__version__}")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: there is not enough memory for this job")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
