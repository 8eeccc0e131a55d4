"""Installing toolchains, and edgekiln outside its checkout."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from kit.project import BIN, REPOSITORY, Silent, python_of
from toolchain.engine.environments import PYTORCH, Environment
from toolchain.engine.execution.installer import install
from toolchain.engine.sandbox import Sandbox
from toolchain.errors import BuildError
from toolchain.project_graph import toolchains
from toolchain.sources.environments import TORCH
from toolchain.system import WINDOWS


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
def test_plain_doit_works_in_a_users_folder(colours, plain_build, clone, tmp_path, way):
    if way == "wheel":
        run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, clone)
        (source,) = tmp_path.glob("*.whl")
        colours.with_hashes_of(plain_build)
    else:
        source = f"git+{clone.as_uri()}"
        colours.warmed_by(plain_build)  # a step runs again if its code is not the same as in the checkout
    run(BIN / "uv", "venv", "--python", sys.executable, tmp_path / "venv")
    run(BIN / "uv", "pip", "install", "--python", tmp_path / "venv", source)
    variables = os.environ | colours.variables | {"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"}
    assert "onnx-int8  passed" in run("doit", "build", cwd=colours.root, env=variables)
    assert "nothing would run" in run("edgekiln", "why", cwd=colours.root, env=variables)
    # Keys do not depend on where edgekiln is installed, but the two places may have other versions of a library.
    outcome = colours.doit("build")
    assert [task for task in outcome.built if not outcome.steps[task]["reason"].startswith("the version of")] == []


def test_the_wrapper_sets_itself_up_and_runs_in_the_callers_folder(colours, clone):
    (colours / "dodo.py").unlink()
    variables = os.environ | colours.variables | {"PIP_COMPILE": "0"}  # most of what it installs is never imported here
    for arguments in (["fetch"], ["-n", "2", "data"], ["list"]):
        text = run(clone / "doit", *arguments, cwd=colours.root, env=variables)
    assert "validate:onnx" in text and (colours / "artifacts/last-run.json").exists()
    assert not (clone / "artifacts").exists()


def wheel(folder, name, version):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", "")
        info = f"{name}-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"{name}=={version} \\\n    --hash=sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}\n"


@pytest.fixture
def toolchain(tmp_path, monkeypatch):
    """Installs from a folder of wheels made here."""
    for name, value in {
        "EDGEKILN_ENVS": tmp_path / "envs",
        "UV_FIND_LINKS": tmp_path / "wheels",
        "UV_OFFLINE": "1",
    }.items():
        monkeypatch.setenv(name, str(value))
    return Environment("toy-1.0", "a test", tmp_path / "lock.txt", "{}.{}".format(*sys.version_info))


def test_a_package_that_differs_from_its_lock_is_not_installed(toolchain, tmp_path):
    toolchain.lock.write_text(wheel(tmp_path / "wheels", "edgekiln_toy", "1.0")[:-9] + "00000000\n")
    with pytest.raises(BuildError, match=r"(?s)could not be installed.*EDGEKILN_PYTHON_TOY_1_0"):
        install(toolchain, Sandbox(), Silent())
    assert not toolchain.installed


def test_no_toolchain_has_cuda_and_only_some_have_pytorch():
    assert not [each.name for each in toolchains() if re.search(r"(?m)^(nvidia|triton)", each.lock.read_text())]
    with_torch = {each.name for each in toolchains() if each.shared_torch}
    assert with_torch == {"torch", "ultralytics", "learning", "rknn-2.3.2", "rknn-2.5.0"}
    code = "import onnx, torch, torchvision; print(torch.__version__, torch.version.cuda)"
    assert run(python_of(TORCH), "-c", code).split() == ["2.4.0", "None"]


def test_a_conda_package_that_differs_from_its_lock_is_not_installed(tmp_path, monkeypatch):
    smallest = min(json.loads(PYTORCH.conda_lock.read_text()), key=lambda each: each["size"])
    (tmp_path / "lock.json").write_text(json.dumps([smallest | {"sha256": "0" * 64}]))
    monkeypatch.setenv("EDGEKILN_ENVS", str(tmp_path / "envs"))
    forged = replace(PYTORCH, conda_lock=tmp_path / "lock.json")
    with pytest.raises(BuildError, match=r"(?si)could not be installed.*(hash|checksum).*EDGEKILN_CONDA_CHANNEL"):
        install(forged, Sandbox(), Silent())
    assert not forged.installed


def test_a_toolchain_that_does_not_fit_on_the_disk_is_not_begun(toolchain):
    toolchain.lock.write_text("")
    with pytest.raises(BuildError, match=r"(?s)needs about 1,000,000,000 MB.*EDGEKILN_ENVS"):
        install(replace(toolchain, megabytes=10**9), Sandbox(), Silent())


@pytest.mark.parametrize("start", ["toolchain.tasks", "toolchain.cli.main"])
def test_windows_is_told_what_to_do_before_anything_fails(start):
    code = f"import doit, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import {start}"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == WINDOWS + "\n"


def test_the_users_wheels_of_torch_replace_the_locked_build(toolchain, tmp_path, monkeypatch):
    cuda = "".join(
        f"{name} \\\n    --hash=sha256:{'0' * 64}\n" for name in ("nvidia-cublas-cu12==12.1", "torch==2.4.0")
    )
    toolchain.lock.write_text(wheel(tmp_path / "wheels", "edgekiln_toy", "1.0") + cuda)
    locked = toolchain.identity
    wheel(tmp_path / "cpu", "torch", "2.4.0+cpu")
    monkeypatch.setenv("EDGEKILN_TORCH", str(tmp_path / "cpu"))
    install(toolchain, Sandbox(), Silent())
    installed = sorted(path.stem for path in toolchain.folder.glob("lib/*/site-packages/*.dist-info"))
    assert installed == ["edgekiln_toy-1.0", "torch-2.4.0+cpu"]
    assert toolchain.identity != locked


def test_the_users_own_environment(colours, tmp_path):
    colours.variables |= {"EDGEKILN_ENVS": str(tmp_path / "envs"), "EDGEKILN_PYTHON_BASE": sys.executable}
    assert "import:net" in colours.doit("import").built
    assert not (tmp_path / "envs").exists()
    assert f"your own: {sys.executable}" in colours.edgekiln("doctor")
    colours.variables["EDGEKILN_PYTHON_BASE"] = "/absent/python"
    assert "does not run as Python" in colours.doit("import", ok=False).text
    assert "does not exist" in colours.edgekiln("doctor", ok=False)
