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

SAME_TEXT, SAME_SYMBOL, SAME_CONFIDENCE = 0.9, 0.7, 0.85
NEAR_CHANCE = 0.2


def score(data: MetricInput) -> Measure:
    rows, confidences = [], []
    for case in data.cases:
        ours, theirs = data.decode(case.outputs), data.decode(case.reference)
        if ours.dtype.kind != "U" and data.labelled and not data.settings.alphabet:
            raise BuildError(
                "The model does not say which symbols its classes are, so it cannot be held to labels.",
                "Set `alphabet` in its `decode` table to the file that it was trained with.",
            )
        if ours.dtype.kind != "U" and len(ours) and len(theirs):
            confidences.append(ours[:, 1].mean() / theirs[:, 1].mean())
        given, floats = (_plain(text_of(each, data.settings.alphabet)) for each in (ours, theirs))
        rows.append((given, floats, _plain(str(case.label)) if data.labelled else floats))
    errors, lengths = np.array([(Levenshtein.distance(given, wanted), len(wanted)) for given, _, wanted in rows]).T

    def right(times: Array) -> float:
        return max(0.0, 1 - float(times @ errors / max(times @ lengths, 1)))

    headline, read = right(np.ones(len(rows))), {floats for _, floats, _ in rows}
    checks = [*_checks([row[:2] for row in rows]), Check.of_mean("confidence", np.array(confidences), SAME_CONFIDENCE)]
    doubt = None
    if read == {""} or (len(read) == 1 and len(rows) >= FEWEST_ALIKE):
        doubt = f"The float model reads {'the same' if any(read) else 'no'} text in every sample."
    elif data.labelled and headline <= NEAR_CHANCE:
        doubt = f"The float model reads {headline:.1%} of the characters, near chance."
    scores = {"char_accuracy" if data.labelled else "agreement": headline, "line_accuracy": float((errors == 0).mean())}
    return Measure(scores, right, checks, doubt)


def _checks(pairs: list[tuple[str, str]]) -> Iterator[Check]:
    """One digit that is always misread costs little in the metric, and spoils every number."""
    kept: defaultdict[str, list[bool]] = defaultdict(list)
    for ours, theirs in pairs:
        changed = {each.src_pos for each in Levenshtein.editops(theirs, ours) if each.tag != "insert"}
        for at, symbol in enumerate(theirs):
            kept[symbol].append(at not in changed)
    likeness = np.array([Levenshtein.normalized_similarity(*pair) for pair in pairs])
    yield Check.of_mean("the float model's text read again", likeness, SAME_TEXT)
    yield from alike(Check.of_share(f"{key!r} read again", np.array(each), SAME_SYMBOL) for key, each in kept.items())


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
