"""Feeds an input the windows of a sound file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.sound import SoundInput
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.front_ends.base import Asked, Given, Reader
from toolchain.data.workers.sound_settings import settled_sound
from toolchain.errors import BuildError
from toolchain.records.contract import Input


def settle(asked: Asked) -> Input:
    assert asked.settings.sound
    return replace(asked.spec, sound=settled_sound(asked.spec, asked.settings.sound, asked.table))


def describe(spec: Input) -> str:
    sound = spec.sound
    assert sound
    words = f"sound at {sound.rate:,} Hz, windows of {sound.window:,} samples every {sound.hop:,}"
    if sound.spectrogram:
        words += f", as {sound.spectrogram.frames:,} frames of {sound.spectrogram.bands} bands"
    return words


def reader(inputs: Sequence[Input], request: MakeSamples) -> Reader:
    from toolchain.board.sound_files import SoundFile

    (spec,) = inputs
    assert spec.sound
    sound_input = SoundInput(spec.sound.to_json(), spec.shape)

    def read(given: Given) -> Iterator[Tensors]:
        sample = given.sample
        count = 0
        try:
            file = SoundFile(given.path)
            blocks = (_amplified(each, sample.gain) for each in file.blocks(sample.excerpt))
            for window in sound_input.windows(blocks, file.rate):
                count += 1
                yield {spec.name: window.values.astype(spec.dtype)}
        except ValueError as error:
            raise BuildError(f"{given.title} cannot be used: {error}.", "Convert it, or remove it.") from None
        if not count:
            raise BuildError(f"{given.title} is shorter than one sample at the model's rate.", "Remove it.")

    return read


def _amplified(block: Array, gain: float | None) -> Array:
    return block if gain is None else block * np.float32(gain)
