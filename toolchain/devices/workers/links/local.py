"""This machine, as a device."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from toolchain.devices.workers.links.base import Link
from toolchain.engine.files import copy_files


class Local(Link):
    """Runs jobs on this machine, but in a process of their own, since a vendor's runtime may crash."""

    default_folder = "."

    def push(self, files: Mapping[str, Path]) -> None:
        copy_files(files, Path(self.folder))

    def pull(self, name: str, destination: Path) -> None:
        shutil.move(Path(self.folder, name), destination)

    def _command(self, script: str) -> list[str]:
        # These are set for workers, and would mislead the user's own Python.
        return ["/bin/sh", "-c", f"unset PYTHONPATH CUDA_VISIBLE_DEVICES TMPDIR; {script}"]
