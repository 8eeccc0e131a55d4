from __future__ import annotations

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array


def vector(found: Array, scene: Scene) -> list[Answer]:
    return [Answer(output="embedding", values=found.ravel())]
