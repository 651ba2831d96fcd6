"""Errors that the user can correct."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Invalid input or a missing dependency. The command line prints the message without a traceback."""


def create_missing_extra_error(module: str, extra: str) -> InputError:
    return InputError(
        f'this needs {module}, which is not installed. In the scintloc checkout, run: pip install ".[{extra}]"'
    )


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an `InputError` that names the extra to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise create_missing_extra_error(module, extra) from error
