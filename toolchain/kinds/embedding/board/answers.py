from __future__ import annotations

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array


def vector(found: Array, scene: Scene) -> list[Answer]:
    """Returns the embedding as the only answer."""
    return [Answer(output="embedding", values=found.ravel())]
