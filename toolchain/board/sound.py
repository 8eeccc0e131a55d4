"""Cuts sound into the windows that an input takes, for the gate and for a bundle alike.

Files need soundfile, and sound at another rate than the model's needs soxr.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.entries import TensorEntry
from toolchain.board.hints import Protocol
from toolchain.board.micro_features import MicroFeatures
from toolchain.board.spectrogram import Description, Spectrogram
from toolchain.board.tensors import graph_shape

LONGEST_BLOCK = 2**14  # samples that are cut at a time, so that a long array's windows are never all in memory
LEAST_VARIANCE = 1e-7  # as wav2vec2 adds it, so that silence is not divided by zero


class Settings(NamedTuple):
    """The fields of `toolchain.records.sound.Sound`."""

    rate: int
    window: int
    hop: int
    channels: int = 1
    pads_last: bool = False
    normalize: str | None = None
    scale: float = 1.0
    integers: bool = False
    spectrogram: Mapping[str, Any] | None = None


class Window(NamedTuple):
    """What one run of a model takes of a recording."""

    start: float  # in seconds
    end: float  # of the sound, where the window is padded
    values: Array  # float32, in the imported graph's shape


class Features(Protocol):
    """Makes spectrograms for one recording. It is given the windows in order, so it may remember the earlier ones."""

    def __call__(self, samples: Array) -> Array:
        """Returns a row for each frame of a window, with a column for each band."""


class SoundInput:
    """An input that takes sound. `sound` is its record in the manifest, and `shape` its shape in the imported graph."""

    def __init__(self, sound: Mapping[str, Any], shape: Sequence[int]) -> None:
        self.settings = Settings(**sound)
        self.shape = list(shape)

    @classmethod
    def from_entry(cls, entry: TensorEntry) -> SoundInput:
        """Makes it for an input of a compiled file. Its windows are then what `tensors.prepare` takes."""
        return cls(entry["sound"], graph_shape(entry))

    def start(self, rate: int | None = None) -> Cutter:
        """Begins a recording that comes in blocks, as a microphone's does. `rate` is the model's unless given."""
        return Cutter(self, rate or self.settings.rate)

    def windows(self, blocks: Iterable[Array], rate: int | None = None) -> Iterator[Window]:
        """Yields the windows of a recording. They are the same however it is divided into blocks."""
        cutter = self.start(rate)
        for block in blocks:
            for first in range(0, len(block), LONGEST_BLOCK):
                yield from cutter.push(block[first : first + LONGEST_BLOCK])
        yield from cutter.finish()

    def windows_of_file(self, path: str | os.PathLike[str]) -> Iterator[Window]:
        """Yields the windows of a sound file. One that cannot be read raises a ValueError."""
        from toolchain.board.sound_files import SoundFile

        file = SoundFile(path)
        return self.windows(file.blocks(), file.rate)


class Cutter:
    """Cuts one recording as it comes. Windows start at multiples of the hop."""

    def __init__(self, sound_input: SoundInput, rate: int) -> None:
        settings = sound_input.settings
        self._settings = settings
        self._shape = sound_input.shape
        self._features = _features_for(settings)
        self._resampler = None
        if rate != settings.rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, settings.rate, settings.channels, dtype="float32")
        self._heard = 0  # samples so far, at the model's rate
        self._covered = 0  # of those, up to the end of the last window
        self._next = 0  # where the next window starts
        self._kept = np.zeros((0, settings.channels), np.float32)  # the samples from there on

    def push(self, block: Array) -> list[Window]:
        """Takes more samples, and returns the windows that they complete.

        They are floats with full scale at 1, or PCM integers. Several channels have a column each.
        """
        samples = _mixed(as_floats(block), self._settings.channels)
        if self._resampler is not None:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples))
        return self._whole_windows(samples)

    def finish(self) -> list[Window]:
        """Ends the recording, and returns its last windows. One that is shorter than a window is padded to one."""
        windows = []
        if self._resampler is not None:
            windows = self._whole_windows(self._resampler.resample_chunk(self._kept[:0], last=True))
        has_rest = len(self._kept) > 0 and self._heard > self._covered
        if has_rest and (self._settings.pads_last or not self._covered):
            windows.append(self._window())
        return windows

    def _whole_windows(self, samples: Array) -> list[Window]:
        unused = max(0, self._next - self._heard)  # between windows, where the hop is longer than they are
        self._kept = np.concatenate([self._kept, samples[unused:]])
        self._heard += len(samples)
        windows = []
        while len(self._kept) >= self._settings.window:
            windows.append(self._window())
        return windows

    def _window(self) -> Window:
        settings = self._settings
        samples = self._kept[: settings.window]
        start = self._next
        self._covered = start + len(samples)
        self._next += settings.hop
        self._kept = self._kept[settings.hop :]
        return Window(start=start / settings.rate, end=self._covered / settings.rate, values=self._values(samples))

    def _values(self, samples: Array) -> Array:
        settings = self._settings
        values = np.zeros((settings.window, settings.channels), np.float32)
        values[: len(samples)] = _normalised(samples, settings.normalize) * np.float32(settings.scale)
        if settings.integers:
            values = np.rint(values).clip(-settings.scale, settings.scale - 1)

        if self._features is not None and settings.spectrogram is not None:
            values = self._features(values[:, 0])
            has_time_last = settings.spectrogram["layout"] == "bands_first"
        else:
            long_sides = [side for side in self._shape if side > 1]
            has_time_last = long_sides[-1:] == [settings.window]
        if has_time_last:
            values = values.T
        return np.ascontiguousarray(values, np.float32).reshape(self._shape)


def as_floats(block: Array) -> Array:
    """Returns samples as float32 with full scale at 1, in a column for each channel."""
    if block.ndim not in (1, 2):
        raise ValueError(f"sound is an array of samples, or of samples by channels, and not of shape {block.shape}")
    columns = block[:, None] if block.ndim == 1 else block
    if block.dtype.kind == "f":
        if not np.isfinite(block).all():
            raise ValueError("the sound holds NaN or infinity")
        return columns.astype(np.float32)
    if block.dtype == np.uint8:
        return (columns.astype(np.float32) - 128) / np.float32(128)
    if block.dtype in (np.int16, np.int32):
        return columns.astype(np.float32) / np.float32(np.iinfo(block.dtype).max + 1)
    raise ValueError(f"sound is an array of floats, int16, int32 or uint8, and not of {block.dtype}")


def _mixed(samples: Array, channels: int) -> Array:
    """Gives sound the model's channels. One is the mean of all, and several may be copies of one."""
    given = samples.shape[1]
    if given == channels:
        return samples
    if channels == 1:
        return np.asarray(samples.mean(axis=1, keepdims=True))
    if given == 1:
        return samples.repeat(channels, axis=1)
    raise ValueError(f"it has {given} channels, and the model takes {channels}")


def _normalised(samples: Array, how: str | None) -> Array:
    if how == "peak" and samples.any():
        return np.asarray(samples / np.abs(samples).max())
    if how == "standard":
        return np.asarray((samples - samples.mean()) / np.sqrt(samples.var() + LEAST_VARIANCE))
    return samples


def _features_for(settings: Settings) -> Features | None:
    if settings.spectrogram is None:
        return None
    description = Description(**settings.spectrogram)
    if description.tflite_micro:
        return MicroFeatures(description, rate=settings.rate, hop=settings.hop)
    return Spectrogram(description, settings.rate)
