"""Named extensions: detector kinds, file formats and estimators, from scintloc or from another distribution."""

import warnings
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules

PLUGIN_GROUP = "scintloc.plugins"


@cache
def load_plugins() -> None:
    """Import each module that an installed distribution names in the `scintloc.plugins` entry-point group."""
    for entry_point in entry_points(group=PLUGIN_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            warnings.warn(f"the plug-in {entry_point.name} ({entry_point.value}) failed: {error!r}", stacklevel=1)


class Registry[Value]:
    """Values by name, ignoring case and punctuation. A module registers its own values when it is imported.

    `builtin_modules` are imported on the first lookup, and a package among them stands for all of its modules.
    Plug-ins are imported when a name is not found, or when all values are listed.
    """

    def __init__(self, *builtin_modules: str) -> None:
        self._builtin_modules = builtin_modules
        self._entries: dict[str, tuple[str, Value]] = {}
        self._builtin_keys: set[str] = set()
        self._loaded = False

    def register(self, name: str, value: Value, module: str) -> None:
        """`module` is the one that defines `value`. A built-in name cannot be replaced from outside scintloc."""
        key = _normalise_name(name)
        if module.partition(".")[0] == "scintloc":
            self._builtin_keys.add(key)
        else:
            self._load_builtins()
            if key in self._builtin_keys:
                raise ValueError(f"{module} cannot register {name!r}: scintloc already uses that name")
        self._entries[key] = name, value

    def get(self, name: str) -> Value | None:
        self._load_builtins()
        if (key := _normalise_name(name)) not in self._entries:
            load_plugins()
        return self._entries[key][1] if key in self._entries else None

    def get_all(self) -> dict[str, Value]:
        """Every value, by its name as registered."""
        self._load_builtins()
        load_plugins()
        return dict(self._entries.values())

    def _load_builtins(self) -> None:
        if not self._loaded:
            for name in self._builtin_modules:
                for child in iter_modules(getattr(import_module(name), "__path__", ())):
                    import_module(f"{name}.{child.name}")
            self._loaded = True


def _normalise_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
