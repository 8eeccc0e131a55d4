"""A line of text as rows of a symbol's class, its probability, and its place along the input in pixels."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings, are_logits, softmax

UNNAMED = 0xF0000  # without an alphabet, each class is given a character from Unicode's private use area
SYMBOL = 0
PROBABILITY = 1
PLACE = 2


def ctc(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads the best class at each step, without repeats and blanks."""
    steps = steps_of(outputs, settings)
    best = steps.argmax(1)
    blank = settings.blank % steps.shape[1]
    is_new = np.diff(best, prepend=-1) != 0
    emitted = np.flatnonzero(is_new & (best != blank))
    classes = best[emitted]
    symbols = np.where(classes > blank, classes - 1, classes)  # the alphabet has no blank
    places = (emitted + 0.5) * width / len(steps)
    return np.column_stack([symbols, steps[emitted, classes], places])


def steps_of(outputs: Tensors, settings: Settings) -> Array:
    """Gives the probability of each class at each step along the line."""
    steps = next(iter(outputs.values())).squeeze()
    if steps.ndim != 2:
        raise MisfitError("the first has no steps and classes")
    if settings.alphabet is not None:
        symbols = settings.alphabet.count("\n") + 1
        # Beside the blank there may be a space, which PaddleOCR's alphabets leave out.
        class_counts = (symbols + 1, symbols + 2)
        if steps.shape[1] not in class_counts:
            steps = steps.T
        if steps.shape[1] not in class_counts:
            cure = "Set `alphabet` in the model's `decode` table to the file that it was trained with."
            raise MisfitError(f"no axis has a class for each of the alphabet's {symbols} symbols and a blank", cure)
    return softmax(steps) if are_logits(steps) else steps


def text_of(found: Array, alphabet: str | None) -> str:
    """Spells out rows of symbols. A user's decoder may have given the text itself."""
    if found.dtype.kind == "U":
        return "".join(found.ravel().tolist())
    numbers = found[:, SYMBOL].astype(int).tolist()
    if not alphabet:
        return "".join(chr(UNNAMED + number) for number in numbers)
    symbols = _symbols_of(alphabet)
    return "".join(symbols[number] for number in numbers)


@lru_cache(maxsize=8)
def _symbols_of(alphabet: str) -> tuple[str, ...]:
    """Splits an alphabet once, since for thousands of symbols that takes longer than decoding a line."""
    return (*alphabet.split("\n"), " ")
