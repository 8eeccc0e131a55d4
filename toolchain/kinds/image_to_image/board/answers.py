"""The answer of a model that gives a picture, at the size of the image or at a multiple of it."""

from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.board.frames import Frame
from toolchain.board.preprocess import in_model_colours, to_pixels
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import (
    CHANGE,
    DEPTH,
    MATTE,
    finished,
    luma,
    resized,
    size_of,
)


def output_picture(found: Array, scene: Scene) -> list[Answer]:
    """Gives one answer, with an `image`, a `matte` or a `depth`."""
    meaning = scene.settings.meaning
    levels = finished(found, _as_seen(scene) if meaning == CHANGE else None, scene)
    if meaning == DEPTH:
        return [Answer(depth=resized(levels, (scene.width, scene.height), "bilinear")[..., 0])]
    if meaning == MATTE:
        return [Answer(matte=resized(levels / WHITE, (scene.width, scene.height), "bilinear")[..., 0])]

    if scene.picture.resize != "tile":
        factor = max(1, found.shape[0] / scene.picture.height)
        levels = resized(levels, (round(factor * scene.width), round(factor * scene.height)), "bicubic")
    if levels.shape[2] == 1:
        levels = _coloured(levels, _frame_of(scene))
    return [Answer(image=np.rint(levels).clip(0, WHITE).astype(np.uint8, order="C"))]


def _coloured(gray: Array, frame: Frame) -> Array:
    """Gives the output of a gray model the image's own colours, as if their Cb and Cr had been resized."""
    colours = frame.rgb().astype(np.float32)
    return np.asarray(gray + resized(colours - luma(colours), size_of(gray), "bicubic"))


def _as_seen(scene: Scene) -> Array:
    """Gives the pixels that the model was fed, in RGB or gray."""
    if scene.picture.resize == "tile":
        pixels = in_model_colours(_frame_of(scene), scene.picture)
    else:
        pixels = to_pixels(_frame_of(scene), scene.picture)
    return pixels[..., ::-1] if scene.picture.color == "bgr" else pixels


def _frame_of(scene: Scene) -> Frame:
    assert scene.frame is not None
    return scene.frame
