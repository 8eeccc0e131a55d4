"""Lines of text from PaddleOCR's list, or from any form that has boxes or polygons."""

import json

from toolchain.data.tables import lines_of
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels import read_outlines
from toolchain.kinds.detection.workers.labels.boxes import Drawing, Drawn, numbers_in, on_their_images
from toolchain.kinds.detection.workers.labels.coco import Entry
from toolchain.kinds.detection.workers.objects import Box, Shape

ILLEGIBLE = ("###", "*")
FORM = 'Write a file\'s name, a tab, and a list such as [{"transcription": "...", "points": [[x, y], ...]}].'


def read_lines(given: Labelling) -> Found:
    """Reads the outline of each line of text in each image."""
    lists = [name for name in given.ending_in(".txt") if _is_paddles_list(given, name)]
    found = _from_list(given, given.the_one(lists)) if lists else read_outlines(given)
    return Found(found.labels, objects="lines of text", backgrounds=found.backgrounds)  # text has no classes


def _is_paddles_list(given: Labelling, file: str) -> bool:
    text, _ = given.text(file)
    _, _, entries = text.partition("\t[")
    return '"points"' in entries


def _from_list(given: Labelling, file: str) -> Found:
    text, title = given.text(file)
    match = Matcher(given.names)
    drawings = {}
    for number, line in lines_of(text):
        written, _, entries = line.partition("\t")
        if (name := match(written.strip())) is None:
            continue
        where = f"{title}, line {number}"
        if name in drawings:
            raise BuildError(f"{where}: {name} already has a line.", "Keep one of the two.")
        try:
            drawings[name] = Drawing([Drawn(_line(each), where) for each in json.loads(entries)])
        except (ValueError, TypeError, LookupError, RecursionError):
            raise BuildError(f"{where}, is not in PaddleOCR's form.", FORM) from None
    return on_their_images(Found(drawings), given)


def _line(entry: Entry) -> Box:
    points = numbers_in(value for x, y in entry["points"] for value in (x, y))
    if len(points) < 6:
        raise ValueError
    text = entry.get("transcription")
    shape = Shape(polygons=[points])
    if isinstance(text, str):  # for a pipeline that goes on to read it
        shape["text"] = text
    return Box.around(points)._replace(shape=shape, crowd=text in ILLEGIBLE or bool(entry.get("difficult")))
