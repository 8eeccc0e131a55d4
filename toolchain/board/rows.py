"""Reads one picture or array for a model's input, as the gate's samples were read. A row has one for each input."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.entries import TensorEntry
from toolchain.board.fed_arrays import arranged, array_named, as_image
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import library_for
from toolchain.board.own_decoder import absolute
from toolchain.board.preprocess import to_pixels
from toolchain.board.tensors import graph_shape

T = TypeVar("T")

ARRAY_ENDINGS = (".npy", ".npz")
# A manifest leaves out what has no effect.
UNSTATED = {"anchor": "center", "pad": 0, "crop_fraction": 1, "bits": None, "overlap": None}


def by_input(names: Sequence[str], row: Mapping[str, T] | Sequence[T]) -> dict[str, T]:
    """Returns what a row has for each of these inputs. It gives them by name, or else in this order."""
    if not isinstance(row, Mapping):
        if len(row) != len(names):
            raise ValueError(f"the model takes {len(names)} inputs ({', '.join(names)}), and not {len(row)}")
        return dict(zip(names, row))
    if set(row) != set(names):
        raise ValueError(f"the model takes the inputs {', '.join(names)}, and not {', '.join(row)}")
    return {name: row[name] for name in names}


class PictureInput:
    """An input that takes pictures."""

    def __init__(self, entry: TensorEntry) -> None:
        self.name = entry["name"]
        self.picture: Any = SimpleNamespace(**{**UNSTATED, **entry["image"]})

    def read(self, given: Array | str | os.PathLike[str], color: str = "rgb") -> Frame:
        """Returns the frame of an image file, of a file of RGB pixels, or of an array in this `color`."""
        if isinstance(given, np.ndarray):
            return as_frame(given, color, self.picture.bits)
        if not is_array_file(given):
            return as_frame(library_for(self.picture).read(absolute(given), self.picture.bits or 16))
        pixels = as_image(_loaded(given, self.name))
        if pixels is None:
            raise ValueError(f"{os.fspath(given)} holds no uint8 pixels, which the input {self.name} takes")
        return as_frame(pixels)

    def values(self, frame: Frame) -> Array:
        """Returns what `tensors.prepare` takes for this input."""
        return to_pixels(frame, self.picture)[None]


class ArrayInput:
    """An input that takes an array as the source model does, whatever layout the compiled file has."""

    def __init__(self, entry: TensorEntry) -> None:
        self.name = entry["name"]
        self._graph_shape = graph_shape(entry)
        self._channels_last = entry.get("array", {}).get("channels_last", False)
        self.shape: list[int] = entry.get("array", {}).get("shape", entry["shape"])

    def read(self, given: Any) -> Array:
        """Returns what `tensors.prepare` takes for this input, of an array or of an .npy or .npz file."""
        is_file = isinstance(given, (str, os.PathLike))
        if is_file and not is_array_file(given):
            raise ValueError(f"the input {self.name} takes an array, and {os.fspath(given)} is no .npy or .npz file")
        value = _loaded(given, self.name) if is_file else np.asarray(given)
        fitted = arranged(value, self._graph_shape, channels_last=self._channels_last)
        if fitted is None:
            raise ValueError(f"the input {self.name} takes the shape {self.shape}, and not {list(value.shape)}")
        return fitted


def is_array_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(ARRAY_ENDINGS)


def _loaded(path: str | os.PathLike[str], name: str) -> Array:
    stored = np.load(absolute(path))
    if isinstance(stored, np.ndarray):
        return stored
    with stored:
        value = array_named(stored, name, is_alone=True)
    if value is None:
        raise ValueError(f"{os.fspath(path)} has no array named {name}")
    return value
