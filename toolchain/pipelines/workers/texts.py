"""Counts the characters that a pipeline misreads on a page, however it has divided the page into lines."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.pipelines.workers.findings import Finding

UNNAMED = 0x20000  # from here on, every code point is one character, and none is a space
INSIDE = 0.5  # the share of the smaller of two lines that must lie in the other, for them to be the same text


@dataclass(frozen=True, kw_only=True)
class Line:
    outline: Array  # rows of x and y
    text: str
    is_optional: bool = False  # it is no error if the other side lacks it
    is_illegible: bool = False  # nothing that is read there counts


@dataclass(frozen=True, kw_only=True)
class Errors:
    wrong: int  # characters that are changed, missed or added
    wanted: int


def read_line(finding: Finding, *, is_optional: bool) -> Line:
    return Line(outline=finding.outline, text=_text_of(finding.answers[0]), is_optional=is_optional)


def labelled_lines(label: Sequence[Sequence[Any]]) -> list[Line] | None:
    """Reads one picture's labelled boxes, as labels.json has them. Returns None if any has no text."""
    lines = []
    for *_, is_illegible, shape in label:
        if not shape or "text" not in shape:
            return None
        outline = np.reshape(shape["polygons"][0], (-1, 2))
        lines.append(Line(outline=outline, text=_plain(shape["text"]), is_illegible=is_illegible))
    return lines


def errors_of(given: Sequence[Line], wanted: Sequence[Line]) -> Errors:
    """Counts the errors. Lines that overlap are compared as one text, so splitting or joining them costs nothing."""
    wrong = 0
    total = 0
    for ours, theirs in _groups(given, wanted):
        lines = [*ours, *theirs]
        is_excused = not (ours and theirs) and all(each.is_optional for each in lines)
        if is_excused or any(each.is_illegible for each in lines):
            continue
        direction = _direction(max(lines, key=lambda each: cv2.contourArea(_hull(each))))
        truth = _joined(theirs, direction)
        wrong += Levenshtein.distance(_joined(ours, direction), truth)
        total += len(truth)
    return Errors(wrong=wrong, wanted=total)


def _groups(given: Sequence[Line], wanted: Sequence[Line]) -> list[tuple[list[Line], list[Line]]]:
    """Gathers the lines of both sides that are linked by overlaps."""
    group_of = np.arange(len(given) + len(wanted))
    hulls = [_hull(each) for each in (*given, *wanted)]
    areas = [cv2.contourArea(each) for each in hulls]
    for ours in range(len(given)):
        for theirs in range(len(given), len(hulls)):
            smaller = min(areas[ours], areas[theirs])
            if smaller and cv2.intersectConvexConvex(hulls[ours], hulls[theirs])[0] > INSIDE * smaller:
                group_of[group_of == group_of[theirs]] = group_of[ours]
    groups: dict[int, tuple[list[Line], list[Line]]] = {number: ([], []) for number in group_of.tolist()}
    for at, line in enumerate((*given, *wanted)):
        given_lines, wanted_lines = groups[group_of[at]]
        if at < len(given):
            given_lines.append(line)
        else:
            wanted_lines.append(line)
    return list(groups.values())


def _hull(line: Line) -> Array:
    return np.asarray(cv2.convexHull(line.outline.astype(np.float32)))


def _direction(line: Line) -> Array:
    """Returns the way in which a line is read: along its length, to the right or else down."""
    along = np.linalg.svd(line.outline - line.outline.mean(0))[2][0]
    return np.asarray(along * np.sign(along[np.abs(along).argmax()]))


def _joined(lines: Sequence[Line], direction: Array) -> str:
    return "".join(each.text for each in sorted(lines, key=lambda each: float(each.outline.mean(0) @ direction)))


def _text_of(answer: Answer) -> str:
    """Returns what a line says. A model without an alphabet gives only its symbols' numbers."""
    if "text" in answer:
        return _plain(answer["text"])
    return "".join(chr(UNNAMED + each) for each in answer["values"].tolist())


def _plain(text: str) -> str:
    """Returns a text in composed form and without spaces, which do not count in a recogniser's own gate either."""
    return "".join(unicodedata.normalize("NFC", text).split())
