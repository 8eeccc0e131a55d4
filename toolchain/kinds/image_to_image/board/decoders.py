"""Decoders that give a picture: height x width x channels, in RGB or gray, with levels from 0 to 255.

Nothing is rounded or clipped yet, since tiles are blended first.
"""

from __future__ import annotations

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings, sigmoid

WHITE = 255
SHORTEST_SIDE = 8
SAME_ASPECT = 0.1  # a network may round each side of its output


def image(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads an output that is the picture itself."""
    black, white = _range(settings)
    values = planes(outputs, width, height, channels=(1, 3))
    return _in_rgb((values - black) * (WHITE / (white - black)), settings)


def residual(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads an output that is to be added to the input, and gives those levels."""
    black, white = _range(settings)
    values = planes(outputs, width, height, channels=(1, 3))
    return _in_rgb(values * (WHITE / (white - black)), settings)


def noise(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads an output that is to be taken from the input, and gives the levels to add."""
    return -residual(outputs, width, height, settings)


def matte(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads a map of how much each pixel belongs to the foreground."""
    values = planes(outputs, width, height, channels=(1,))
    if settings.form == "LOGITS":
        return WHITE * sigmoid(values)
    black, white = _range(settings)
    return np.asarray((values - black) * (WHITE / (white - black)))


def depth(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads a map of distances or of their inverses. It has no black and white, so it stays in the model's units."""
    return planes(outputs, width, height, channels=(1,))


def planes(outputs: Tensors, width: int, height: int, *, channels: tuple[int, ...]) -> Array:
    """Finds the first output that is a picture with one of these numbers of channels, in either layout."""
    for values in outputs.values():
        sides = [side for side in values.shape if side != 1]
        layouts = []
        if len(sides) == 2:
            layouts = [values.reshape(*sides, 1)]
        elif len(sides) == 3:
            layouts = [values.reshape(sides).transpose(1, 2, 0), values.reshape(sides)]
        for each in layouts:
            down, across, count = each.shape
            if count not in channels or min(down, across) < SHORTEST_SIDE:
                continue
            if abs(across * height / (down * width) - 1) <= SAME_ASPECT:
                return np.asarray(each, np.float32, order="C")
    counts = " or ".join(map(str, channels))
    raise MisfitError(f"none is a picture of {counts} channel(s) in the shape of the input")


def _range(settings: Settings) -> tuple[Array, Array]:
    black, white = np.array(settings.range or (0, 1), np.float32)
    return black, white


def _in_rgb(levels: Array, settings: Settings) -> Array:
    return levels[..., ::-1] if settings.color == "bgr" else levels
