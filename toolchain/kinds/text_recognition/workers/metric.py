"""One minus the character error rate. Spaces do not count, as in PaddleOCR's evaluation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import Levenshtein

from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.text_recognition.board.decoders import text_of
from toolchain.kinds.workers.checks import Check, alike
from toolchain.kinds.workers.metric import FEWEST_ALIKE, Measure, MetricInput

SAME_TEXT = 0.9
SAME_SYMBOL = 0.7
SAME_CONFIDENCE = 0.85
SYMBOL_CONFIDENCE = 0.7
NEAR_CHANCE = 0.2


def score(data: MetricInput) -> Measure:
    rows = []
    confidences = []
    for case in data.cases:
        ours = data.decode(case.outputs)
        theirs = data.decode(case.reference)
        if ours.dtype.kind != "U" and data.labelled and not data.settings.alphabet:
            raise BuildError(
                "The model does not say which symbols its classes are, so it cannot be held to labels.",
                "Set `alphabet` in its `decode` table to the file that it was trained with.",
            )
        if ours.dtype.kind != "U" and len(ours) and len(theirs):
            confidences.append((ours, theirs))
        given, floats = (_plain(text_of(each, data.settings.alphabet)) for each in (ours, theirs))
        rows.append((given, floats, _plain(str(case.label)) if data.labelled else floats))
    errors, lengths = np.array([(Levenshtein.distance(given, wanted), len(wanted)) for given, _, wanted in rows]).T

    def right(times: Array) -> float:
        return max(0.0, 1 - float(times @ errors / max(times @ lengths, 1)))

    headline = right(np.ones(len(rows)))
    read = {floats for _, floats, _ in rows}
    checks = [*_checks([row[:2] for row in rows]), *_confidence_checks(confidences, data.settings.alphabet)]
    doubt = None
    if read == {""} or (len(read) == 1 and len(rows) >= FEWEST_ALIKE):
        doubt = f"The float model reads {'the same' if any(read) else 'no'} text in every sample."
    elif data.labelled and headline <= NEAR_CHANCE:
        doubt = f"The float model reads {headline:.1%} of the characters, near chance."
    scores = {"char_accuracy" if data.labelled else "agreement": headline, "line_accuracy": float((errors == 0).mean())}
    return Measure(scores, right, checks, doubt)


def _checks(pairs: list[tuple[str, str]]) -> Iterator[Check]:
    """Checks that the float model's text is read again: in all, for each symbol, and at each end of the line.

    One digit that is always misread costs little in the metric, and spoils every number.
    """
    by_symbol: defaultdict[str, list[bool]] = defaultdict(list)
    by_part: defaultdict[str, list[bool]] = defaultdict(list)
    for ours, theirs in pairs:
        changed = {each.src_pos for each in Levenshtein.editops(theirs, ours) if each.tag != "insert"}
        for at, symbol in enumerate(theirs):
            by_symbol[repr(symbol)].append(at not in changed)
        if theirs:
            by_part["the first symbol"].append(0 not in changed)
            by_part["the last symbol"].append(len(theirs) - 1 not in changed)
    likeness = np.array([Levenshtein.normalized_similarity(*pair) for pair in pairs])
    yield Check.of_mean("the float model's text read again", likeness, SAME_TEXT)
    for kept in (by_symbol, by_part):
        yield from alike(Check.of_share(f"{key} read again", np.array(each), SAME_SYMBOL) for key, each in kept.items())


def _confidence_checks(pairs: list[tuple[Array, Array]], alphabet: str | None) -> Iterator[Check]:
    """Checks that confidence is kept: in all, and for each symbol of the lines that both models read alike."""
    kept = np.array([ours[:, 1].mean() / theirs[:, 1].mean() for ours, theirs in pairs])
    yield Check.of_mean("confidence", kept, SAME_CONFIDENCE)
    by_symbol: defaultdict[str, list[float]] = defaultdict(list)
    for ours, theirs in pairs:
        if np.array_equal(ours[:, 0], theirs[:, 0]):
            for at in range(len(theirs)):
                by_symbol[text_of(theirs[at : at + 1], alphabet)].append(ours[at, 1] / theirs[at, 1])
    yield from alike(
        Check.of_mean(f"{symbol!r}, confidence", np.array(each), SYMBOL_CONFIDENCE)
        for symbol, each in by_symbol.items()
    )


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
