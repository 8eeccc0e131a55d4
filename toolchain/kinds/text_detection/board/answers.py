from __future__ import annotations

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import outlines


def lines(found: Array, scene: Scene) -> list[Answer]:
    return outlines(found, scene._replace(labels=["text"]))
