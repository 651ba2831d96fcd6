from importlib.metadata import EntryPoint

import pytest

from scintloc.runtime import registry
from scintloc.runtime.registry import Registry


def test_a_lookup_ignores_case_and_punctuation():
    values = Registry()
    values.register("extra-trees", 1, "plugin")
    assert (values.get("Extra_Trees"), values.get("trees"), values.get_all()) == (1, None, {"extra-trees": 1})


def test_a_plugin_can_replace_its_own_name_but_not_a_builtin_one():
    values = Registry()
    values.register("posterior", 1, "scintloc.sources")
    values.register("mine", 2, "plugin")
    values.register("mine", 3, "plugin")
    with pytest.raises(ValueError, match="plugin cannot register 'Posterior'"):
        values.register("Posterior", 4, "plugin")
    assert values.get_all() == {"posterior": 1, "mine": 3}


def test_a_plugin_that_fails_to_import_is_named_in_a_warning(monkeypatch):
    monkeypatch.setattr(registry, "entry_points", lambda group: [EntryPoint("acme", "absent_module", group)])
    with pytest.warns(UserWarning, match="acme .absent_module. failed: ModuleNotFoundError"):
        registry.load_plugins.__wrapped__()
