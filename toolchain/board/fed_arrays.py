"""Takes arrays as users save them: in the source model's layout, with or without axes of length 1."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from toolchain.board.arrays import Array


def array_named(arrays: Mapping[str, Array], name: str, *, is_alone: bool) -> Array | None:
    """Returns a file's array for an input. Where the file `is_alone` for that input, its only array will do."""
    for key, value in arrays.items():
        if key in (name, name + ":0") or key + ":0" == name:  # TensorFlow calls a tensor either
            return value
    candidates = list(arrays.values())
    if len(candidates) > 1:
        candidates = [value for value in candidates if value.size > 1]  # a single value is a label
    return candidates[0] if is_alone and len(candidates) == 1 else None


def arranged(value: Array, shape: Sequence[int], *, channels_last: bool) -> Array | None:
    """Returns an array in the imported graph's `shape`, or None if it does not fit.

    That graph has the channels of four axes first. An array that could be either way is taken to have them where the
    source model has, which `channels_last` says.
    """
    if channels_last and _fits(value, _nhwc(shape)):
        return value.reshape(_nhwc(shape)).transpose(0, 3, 1, 2)
    return value.reshape(shape) if _fits(value, shape) else None


def steps_in(value: Array, shape: Sequence[int], *, channels_last: bool) -> list[Array] | None:
    """Returns each step of a sequence in the imported graph's `shape`, or None if they do not fit.

    The steps lie along the first axis that is longer than 1. An array that fits as it is has one step.
    """
    whole = arranged(value, shape, channels_last=channels_last)
    if whole is not None:
        return [whole]
    sequence = np.atleast_1d(value.squeeze())
    steps = [arranged(np.asarray(step), shape, channels_last=channels_last) for step in sequence]
    fitting = [step for step in steps if step is not None]
    return fitting if fitting and len(fitting) == len(steps) else None


def frames_in(value: Array, *, is_gray: bool) -> list[Array]:
    """Returns the frames that lie along an array's first axis, or the array itself if it is one picture."""
    pixels = value.squeeze()
    is_gray_sequence = is_gray and pixels.ndim == 3 and pixels.shape[2] not in (3, 4)
    return list(pixels) if pixels.ndim == 4 or is_gray_sequence else [value]


def as_image(value: Array) -> Array | None:
    """Returns bytes as height x width, with any channels last. Returns None for an array that is no image."""
    pixels = value.squeeze()
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4) and pixels.shape[0] == 3:
        pixels = pixels.transpose(1, 2, 0)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    return np.ascontiguousarray(pixels) if is_image and value.dtype == np.uint8 else None


def _nhwc(shape: Sequence[int]) -> list[int]:
    return [shape[0], shape[2], shape[3], shape[1]]


def _fits(value: Array, shape: Sequence[int]) -> bool:
    return [size for size in value.shape if size != 1] == [size for size in shape if size != 1]
