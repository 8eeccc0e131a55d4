"""Reads labels.txt, in any toolchain."""

from pathlib import Path


def read_labels(path: Path | None) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines() if path else []
