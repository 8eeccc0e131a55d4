"""Runs the file that Vela was given, in LiteRT's reference kernels, to show on a PC what the NPU should answer."""

from __future__ import annotations

from pathlib import Path

from toolchain.targets.tflite.interpreter import LiteRuntime, TfliteEntry


class EthosEntry(TfliteEntry, total=False):
    plain_file: str


class Runtime(LiteRuntime):
    """The plain file in LiteRT. The compiled one runs only in firmware."""

    def __init__(self, folder: Path, artifact: EthosEntry, unit: str | None = None) -> None:
        plain = artifact.copy()
        plain["file"] = artifact["plain_file"]
        plain["reference_kernels"] = True
        super().__init__(folder, plain)
