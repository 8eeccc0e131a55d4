"""Computes the spectrogram that a model began with, and that its compiled file takes in place of sound."""

from __future__ import annotations

import json
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.board.steps import Steps, Tail


class HostSpectrogram:
    """The first nodes of a source, as steps for numpy. The gate's samples and a bundle's inputs pass through it."""

    def __init__(self, written: Steps) -> None:
        self._steps = Tail(written)

    @classmethod
    def read(cls, path: Path) -> HostSpectrogram:
        return cls(json.loads(path.read_bytes()))

    def __call__(self, fed: Tensors) -> Tensors:
        """Returns what the network takes, for what the source took. Any other input is handed on as it is."""
        return {**fed, **self._steps(fed)}
