"""The Python files that a bundle is given."""

import re
from pathlib import Path

import pytest

from toolchain.board import script, tensors
from toolchain.release.board_code import board_code
from toolchain.targets.base import installed_targets


@pytest.mark.parametrize("name", sorted(installed_targets()))
def test_a_bundle_can_have_all_that_its_runtime_imports(name):
    runtime = installed_targets()[name].runtime
    imported = re.findall(r"^from (toolchain\.[\w.]+) import", runtime.read_text(), re.MULTILINE)
    assert {module.replace(".", "/") + ".py" for module in imported} <= board_code(runtime, ()).keys()


def test_a_joined_script_has_every_name_that_its_modules_import():
    names = {"__name__": "joined"}
    exec(script.join(Path(tensors.__file__)), names)
    assert {"Array", "Tensors", "prepare"} <= names.keys()
