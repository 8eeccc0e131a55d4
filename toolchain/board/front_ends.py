"""Turns what a program gives a model, such as a file or an array, into the values of its inputs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import ModelEntry, TensorEntry
from toolchain.board.fed_arrays import array_named
from toolchain.board.frames import Frame
from toolchain.board.hints import Protocol
from toolchain.board.own_decoder import absolute
from toolchain.board.pieces import cut
from toolchain.board.rows import ArrayInput, PictureInput, by_input, is_array_file
from toolchain.board.sound import SoundInput
from toolchain.board.text import TextReader, Tokenized

USE_ARRAYS = "Give it arrays from Python, with the model's `run`"


class FrontEnd(Protocol):
    """What reads one thing that a model is given. That feeds one input, but a text feeds all that take tokens."""

    name: str  # by which a program gives it, where the model takes several things
    kind: str  # image, array, sound or text

    def read(self, given: Any, color: str) -> Any:
        """Decodes a file, or checks a value. `color` is that of an image's array."""

    def runs(self, read: Any) -> list[Tensors]:
        """Makes its inputs' values of what `read` gave, in new arrays. Only a picture may take several runs."""


class Pictures:
    """The front end of an input that takes an image."""

    kind = "image"

    def __init__(self, spec: TensorEntry, model: ModelEntry) -> None:
        self.name = spec["name"]
        self._input = PictureInput(spec)
        self._model = model
        self.picture = self._input.picture

    def read(self, given: Any, color: str) -> Frame:
        if self._model.get("judged_on") == "tensors":
            raise ValueError(
                f"{self._model['name']} was validated on ready-made float arrays, so its resizing and colour order "
                f"were never checked. {USE_ARRAYS}, or validate it on images"
            )
        if isinstance(given, Frame):
            return given
        if is_path(given):
            self.check_takes_files()
        elif not isinstance(given, np.ndarray):
            raise TypeError(f"an image is a file's name or a numpy array, and not {type(given).__name__}")
        return self._input.read(given, color)

    def check_takes_files(self) -> None:
        """Raises a ValueError if the gate judged other pixels than a file or a video is decoded to."""
        if self._model.get("judged_on") == "pixels":
            raise ValueError(
                f"{self._model['name']} was validated on what its dataset's `loader` read from each file. "
                "Give it the array that the loader returns"
            )

    def runs(self, read: Frame) -> list[Tensors]:
        if self.picture.overlap is None:
            return [{self.name: self._input.values(read)}]
        return [{self.name: piece[None]} for piece in cut(read, self.picture)]


class PlainArrays:
    """The front end of an input that takes an array as the source model does."""

    kind = "array"

    def __init__(self, spec: TensorEntry) -> None:
        self.name = spec["name"]
        self._input = ArrayInput(spec)

    def read(self, given: Any, color: str) -> Array:
        values = self._input.read(given)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"the input {self.name} takes numbers, and not {values.dtype}")
        return values

    def runs(self, read: Array) -> list[Tensors]:
        return [{self.name: np.array(read)}]


class SoundWindows:
    """The front end of an input that takes sound. It is given one window at a time, which its `sound` has cut."""

    kind = "sound"

    def __init__(self, spec: TensorEntry) -> None:
        self.name = spec["name"]
        self.sound = SoundInput.from_entry(spec)

    def read(self, given: Array, color: str) -> Array:
        return given

    def runs(self, read: Array) -> list[Tensors]:
        return [{self.name: read}]


class Texts:
    """The front end of all the inputs that take a text's tokens. A string is a text, and only a `Path` is a file."""

    name = "text"
    kind = "text"

    def __init__(self, tokenizer: Path, inputs: Sequence[TensorEntry]) -> None:
        self._tokenize = TextReader(tokenizer, inputs)

    def read(self, given: Any, color: str) -> Tokenized:
        if isinstance(given, os.PathLike):
            try:
                given = absolute(given).read_text("utf-8-sig").strip()
            except UnicodeDecodeError:
                raise ValueError("it is no text in UTF-8") from None
        is_pair = isinstance(given, tuple) and [type(each) for each in given] == [str, str]
        if not (isinstance(given, str) or is_pair):
            raise TypeError(
                f"a text is a string, a tuple of two, or a Path, and not {type(given).__name__}. "
                "Many texts go to `stream`, and arrays of tokens to `run`"
            )
        return self._tokenize(given)

    def runs(self, read: Tokenized) -> list[Tensors]:
        return [read.arrays]


def given_inputs(entry: ModelEntry) -> list[TensorEntry]:
    """Returns the inputs that a program feeds. They are the compiled file's, unless the host makes a spectrogram."""
    return entry.get("fed_inputs", entry["inputs"])


def kinds_taken_by(entry: ModelEntry) -> set[str]:
    """Returns the kinds of a model's front ends, without loading any."""
    kinds = set()
    for spec in given_inputs(entry):
        if "image" in spec:
            kinds.add(Pictures.kind)
        elif "sound" in spec:
            kinds.add(SoundWindows.kind)
        elif "tokens" in spec and "tokenizer" in entry:
            kinds.add(Texts.kind)
        elif "state" not in spec:
            kinds.add(PlainArrays.kind)
    return kinds


def front_ends_of(folder: Path, entry: ModelEntry) -> list[FrontEnd]:
    """Returns a front end for each thing that a program gives a model, in the order of its inputs."""
    front_ends: list[FrontEnd] = []
    for spec in given_inputs(entry):
        if "image" in spec:
            front_ends.append(Pictures(spec, entry))
        elif "sound" in spec:
            front_ends.append(SoundWindows(spec))
        elif "tokens" in spec and "tokenizer" in entry:
            if spec["tokens"]["role"] == "ids":
                front_ends.append(Texts(folder / entry["tokenizer"], entry["inputs"]))
        elif "state" not in spec:
            front_ends.append(PlainArrays(spec))
    return front_ends


def by_front_end(front_ends: Sequence[FrontEnd], given: Any) -> dict[str, Any]:
    """Returns what a program has given for each front end.

    Several things come in a dict by their names, in a list in order, or in one .npz file.
    """
    names = [each.name for each in front_ends]
    if isinstance(given, Mapping):
        return by_input(names, given)
    if len(names) == 1:
        return {names[0]: given}
    if is_path(given) and is_array_file(given):
        return _arrays_in(given, names)
    if not isinstance(given, (list, tuple)):
        raise TypeError(f"the model takes {len(names)} inputs. Give it a dict with these keys: {', '.join(names)}")
    return by_input(names, given)


def rows_in(path: str | os.PathLike[str], front_ends: Sequence[FrontEnd]) -> list[Tensors]:
    """Returns the samples in a file of arrays: one, or one for each place along a further first axis.

    An array that is one sample goes with each row of the others.
    """
    arrays = _arrays_in(path, [each.name for each in front_ends])
    columns = {each.name: _samples_in(arrays[each.name], each) for each in front_ends}
    count = max(map(len, columns.values()))
    if any(len(each) not in (1, count) for each in columns.values()):
        raise ValueError(f"its arrays {', '.join(columns)} differ in their number of rows")
    return [{name: each[row % len(each)] for name, each in columns.items()} for row in range(count)]


def is_path(given: object) -> bool:
    return isinstance(given, (str, os.PathLike))


def _samples_in(array: Array, front_end: FrontEnd) -> list[Array]:
    """Returns an array's rows if they are samples and it is none. The rows lie along its first axis longer than 1."""

    def is_sample(values: Array) -> bool:
        try:
            front_end.read(values, "rgb")
        except ValueError:
            return False
        return True

    if is_sample(array) or not array.size:
        return [array]
    stack = np.atleast_1d(array.squeeze())
    if is_sample(stack):
        return [stack]
    return list(stack) if is_sample(stack[0]) else [array]


def _arrays_in(path: str | os.PathLike[str], names: Sequence[str]) -> Tensors:
    """Reads the array for each of these inputs from an .npz file, or that of the only input from an .npy file."""
    loaded = np.load(absolute(path))
    if isinstance(loaded, np.ndarray):
        stored = {"": loaded}
    else:
        with loaded:
            stored = dict(loaded)
    arrays = {}
    for name in names:
        array = array_named(stored, name, is_alone=len(names) == 1)
        if array is None:
            raise ValueError(f"it has no array named {name}. Save an .npz file with these arrays: {', '.join(names)}")
        arrays[name] = array
    return arrays
