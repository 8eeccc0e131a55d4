"""A run with nothing to do is repeated from its record, but only while that is all that a whole run would say."""

import shutil
import time

import pytest

from kit.project import Project, colour_image, overwrite_unnoticed
from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.engine.scheduling.replay import LIFETIME, RECORD

REPLAYED = "no file has changed since the last run"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    project = Project(folder / "project", folder / "store").with_colours()
    project.doit("build")
    return project


@pytest.fixture
def idle(original, tmp_path):
    project = original.copy_to(tmp_path)
    whole, again = project.doit("build"), project.doit("build")
    assert REPLAYED in again.text and REPLAYED not in whole.text
    assert again.text.partition("\n\n")[2] == whole.text.partition("\n\n")[2] != ""
    assert again.having("fresh") == set(whole.steps)
    return project


def spoil(path):
    overwrite_unnoticed(path, path.read_bytes()[::-1])


def aged(project):
    write_sealed(project / RECORD, read_sealed(project / RECORD) | {"time": time.time() - LIFETIME})


CHANGES = {
    "a setting": (lambda at: at.edit('version = "1.0"', 'version = "1.1"'), "bundle:onnx:int8"),
    "a label": (lambda at: at.edit("00.bmp,0\n", "00.bmp,0\n\n", "labels.csv"), "labels:net:val"),
    "a new image": (lambda at: colour_image(0, 7).save(at / "cal/new.bmp"), "data:cal"),
    "an artifact": (lambda at: spoil(at / "artifacts/net/onnx-int8/net.onnx"), "compile:onnx:net"),
    "the store": (lambda at: shutil.rmtree(at.store / "v1/results"), "quantize:net"),
    "a report": (lambda at: (at / "artifacts/report.html").unlink(), None),
    "dodo.py": (lambda at: at.write("dodo.py", (at / "dodo.py").read_text() + "# edited\n"), None),
    "a variable": (lambda at: at.variables.update(ANY="1"), None),
    "a damaged record": (lambda at: at.write(RECORD, "{"), None),
    "an old record": (aged, None),
}


@pytest.mark.parametrize("name", CHANGES)
def test_any_change_brings_a_whole_run(idle, name):
    change, step = CHANGES[name]
    change(idle)
    outcome = idle.doit("build")
    assert REPLAYED not in outcome.text and (idle / "artifacts/report.html").exists()
    assert step in set(outcome.steps) - outcome.having("fresh") if step else not outcome.built


def test_other_commands_failures_and_the_users_own_tasks_are_never_replayed(idle):
    assert "Everything, up to the bundles" in idle.doit("list").text
    assert "bundle:onnx:int8" not in idle.doit("compile").steps

    dodo = (idle / "dodo.py").read_text()
    idle.write("dodo.py", dodo + "def task_ship():\n    return {'actions': [lambda: None], 'task_dep': ['build']}\n")
    assert [".  ship" in idle.doit("ship").text for _ in range(3)] == [True] * 3

    idle.write("dodo.py", dodo).append("[models.net.gate]\nrequire_decisive = true")
    assert not any(REPLAYED in idle.doit("build", ok=False).text for _ in range(3))
