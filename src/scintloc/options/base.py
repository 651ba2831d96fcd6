"""Frozen groups of options, and the decorators that present one as a function's parameters."""

import inspect
import textwrap
from annotationlib import Format, get_annotations
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache, wraps
from typing import Any, Concatenate, Literal, dataclass_transform

from scintloc.runtime.errors import InputError


@dataclass(frozen=True)
class Help:
    """How an option is documented, and how it appears on the command line."""

    text: str
    metavar: str | None = None
    flag: str | None = None
    cli: Literal["optional", "required", "absent"] = "optional"


def option(
    text: str,
    metavar: str | None = None,
    *,
    default: Any = None,
    flag: str | None = None,
    cli: Literal["optional", "required", "absent"] = "optional",
) -> Any:
    """Declare a keyword option. `flag` replaces the `--name` that is derived from the field's name."""
    return field(default=default, metadata={"help": Help(text, metavar, flag, cli)})


def argument(text: str, metavar: str, *, kw_only: Literal[False], default: Any = MISSING) -> Any:
    """Declare a positional argument. Type checkers need to see `kw_only=False` in the call."""
    return field(default=default, kw_only=kw_only, metadata={"help": Help(text, metavar)})


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False, field_specifiers=(argument,))
class Options:
    """A group of options. Each subclass is a frozen dataclass, and a command's class inherits the groups it takes."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or "A group of options."  # generating a docstring would double the import time
        dataclass(cls, frozen=True, kw_only=True, eq=False)

    def get_non_defaults(self, *groups: type[Options]) -> dict[str, Any]:
        """The options that differ from their defaults: those of `groups`, or all of them."""
        names = {parameter.name for group in groups or [type(self)] for parameter in _list_fields(group)}
        values = ((item, getattr(self, item.name)) for item in _list_fields(type(self)) if item.name in names)
        return {
            item.name: value
            for item, value in values
            if not (isinstance(value, str | int | float | None) and value == item.default)
        }

    def reject(self, reason: str, *groups: type[Options]) -> None:
        """Raise an `InputError` that starts with `reason`, if any option of `groups` is set."""
        if names := self.get_non_defaults(*groups):
            raise InputError(f"{reason}, so it takes no {', '.join(map(format_flag, names))}")

    def apply[Result](self, function: Callable[..., Result]) -> Result:
        """Call a function or class from `accept_options` or `accept_init_options` with the options that it takes."""
        return function(**{name: getattr(self, name) for name in inspect.signature(function).parameters})


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _list_fields(group: Any) -> list[Any]:
    return sorted(fields(group), key=lambda item: item.kw_only)


class _AnnotationText(str):
    """An annotation as written. It cannot be evaluated, since its names are imported only for type checkers."""

    __repr__ = str.__str__


@cache
def _get_annotation_texts(owner: Any) -> dict[str, str]:
    return get_annotations(owner, format=Format.STRING)


def list_parameters(group: Any) -> list[tuple[inspect.Parameter, Help]]:
    """The parameter and the help of each of the group's fields, positional ones first."""
    annotations: dict[str, str] = {}
    for base in reversed(group.__mro__):
        annotations |= _get_annotation_texts(base)
    return [
        (
            inspect.Parameter(
                item.name,
                inspect.Parameter.KEYWORD_ONLY if item.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if item.default is MISSING else item.default,
                annotation=_AnnotationText(annotations[item.name]),
            ),
            item.metadata["help"],
        )
        for item in _list_fields(group)
    ]


def _wrap(function: Any, group: Any, leading: tuple[str, ...]) -> Any:
    @wraps(function, assigned=("__module__", "__name__", "__qualname__"))
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args[: len(leading)], group(*args[len(leading) :], **kwargs))

    parameters, lines = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in leading], []
    for parameter, help_entry in list_parameters(group):
        parameters.append(parameter)
        default = "" if parameter.default in (None, parameter.empty) else f", default {parameter.default!r}"
        lines += [f"{parameter.name} : {parameter.annotation}{default}", textwrap.indent(help_entry.text, "    ")]
    result = _AnnotationText(_get_annotation_texts(function)["return"])
    vars(wrapper)["__signature__"] = inspect.Signature(parameters, return_annotation=result)
    description, heading, rest = (function.__doc__ or "").partition("\nReturns\n---")
    wrapper.__doc__ = "\n".join([description.rstrip(), "", "Parameters", "----------", *lines, heading + rest])
    return wrapper


def accept_options[**P, Group: Options, Result](
    group: Callable[P, Group],
) -> Callable[[Callable[[Group], Result]], Callable[P, Result]]:
    """Turn a function of one options object into a function of its fields, with a NumPy-style Parameters section."""
    return lambda function: _wrap(function, group, ())


def accept_init_options[**P, Group: Options](
    group: Callable[P, Group],
) -> Callable[[Callable[[Any, Group], None]], Callable[Concatenate[Any, P], None]]:
    """`accept_options`, for an `__init__` method."""
    return lambda function: _wrap(function, group, ("self",))
