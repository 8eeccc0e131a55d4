"""The workers' side of compiling in groups: where each model's files go, and how it gets them."""

from collections.abc import Sequence
from pathlib import Path

from toolchain.engine.files import copy_files
from toolchain.targets.requests import TakeMember


def share_folder(out: Path, name: str, names: Sequence[str]) -> Path:
    """Makes and returns the folder for one model's artifact.json and dist/."""
    folder = out / name if len(names) > 1 else out
    (folder / "dist").mkdir(parents=True)
    return folder


def take_member(out: Path, request: TakeMember) -> str:
    copy_files(request.files, out)
    return "from its group"
