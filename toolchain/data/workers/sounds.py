"""Proves a dataset's sound files readable."""

from pathlib import Path

import numpy as np

from toolchain.board.sound_files import SoundFile, SoundFileError
from toolchain.data.workers.images import title_of
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError
from toolchain.records.dataset import SampleFile


class SoundInspector:
    """Decodes each file to its end, a block at a time, and notes its length and its peak."""

    def __init__(self) -> None:
        self._has_files = False
        self._has_sound = False

    def inspect(self, name: str, path: Path) -> SampleFile:
        count = 0
        peak = 0.0
        try:
            file = SoundFile(path)
            for block in file.blocks():
                count += len(block)
                peak = max(peak, float(np.abs(block).max()))
        except SoundFileError as error:
            raise BuildError(
                f"{title_of(name, path)} cannot be used: {error}.",
                "Save it again as WAV, FLAC or Ogg, or remove it from the dataset.",
            ) from None
        self._has_files = True
        self._has_sound = self._has_sound or peak > 0
        return SampleFile(file=name, sha256=sha256_of(path), seconds=count / file.rate, peak=float(f"{peak:.3g}"))

    def finish(self) -> None:
        if self._has_files and not self._has_sound:
            raise BuildError("All the dataset's sound files are silent.", "Check the recorder, or the `source`.")
