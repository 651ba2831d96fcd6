"""Generate a Typer command from a class of options."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from scintloc.options.base import Help, Options, format_flag, list_parameters

# Any other annotation is passed as text, which the API parses: paths, and quantities with their units.
_CLI_TYPES: dict[str, Any] = {"bool": bool, "int": int, "float": float}


def define_command[Group: Options](group: type[Group]) -> Callable[[Callable[[Group], None]], Callable[..., None]]:
    """Decorate a function of one options object. Its docstring is the command's help."""

    def decorate(function: Callable[[Group], None]) -> Callable[..., None]:
        @wraps(function, assigned=("__module__", "__name__", "__doc__"))
        def command(**values: Any) -> None:
            function(group(**values))

        parameters = [_convert_parameter(*entry) for entry in list_parameters(group) if entry[1].cli != "absent"]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _convert_parameter(parameter: inspect.Parameter, entry: Help) -> inspect.Parameter:
    """The first type of a union is the one that the command line parses."""
    first_type = parameter.annotation.partition(" | ")[0]
    value_type = list[str] if first_type.endswith("[str]") else _CLI_TYPES.get(first_type, str)
    if parameter.kind is parameter.KEYWORD_ONLY:
        declaration = Option(entry.flag or format_flag(parameter.name), metavar=entry.metavar, help=entry.text)
    else:
        declaration = Argument(metavar=entry.metavar, help=entry.text)
    return parameter.replace(
        annotation=Annotated[value_type, declaration],
        default=parameter.empty if entry.cli == "required" else parameter.default,
    )
