"""Lines of text from PaddleOCR's list, or from any form that has boxes or polygons."""

import json
from dataclasses import replace

from toolchain.data.tables import lines_of
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels import read_outlines
from toolchain.kinds.detection.workers.labels.boxes import numbers_in
from toolchain.kinds.detection.workers.labels.coco import Entry
from toolchain.kinds.detection.workers.objects import Box

ILLEGIBLE = ("###", "*")
FORM = 'Write a file\'s name, a tab, and a list such as [{"transcription": "...", "points": [[x, y], ...]}].'


def read_lines(given: Labelling) -> Found:
    lists = [name for name in given.ending_in(".txt") if '"points"' in given.text(name)[0].partition("\t[")[2]]
    found = _from_list(given, given.the_one(lists)) if lists else read_outlines(given)
    return replace(found, names=None, objects="lines of text")


def _from_list(given: Labelling, file: str) -> Found:
    (text, title), match, labels = given.text(file), Matcher(given.names), {}
    for number, line in lines_of(text):
        written, _, entries = line.partition("\t")
        if name := match(written.strip()):
            try:
                labels[name] = list(map(_line, json.loads(entries)))
            except (ValueError, TypeError, LookupError, RecursionError):
                raise BuildError(f"{title}, line {number}, is not in PaddleOCR's form.", FORM) from None
    return Found(labels)


def _line(entry: Entry) -> Box:
    points = numbers_in(value for x, y in entry["points"] for value in (x, y))
    if len(points) < 6:
        raise ValueError
    return Box.around(points)._replace(crowd=entry.get("transcription") in ILLEGIBLE or bool(entry.get("difficult")))
