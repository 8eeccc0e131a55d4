"""Makes one line of what was read in its windows."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.placement import Framing
from toolchain.board.windows import window_starts
from toolchain.kinds.text_recognition.board.decoders import PLACE, SYMBOL, text_of

SAME_PLACE = 0.2  # of the line's height: how far apart two windows may read one symbol
SPARE = 2  # symbols beyond those that two windows would share if all were equally wide


def join_windows(found: Sequence[Array], width: int, height: int, picture: Framing) -> Array:
    """Joins what a decoder gave for each window: rows of symbols, or the text itself."""
    starts = window_starts(width, height, picture)
    if found[0].dtype.kind == "U":
        return np.asarray(_joined_texts([text_of(each, None) for each in found], starts, picture.width))
    line = found[0]
    for rows, start, start_before in zip(found[1:], starts[1:], starts):
        moved = rows.copy()
        moved[:, PLACE] += start
        line = _spliced(line, moved, (start, start_before + picture.width), SAME_PLACE * picture.height)
    return line


def _spliced(left: Array, right: Array, shared: tuple[int, int], slack: float) -> Array:
    """Changes from one window's symbols to the next one's, near the middle of the stretch that they share.

    A window misreads what its edges cut, and may read a symbol a step earlier than its neighbour. So the change is made
    at a symbol that both have read, which is then neither doubled nor lost.
    """
    middle = sum(shared) / 2
    reach = (shared[1] - shared[0]) / 4
    pairs = []
    from_middle = np.abs(left[:, PLACE] - middle)
    for ours in np.flatnonzero(from_middle <= reach):
        apart = np.abs(right[:, PLACE] - left[ours, PLACE])
        is_same = (apart <= slack) & (right[:, SYMBOL] == left[ours, SYMBOL])
        pairs += [(apart[theirs], from_middle[ours], ours, theirs) for theirs in np.flatnonzero(is_same)]
    if not pairs:
        return np.concatenate([left[left[:, PLACE] < middle], right[right[:, PLACE] >= middle]])
    _, _, ours, theirs = min(pairs)
    return np.concatenate([left[:ours], right[theirs:]])


def _joined_texts(texts: Sequence[str], starts: Sequence[int], width: int) -> str:
    """Joins texts whose symbols have no places, by the longest run of symbols that neighbours share."""
    line = texts[0]
    for before, text, start_before, start in zip(texts, texts[1:], starts, starts[1:]):
        share = 1 - (start - start_before) / width
        ending = min(len(line), round(share * len(before)) + SPARE)
        opening = min(len(text), round(share * len(text)) + SPARE)
        matcher = SequenceMatcher(None, line, text, autojunk=False)
        match = matcher.find_longest_match(len(line) - ending, len(line), 0, opening)
        line = line[: match.a] + text[match.b :] if match.size else line + text
    return line
