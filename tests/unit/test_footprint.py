import os
import shutil
import subprocess
import time

import pytest

from toolchain.engine.files import write_json
from toolchain.engine.keys.footprint import Footprint, holds


@pytest.fixture
def folder(tmp_path):
    for name in ("a", "sub/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "link").symlink_to("a")
    time.sleep(0.03)  # past the file system's tick
    return tmp_path


def footprint_of(work):
    footprint = Footprint()
    try:
        work()
    finally:
        seen = footprint.close()
    return seen


def retarget(link, target):
    link.unlink()
    link.symlink_to(target)


def file_to_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    ("look", "change"),
    [
        (lambda at: (at / "a").read_text(), lambda at: (at / "a").write_text("2")),
        (lambda at: (at / "a").stat(), lambda at: (at / "a").unlink()),
        (lambda at: (at / "new").exists(), lambda at: (at / "new").touch()),
        (lambda at: os.path.isdir(at / "new/deep"), lambda at: shutil.copytree(at / "sub", at / "new/deep")),  # noqa: PTH112
        (lambda at: shutil.which("a", path=at), lambda at: (at / "a").chmod(0o755)),
        (lambda at: (at / "link").read_text(), lambda at: retarget(at / "link", "sub/b")),
        (lambda at: list(at.rglob("*.jpg")), lambda at: (at / "sub/c.jpg").touch()),
        (lambda at: list(os.walk(at)), lambda at: file_to_folder(at / "a")),
    ],
)
def test_whatever_was_looked_at_is_held(folder, look, change):
    seen = footprint_of(lambda: look(folder))
    assert holds(seen)
    change(folder)
    assert not holds(seen)


def test_other_files_and_its_own_writes_are_no_change(folder):
    seen = footprint_of(lambda: ((folder / "a").read_text(), write_json(folder / "a", 2), os.utime(folder / "a")))
    (folder / "sub/b").write_text("2")
    assert holds(seen)
    (folder / "a").write_text("3")
    assert not holds(seen)


def test_a_file_that_changes_after_the_look_is_not_held(folder):
    assert not holds(footprint_of(lambda: ((folder / "a").read_text(), (folder / "a").write_text("2"))))


def test_it_does_not_vouch_for_a_file_that_was_just_written_or_for_another_program(folder):
    assert footprint_of(lambda: subprocess.run(["true"])) is None
    (folder / "a").write_text("2")
    assert footprint_of((folder / "a").read_text) is None
    assert os.stat in os.supports_dir_fd  # the real one again
