"""Cuts the sound that a program gives a model into steps, each of which is one sample for the network."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.front_ends import FrontEnd, SoundWindows, by_front_end, is_path
from toolchain.board.own_decoder import absolute
from toolchain.board.sound import SoundInput, Window

MOST_CHANNELS = 32  # an array with more columns has its samples along the wrong axis
LOUDEST = 16  # times full scale. Floats beyond that are still on the scale of their integers


class Step(NamedTuple):
    """One window of a recording."""

    start: float  # in seconds
    end: float
    read: dict[str, Any]  # as `Stages.read` gives it


def takes_sound(front_ends: Sequence[FrontEnd]) -> bool:
    return bool(_sounds_among(front_ends))


def steps_of(front_ends: Sequence[FrontEnd], given: Any, *, rate: int | None, color: str) -> Iterator[Step]:
    """Yields the steps of a whole recording. A sound is a file, an array, or any series of arrays.

    What else the model takes, such as a picture, is the same in every step.
    """
    parts = by_front_end(front_ends, given)
    others = _read_others(front_ends, parts, color)
    sounds = _sounds_among(front_ends)
    series = [_windows_of(parts[name], sound, rate) for name, sound in sounds.items()]
    for windows in zip_longest(*series):
        if None in windows:
            raise ValueError(f"the sounds for {' and '.join(sounds)} differ in length")
        yield _step(dict(zip(sounds, windows)), others)


class LiveRecording:
    """A recording that comes in chunks of any length. Its steps are those that the whole of it would give."""

    def __init__(self, front_ends: Sequence[FrontEnd], rate: int | None) -> None:
        self._front_ends = front_ends
        sounds = _sounds_among(front_ends)
        self._cutters = {name: sound.start(_stated(rate)) for name, sound in sounds.items()}
        self._waiting: dict[str, deque[Window]] = {name: deque() for name in sounds}  # for another sound's window
        self._others: dict[str, Any] = {}

    def push(self, given: Any, color: str) -> list[Step]:
        """Takes the next chunk of each sound, and returns the steps that are now whole."""
        parts = by_front_end(self._front_ends, given)
        chunks = {name: _checked(parts[name]) for name in self._cutters}
        self._others = _read_others(self._front_ends, parts, color)
        for name, cutter in self._cutters.items():
            self._waiting[name].extend(cutter.push(chunks[name]))
        return self._whole_steps()

    def finish(self) -> list[Step]:
        """Ends the recording, and returns its last steps."""
        for name, cutter in self._cutters.items():
            self._waiting[name].extend(cutter.finish())
        return self._whole_steps()

    def _whole_steps(self) -> list[Step]:
        steps = []
        while all(self._waiting.values()):
            windows = {name: waiting.popleft() for name, waiting in self._waiting.items()}
            steps.append(_step(windows, self._others))
        return steps


def _sounds_among(front_ends: Sequence[FrontEnd]) -> dict[str, SoundInput]:
    return {each.name: each.sound for each in front_ends if isinstance(each, SoundWindows)}


def _read_others(front_ends: Sequence[FrontEnd], parts: Mapping[str, Any], color: str) -> dict[str, Any]:
    return {each.name: each.read(parts[each.name], color) for each in front_ends if not isinstance(each, SoundWindows)}


def _step(windows: Mapping[str, Window], others: Mapping[str, Any]) -> Step:
    first = next(iter(windows.values()))
    values = {name: window.values for name, window in windows.items()}
    return Step(start=first.start, end=first.end, read={**others, **values})


def _windows_of(given: Any, sound: SoundInput, rate: int | None) -> Iterator[Window]:
    if is_path(given):
        return sound.windows_of_file(absolute(given))
    is_series = isinstance(given, Iterable) and not isinstance(given, (np.ndarray, bytes, bytearray))
    chunks = given if is_series else [given]
    return sound.windows(map(_checked, chunks), _stated(rate))


def _stated(rate: int | None) -> int:
    """Returns the rate of an array's samples. It is never assumed, since a wrong one only gives wrong answers."""
    if rate is None:
        raise ValueError("say how many samples the sound has in a second, as in rate=16000")
    if rate < 1 or rate != int(rate):
        raise ValueError(f"`rate` is the number of samples in a second, and not {rate!r}")
    return int(rate)


def _checked(chunk: Any) -> Array:
    """Refuses the usual mistakes that would pass for other sound."""
    if isinstance(chunk, (bytes, bytearray)):
        raise TypeError("bytes do not say what their samples are. For 16 bits, give numpy.frombuffer(data, 'int16')")
    if not isinstance(chunk, np.ndarray):
        raise TypeError(f"samples of sound come in a numpy array, and not as {type(chunk).__name__}")
    if chunk.ndim == 2 and chunk.shape[1] > MOST_CHANNELS:
        raise ValueError(f"sound has a column for each channel, so transpose this array of shape {chunk.shape}")
    if chunk.dtype.kind == "f" and chunk.size and np.abs(chunk).max() > LOUDEST:
        raise ValueError(f"floats of sound lie from -1 to 1, and these reach {np.abs(chunk).max():.6g}")
    return chunk
