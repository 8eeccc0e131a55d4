"""Makes an environment from its locks."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from toolchain.engine.environments import READY, Environment
from toolchain.engine.files import check_room, display_path, locked
from toolchain.engine.observer import Activity
from toolchain.engine.sandbox import Sandbox, log_tail
from toolchain.errors import BuildError

TIMEOUT = 4 * 3600  # gigabytes, on a slow line
TORCH_FAMILY = ("torch==", "torchvision==")


def install(environment: Environment, sandbox: Sandbox, activity: Activity) -> None:
    """Installs a toolchain unless it is there. Other builds that need it meanwhile wait for this one."""
    if environment.installed:
        return
    if environment.shared_torch:
        install(environment.shared_torch, sandbox, activity)
    folder = environment.folder
    log = folder.with_name(f"{folder.name}.log")
    waiting = f"Waiting for the {environment.name} toolchain, which is being installed"
    with locked(folder.with_name(f"{folder.name}.lock"), on_wait=lambda: activity.say(waiting)):
        if environment.installed:
            return
        download = f"{environment.download:,} MB to download, and " if environment.download else ""
        activity.say(
            f"Installing the {environment.name} toolchain, once: {environment.purpose} "
            f"(up to {download}{environment.megabytes:,} MB in {folder.parent})"
        )
        shutil.rmtree(folder, ignore_errors=True)
        log.unlink(missing_ok=True)
        check_room(folder.parent, environment.megabytes * 10**6, f"The {environment.name} toolchain", "EDGEKILN_ENVS")
        for command in _commands(environment):
            status = sandbox.run(
                command,
                cwd=folder.parent,
                variables=uv_variables(),
                log=log,
                timeout=TIMEOUT,
                network=True,
                tick=lambda: activity.progress(f"installing {environment.name}"),
            )
            if status != 0:
                shutil.rmtree(folder, ignore_errors=True)
                raise BuildError(
                    f"The {environment.name} toolchain could not be installed:\n{log_tail(log)}",
                    f"{_cure(environment)}\nLog: {display_path(log)}",
                )
        if environment.shared_torch:
            _share_torch(environment, environment.shared_torch.folder / "conda")
        (folder / READY).touch()


def uv_variables() -> dict[str, str]:
    """Returns the user's environment for uv. A mirror set for pip is passed on, since uv does not read that."""
    variables = {**os.environ, "NO_COLOR": "1"}
    if "PIP_INDEX_URL" in variables and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & variables.keys():
        variables["UV_DEFAULT_INDEX"] = variables["PIP_INDEX_URL"]
    return variables


def find_python(version: str) -> str | None:
    """Finds an interpreter of this minor version on PATH, in pyenv, or among those that uv manages."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    in_pyenv = sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)
    for request in (version, *map(str, in_pyenv)):
        command = [find_uv_bin(), "python", "find", "--system", "--no-project", request]
        found = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if found.returncode == 0:
            return found.stdout.strip()
    return None


def _cure(environment: Environment) -> str:
    if environment.conda_lock:
        return (
            "It needs a package index, conda-forge and free disk. EDGEKILN_CONDA_CHANNEL names a mirror of "
            "conda-forge. Or set EDGEKILN_TORCH to `cpu` for PyTorch's own index, or to a folder of wheels."
        )
    return (
        f"It needs Python {environment.python_version}, a package index and free disk. "
        f"Or set {environment.variable} to a python that has it."
    )


def _share_torch(environment: Environment, prefix: Path) -> None:
    """Lets an environment import the PyTorch that is installed under `prefix`.

    Its C++ library is loaded first, or another package would bring in the system's, which may be too old.
    """
    packages = f"lib/python{environment.python_version}/site-packages"
    shared_packages = os.path.relpath(prefix / packages, environment.folder / packages)
    library = os.path.relpath(prefix / "lib/libstdc++.so.6", environment.folder)
    load_library = f"import ctypes, sys; ctypes.CDLL(sys.prefix + {'/' + library!r})"
    (environment.folder / packages / "pytorch.pth").write_text(f"{shared_packages}\n{load_library}\n")


def _commands(environment: Environment) -> Iterator[list[str]]:
    for arguments in _uv_calls(environment):
        yield [find_uv_bin(), *arguments]
    if environment.conda_lock:
        script = Path(__file__).with_name("conda_packages.py")
        prefix = environment.folder / "conda"
        channel = os.environ.get("EDGEKILN_CONDA_CHANNEL") or "conda-forge"
        yield [str(environment.python), "-I", str(script), str(environment.conda_lock), channel, str(prefix)]


def _uv_calls(environment: Environment) -> Iterator[list[str]]:
    assert environment.lock is not None
    folder = environment.folder
    # Given a bare version, uv downloads an interpreter.
    python = find_python(environment.python_version) or environment.python_version
    yield ["venv", "--no-project", "--python", python, str(folder)]

    pip = ["pip", "install", "--python", str(environment.python), "--no-deps", "--only-binary", ":all:"]
    requirements = re.split(r"\n(?=\S)", environment.lock.read_text())
    torch = [entry.split()[0] for entry in requirements if entry.startswith(TORCH_FAMILY)]
    source = environment.torch_source
    if source == "cpu":
        yield [*pip, "--torch-backend", "cpu", *torch]
    elif source:
        yield [*pip, "--no-index", "--find-links", str(Path(source).expanduser().absolute()), *torch]
    if source or environment.shared_torch:
        requirements = [entry for entry in requirements if not entry.startswith((*TORCH_FAMILY, "nvidia-"))]
    (folder / "requirements.txt").write_text("\n".join(requirements))
    yield [*pip, "--require-hashes", "-r", str(folder / "requirements.txt")]
