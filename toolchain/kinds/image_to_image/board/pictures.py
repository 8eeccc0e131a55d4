"""Makes the picture that a model means from what its decoder gives. The gate and a bundle share these steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toolchain.board import tiles
from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.board.imaging import OPENCV_KERNELS
from toolchain.board.placement import Framing, place
from toolchain.board.preprocess import LUMA
from toolchain.kinds.image_to_image.board.decoders import WHITE

# The values of `Settings.meaning`.
PICTURE = "picture"
CHANGE = "change"  # levels to add to the input
MATTE = "matte"
DEPTH = "depth"


def join(found: Sequence[Array], width: int, height: int, picture: Framing) -> Array:
    """Makes one picture of an image's decoded runs."""
    runs = [with_channels(each) for each in found]
    return tiles.joined(runs, width, height, picture) if picture.resize == "tile" else runs[0]


def finished(found: Array, seen: Array | None, scene: Scene) -> Array:
    """Gives the model's picture in levels from 0 to 255, at the resolution of its output.

    `seen` is what the model was fed, in RGB or gray, with its tiles joined. Only a change needs it.
    """
    levels = np.asarray(with_channels(found), np.float32)
    if scene.settings.meaning == CHANGE:
        assert seen is not None
        levels = levels + resized(seen, size_of(levels), scene.picture.interpolation)
    levels = without_padding(levels, scene)
    return levels if scene.settings.meaning == DEPTH else levels.clip(0, WHITE)


def without_padding(levels: Array, scene: Scene) -> Array:
    """Leaves out what lies in the bars of a letterbox."""
    picture = scene.picture
    if picture.resize != "letterbox":
        return levels
    where = place(scene.width, scene.height, picture)

    def inside(start: int, length: int, factor: float) -> slice:
        first = int(start * factor)
        return slice(first, max(first + 1, round((start + length) * factor)))

    rows = inside(where.top, where.height, levels.shape[0] / picture.height)
    columns = inside(where.left, where.width, levels.shape[1] / picture.width)
    return levels[rows, columns]


def resized(levels: Array, size: tuple[int, int], interpolation: str) -> Array:
    """Resizes to this width and height, in floats. Shrinking takes means, whatever the `interpolation`."""
    import cv2

    floats = np.asarray(levels, np.float32)
    if size == size_of(levels):
        return floats
    shrinks = size[0] <= levels.shape[1] and size[1] <= levels.shape[0]
    kernel = "AREA" if shrinks else OPENCV_KERNELS[interpolation]
    return with_channels(cv2.resize(floats, size, interpolation=getattr(cv2, f"INTER_{kernel}")))


def luma(levels: Array) -> Array:
    """Gives the one channel that a gray model sees of an RGB or gray picture."""
    if levels.shape[2] == 1:
        return levels
    return np.asarray(levels @ (np.array(LUMA, np.float32) / 0x10000))[..., None]


def with_channels(levels: Array) -> Array:
    """Gives a gray picture an axis for its one channel."""
    return levels if levels.ndim == 3 else levels[..., None]


def size_of(levels: Array) -> tuple[int, int]:
    """Gives a picture's width and height."""
    return levels.shape[1], levels.shape[0]
