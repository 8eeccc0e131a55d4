"""The names of `toolchain.plugin`, which are imported only when they are asked for."""

from pathlib import Path

import pytest

from toolchain import plugin
from toolchain.engine.keys.code import imports_of


def test_programs_get_the_names_that_type_checkers_and_keys_see():
    seen = {each for each in imports_of(Path(plugin.__file__)) if each.startswith("toolchain.")}
    assert seen == {f"{module}.{name}" for name, module in plugin._MODULES.items()}
    assert all(getattr(plugin, name) for name in plugin._MODULES)


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Targets"):
        from toolchain.plugin import Targets  # noqa: F401
