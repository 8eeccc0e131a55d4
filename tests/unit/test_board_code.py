"""The Python files that a bundle is given."""

import ast
import re
from pathlib import Path

import cv2
import numpy as np
import PIL
import pytest

from toolchain.board import script, tensors
from toolchain.board.imaging import OpenCv, Pillow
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


def without_annotations(node):
    """Walks the parts of a module that Python evaluates."""
    yield node
    hints = (getattr(node, "annotation", None), getattr(node, "returns", None))
    for child in ast.iter_child_nodes(node):
        if child not in hints:
            yield from without_annotations(child)


def too_new(source):
    """Lists what parses in Python 3.7, and fails only when it runs there, or with the numpy 1.16 of Coral's boards."""
    nodes = list(without_annotations(ast.parse(source, feature_version=(3, 7))))
    imports = [each for each in nodes if isinstance(each, ast.ImportFrom)]
    modules = ("collections", "collections.abc", "concurrent.futures", "contextlib", "queue")
    generic_later = {"dict", "frozenset", "list", "set", "tuple", "type"}
    generic_later |= {name.name for each in imports if each.module in modules for name in each.names}

    def fails(node):
        if isinstance(node, ast.Subscript):
            return isinstance(node.value, ast.Name) and node.value.id in generic_later
        if isinstance(node, ast.BinOp):
            return isinstance(node.op, ast.BitOr) and ast.unparse(node.right) == "None"
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "np.pad":
            return len(node.args) < 3
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "np.nan_to_num":
            return bool(node.keywords)
        return False

    return [ast.unparse(each) for each in nodes if fails(each)]


def test_board_code_evaluates_nothing_that_an_old_python_or_numpy_lacks():
    faulty = "from collections.abc import Sequence\nA = Sequence[int]\nB = int | None\nc: list[int] = np.pad(a, 1)"
    assert too_new(faulty) == ["Sequence[int]", "int | None", "np.pad(a, 1)"]
    files = {path for each in installed_targets().values() for path in board_code(each.runtime, ()).values()}
    assert {path: found for path in files if (found := too_new(path.read_text()))} == {}


def test_the_old_pillow_of_a_boards_system_gives_way_to_opencv_or_is_named(tmp_path, monkeypatch):
    cv2.imwrite(str(tmp_path / "blue.png"), np.full((2, 2, 3), [255, 0, 0], np.uint8))
    monkeypatch.setattr(PIL, "__version__", "7.0.0")
    assert OpenCv().read(tmp_path / "blue.png")[0, 0].tolist() == [0, 0, 255]
    with pytest.raises(OSError, match="needs Pillow 8 or newer"):
        Pillow().read(tmp_path / "blue.png")
