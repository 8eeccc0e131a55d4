from __future__ import annotations

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.text_recognition.board.decoders import PROBABILITY, SYMBOL, text_of


def line(found: Array, scene: Scene) -> list[Answer]:
    """Gives the line's text, or the numbers of its symbols where the alphabet is unknown."""
    if found.dtype.kind == "U":
        return [Answer(text=text_of(found, None))]
    score = float(found[:, PROBABILITY].mean()) if len(found) else 0.0
    alphabet = scene.settings.alphabet
    if not alphabet:
        return [Answer(output="symbols", values=found[:, SYMBOL].astype(int), score=score)]
    return [Answer(text=text_of(found, alphabet), score=score)]
