"""What a toolchain's environment is, and how it enters a key."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from toolchain.engine.paths import environments_folder
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen

READY = "edgekiln-ready"  # written last, so an interrupted installation is never used

LIST_PACKAGES = (
    "import importlib.metadata as m, sys;"
    "print(sys.version_info[:2], sorted(f'{d.name}=={d.version}' for d in m.distributions()))"
)


class Environment(Frozen):
    """A Python with a locked set of packages, in which steps run."""

    name: str
    purpose: str
    lock: Path | None  # None: the Python that runs doit
    python_version: str = "3.11"
    megabytes: int = 0  # on disk, once it is installed
    preload: tuple[str, ...] = ()  # imported once for all its steps. They must start no thread
    download: int = 0  # the megabytes that installing it downloads
    conda_lock: Path | None = None  # packages from conda-forge, for the folder conda/ inside it

    @property
    def variable(self) -> str:
        """The name of the environment variable that gives the user's own interpreter for this toolchain."""
        return "EDGEKILN_PYTHON_" + re.sub(r"\W", "_", self.name).upper()

    @property
    def own_python(self) -> Path | None:
        """The interpreter to use in place of one that edgekiln installs, if there is one."""
        if self.lock is None:
            return Path(sys.executable)
        chosen = os.environ.get(self.variable)
        return Path(chosen).expanduser().absolute() if chosen else None

    @cached_property
    def packages(self) -> frozenset[str]:
        """The names of the packages that its lock pins."""
        if self.lock is None:
            return frozenset()
        return frozenset(re.findall(r"^([\w.-]+)==", self.lock.read_text(), re.MULTILINE))

    @property
    def has_torch(self) -> bool:
        return "torch" in self.packages

    @property
    def torch_source(self) -> str | None:
        """Where the user wants torch from, in place of the locked build."""
        if not self.has_torch:
            return None
        return os.environ.get("EDGEKILN_TORCH") or None

    @property
    def shared_torch(self) -> "Environment | None":
        """The environment whose PyTorch this one borrows, if any.

        PyPI's PyTorch needs CUDA on Linux for x86-64, and only there.
        """
        needs_cuda = self.has_torch and (sys.platform, platform.machine()) == ("linux", "x86_64")
        return PYTORCH if needs_cuda and not (self.torch_source or self.own_python) else None

    @property
    def identity(self) -> str:
        """The text that stands for this environment in a key."""
        if self.lock is None:
            return self.name
        if self.own_python:
            return _packages_hash(self.own_python, self.variable)
        torch_build = "cpu" if self.torch_source else "locked"
        recipe = f"{self.python_version} {torch_build}\n".encode() + self.lock.read_bytes()
        conda_lock = (self.shared_torch or self).conda_lock
        if conda_lock:
            recipe += conda_lock.read_bytes()
        return hashlib.sha256(recipe).hexdigest()

    @property
    def folder(self) -> Path:
        return environments_folder() / f"{self.name}-{self.identity[:12]}"

    @property
    def python(self) -> Path:
        return self.own_python or self.folder / "bin" / "python"

    @property
    def installed(self) -> bool:
        is_ready = self.python.exists() and (self.own_python is not None or (self.folder / READY).exists())
        return is_ready and (self.shared_torch is None or self.shared_torch.installed)


HOST = Environment(name="host", purpose="checks of your files, and bundling", lock=None)
ONNX_HOST = replace(HOST, preload=("onnx",))  # importing onnx takes a second, which other steps are spared
PYTORCH = Environment(
    name="pytorch",
    purpose="conda-forge's CPU build of PyTorch, which other toolchains share",
    lock=Path(__file__).parent / "locks/pytorch.txt",
    megabytes=730,
    download=150,
    conda_lock=Path(__file__).parent / "locks/pytorch.json",
)


@cache
def _packages_hash(python: Path, variable: str) -> str:
    try:
        listing = subprocess.run([python, "-I", "-c", LIST_PACKAGES], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise BuildError(
            f"{variable} names {python}, which does not run as Python.",
            "Point it at the python inside your environment, or unset it.",
        ) from None
    return hashlib.sha256(listing.stdout).hexdigest()
