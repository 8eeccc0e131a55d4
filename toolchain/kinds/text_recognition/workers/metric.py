"""One minus the character error rate. Spaces do not count, as in PaddleOCR's evaluation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.text_recognition.board.decoders import PROBABILITY, SYMBOL, text_of
from toolchain.kinds.workers.checks import Check, alike
from toolchain.kinds.workers.metric import FEWEST_ALIKE, Measure, MetricInput

SAME_TEXT = 0.9
SAME_SYMBOL = 0.7
SAME_CONFIDENCE = 0.85
SYMBOL_CONFIDENCE = 0.7
NEAR_CHANCE = 0.2


class Line(NamedTuple):
    """One sample's texts, without spaces."""

    ours: str
    theirs: str  # the float model's
    wanted: str  # the label, or else the float model's


def score(data: MetricInput) -> Measure:
    """Measures the share of the characters that are read rightly: by the labels, or else by the float model."""
    alphabet = data.settings.alphabet
    lines = []
    symbol_rows = []
    for case in data.cases:
        ours = data.decode(case.outputs)
        theirs = data.decode(case.reference)
        has_symbols = ours.dtype.kind != "U"
        if has_symbols and data.labelled and not alphabet:
            raise BuildError(
                "The model does not say which symbols its classes are, so it cannot be held to labels.",
                "Set `alphabet` in its `decode` table to the file that it was trained with.",
            )
        if has_symbols and len(ours) and len(theirs):
            symbol_rows.append((ours, theirs))
        their_text = _plain(text_of(theirs, alphabet))
        wanted = _plain(str(case.label)) if data.labelled else their_text
        lines.append(Line(ours=_plain(text_of(ours, alphabet)), theirs=their_text, wanted=wanted))
    errors = np.array([Levenshtein.distance(line.ours, line.wanted) for line in lines])
    lengths = np.array([len(line.wanted) for line in lines])

    def accuracy(times: Array) -> float:
        error_rate = float(times @ errors / max(times @ lengths, 1))
        return max(0.0, 1 - error_rate)

    headline = accuracy(np.ones(len(lines)))
    name = "char_accuracy" if data.labelled else "agreement"
    return Measure(
        scores={name: headline, "line_accuracy": float((errors == 0).mean())},
        weighted=accuracy,
        checks=[*_checks(lines), *_confidence_checks(symbol_rows, alphabet)],
        doubt=_doubt(lines, headline, labelled=data.labelled),
    )


def _doubt(lines: list[Line], accuracy: float, *, labelled: bool) -> str | None:
    texts = {line.theirs for line in lines}
    if texts == {""}:
        return "The float model reads no text in every sample."
    if len(texts) == 1 and len(lines) >= FEWEST_ALIKE:
        return "The float model reads the same text in every sample."
    if labelled and accuracy <= NEAR_CHANCE:
        return f"The float model reads {accuracy:.1%} of the characters, near chance."
    return None


def _checks(lines: list[Line]) -> Iterator[Check]:
    """Checks that the float model's text is read again: in all, for each symbol, and at each end of the line.

    One digit that is always misread costs little in the metric, and spoils every number.
    """
    by_symbol: defaultdict[str, list[bool]] = defaultdict(list)
    by_part: defaultdict[str, list[bool]] = defaultdict(list)
    for ours, theirs, _ in lines:
        changed = {each.src_pos for each in Levenshtein.editops(theirs, ours) if each.tag != "insert"}
        for at, symbol in enumerate(theirs):
            by_symbol[repr(symbol)].append(at not in changed)
        if theirs:
            by_part["the first symbol"].append(0 not in changed)
            by_part["the last symbol"].append(len(theirs) - 1 not in changed)
    likeness = np.array([Levenshtein.normalized_similarity(line.ours, line.theirs) for line in lines])
    yield Check.of_mean("the float model's text read again", likeness, SAME_TEXT)
    for kept in (by_symbol, by_part):
        yield from alike(Check.of_share(f"{key} read again", np.array(each), SAME_SYMBOL) for key, each in kept.items())


def _confidence_checks(pairs: list[tuple[Array, Array]], alphabet: str | None) -> Iterator[Check]:
    """Checks that confidence is kept: in all, and for each symbol of the lines that both models read alike."""
    kept = np.array([ours[:, PROBABILITY].mean() / theirs[:, PROBABILITY].mean() for ours, theirs in pairs])
    yield Check.of_mean("confidence", kept, SAME_CONFIDENCE)
    by_symbol: defaultdict[str, list[float]] = defaultdict(list)
    for ours, theirs in pairs:
        if np.array_equal(ours[:, SYMBOL], theirs[:, SYMBOL]):
            for at in range(len(theirs)):
                symbol = text_of(theirs[at : at + 1], alphabet)
                by_symbol[symbol].append(ours[at, PROBABILITY] / theirs[at, PROBABILITY])
    yield from alike(
        Check.of_mean(f"{symbol!r}, confidence", np.array(each), SYMBOL_CONFIDENCE)
        for symbol, each in by_symbol.items()
    )


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
