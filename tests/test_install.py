"""edgekiln installed outside its checkout, as users install it."""

import os
import shutil
import subprocess
import sys

import pytest

from kit.project import BIN, REPOSITORY


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is, committed or not."""
    folder = tmp_path_factory.mktemp("a clone")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "."],
    ):
        run("git", *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_plain_doit_works_in_a_users_folder(colours, clone, tmp_path, way):
    if way == "wheel":
        run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, clone)
    source = next(tmp_path.glob("*.whl")) if way == "wheel" else f"git+{clone.as_uri()}"
    run(BIN / "uv", "venv", "--python", sys.executable, tmp_path / "venv")
    run(BIN / "uv", "pip", "install", "--python", tmp_path / "venv", source)
    variables = os.environ | colours.variables | {"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"}
    assert "onnx-int8  passed" in run("doit", "build", cwd=colours.root, env=variables)
    assert "nothing would run" in run("edgekiln", "why", cwd=colours.root, env=variables)
    assert colours.doit("build").built == set()  # keys do not depend on where edgekiln is installed


def test_the_wrapper_sets_itself_up_and_runs_in_the_callers_folder(colours, clone):
    (colours / "dodo.py").unlink()
    for arguments in (["fetch"], ["-n", "2", "data"], ["list"]):
        text = run(clone / "doit", *arguments, cwd=colours.root, env=os.environ | colours.variables)
    assert "validate:onnx" in text and (colours / "artifacts/last-run.json").exists()
    assert not (clone / "artifacts").exists()
