"""Changes that leave no trace in a file's times, and reads that no key covers."""

import hashlib
import mmap
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from kit.project import Silent, overwrite_unnoticed
from toolchain.data.requests import CheckImages
from toolchain.data.usercode import code_files
from toolchain.engine import landlock
from toolchain.engine.environments import HOST
from toolchain.engine.execution.runner import Runner
from toolchain.engine.graph import Step
from toolchain.engine.keys import libraries
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import Keys, differences
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError

WORKER = """\
from pathlib import Path
from toolchain.data.usercode import load_function
from toolchain.engine import landlock
from toolchain.engine.step import Request
from toolchain.records.codec import Files

class Call(Request):
    code: Files
    sample: Path
    has_landlock: bool

def work(out, request):
    if not request.has_landlock:
        landlock.restrict_reading = lambda _: False
    (out / "answer").write_text(str(load_function("mine:load", request.code)(request.sample)) + "v1")
"""
READ_IN_C = """\
import ctypes
def load(path):
    libc = ctypes.CDLL(None)
    return libc.open(bytes(path), 0) >= 0, libc.open(bytes(path.with_name("other.txt")), 0) >= 0
"""


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    with closing(Runner(Store(folder / "store"), FileHashes(folder / "memo"), folder / "servers")) as runner:
        yield runner


@pytest.fixture
def step_for(project, tmp_path, monkeypatch):
    """Gives a step that calls a loader with this source on data/sample.txt."""
    (tmp_path / "site/calling").mkdir(parents=True)
    (tmp_path / "site/calling/__init__.py").write_text(WORKER)
    monkeypatch.syspath_prepend(tmp_path / "site")
    project.write("data/sample.txt", "1").write("data/other.txt", "2")

    def make(source, has_landlock=True):
        project.write("mine.py", source)
        return Step(
            worker="calling:work",
            request="calling:Call",
            environment=HOST,
            inputs={"code": code_files(project.root, "mine:load"), "sample": project / "data/sample.txt"},
            options={"has_landlock": has_landlock},
        )

    return make


@pytest.fixture
def run(runner, tmp_path):
    return lambda step: runner.run(step, "key", log=tmp_path / "log", timeout=60, activity=Silent())


@pytest.mark.skipif(not landlock.is_available(), reason="this kernel has no Landlock")
def test_c_code_can_read_only_what_is_in_the_key(step_for, run):
    result = run(step_for(READ_IN_C))
    assert result["answer"].read_text() == "(True, False)v1" and result.is_reusable
    declared = run(step_for(f'DATA_FILES = ["data"]\n{READ_IN_C}'))
    assert declared["answer"].read_text() == "(True, True)v1"


def test_without_landlock_the_result_is_never_used_again(step_for, run, tmp_path):
    result = run(step_for(READ_IN_C, has_landlock=False))
    assert result["answer"].read_text() == "(True, True)v1" and "run in every build" in result.warnings[0]
    store = Store(tmp_path / "store")
    store.put("key", result)
    store.mark_used("key", result)
    assert store.usage() == (0, 0)


@pytest.mark.parametrize(
    ("read", "named"),
    [
        ("open(path.with_name('other.txt')).read()", "data/other.txt"),
        ("open('data/other.txt').read()", "data/other.txt"),
        ("path.with_suffix('.mask').exists()", "sample.mask"),
        ("os.path.isfile('settings.ini')", "settings.ini"),
        ("__import__('cv2').imread(str(path.with_name('other.txt')))", "data/other.txt"),
        ("os.listdir(path.parent)", "project/data"),
        ("sqlite3.connect(path.with_name('other.db')).execute('select * from t')", "other.db"),
    ],
)
def test_an_undeclared_read_fails_the_step_although_its_error_is_caught(project, step_for, run, read, named):
    with closing(sqlite3.connect(project / "data/other.db")) as database:
        database.execute("create table t (a)")
    source = f"import os, sqlite3\ndef load(path):\n    try:\n        {read}\n    except Exception:\n        pass"
    with pytest.raises(BuildError, match=rf"(?s)mine:load reads or looks for \S*{named},.*DATA_FILES"):
        run(step_for(source))


def test_libraries_and_temporary_files_are_no_undeclared_reads(step_for, run):
    source = """\
import os, sqlite3, subprocess, tempfile
import numpy as np
from PIL import Image
DATA_FILES = ["data"]
def load(path):
    with tempfile.TemporaryDirectory() as folder:
        Image.new("L", (2, 2)).save(f"{folder}/a.png")
        width = Image.open(f"{folder}/a.png").width
        os.mkdir(f"{folder}/nested")
    np.save("passing.npy", 1)
    np.load("passing.npy")
    os.remove("passing.npy")
    sqlite3.connect(":memory:").close()
    said = subprocess.check_output(["cat", path], text=True)
    return width, said, int(np.loadtxt("data/other.txt")), os.path.exists("data/optional.txt")
"""
    assert run(step_for(source))["answer"].read_text() == "(2, '1', 2, False)v1"


def test_a_plugin_never_runs_from_old_bytecode(step_for, run, tmp_path):
    step = step_for("def load(path): return ''")
    source = tmp_path / "site/calling/__init__.py"
    keys = Keys(FileHashes(tmp_path / "memo"))
    keys.key_parts(step)
    assert run(step)["answer"].read_text() == "v1"
    overwrite_unnoticed(source, source.read_bytes().replace(b"v1", b"v2"))
    assert run(step)["answer"].read_text() == "v2"
    with pytest.raises(BuildError, match="was edited during the build"):
        keys.require_same_code(step)


@pytest.mark.parametrize("folder", [None, "/dev/shm"], ids=["on disk", "in memory"])
def test_every_write_through_a_memory_map_is_seen(tmp_path, folder):
    if folder and not os.access(folder, os.W_OK):
        pytest.skip(f"there is no {folder}")
    hashes = FileHashes(tmp_path / "memo")
    with tempfile.NamedTemporaryFile(dir=folder or tmp_path, buffering=0) as file:
        file.write(b"\xff")
        with mmap.mmap(file.fileno(), 1) as mapped:
            for value in range(3):
                mapped[0] = value
                assert hashes.of(Path(file.name)) == hashlib.sha256(bytes([value])).hexdigest()


def test_a_host_step_is_keyed_by_the_libraries_that_it_imports(tmp_path, monkeypatch):
    def parts():
        step = CheckImages(image={}, crops=None, seed=0, bits=None).step(HOST)
        return Keys(FileHashes(tmp_path / "memo")).key_parts(step).spelled_out()

    before = parts()
    installed = libraries._version
    monkeypatch.setattr(libraries, "_version", lambda name: "99" if name in ("pillow", "rich") else installed(name))
    assert list(differences(before, parts())) == ["the version of pillow"]
