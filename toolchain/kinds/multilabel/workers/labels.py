"""The classes of each image: from a table with a column for each, from a list beside its name, or from its boxes."""

import re
from dataclasses import replace

from toolchain.data.tables import lines_of, splittings
from toolchain.data.workers.labels.classes import Written, numbered, whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.reading import label_tables
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels import read_objects

FLAGS = {"0": False, "1": True, "false": False, "true": True, "": False, "-1": False}

Rows = dict[str, tuple[list[str], str]]  # by image: its cells, and where they stand


def read_class_lists(given: Labelling) -> Found:
    if given.holding("{[", ".json") or given.holding("<", ".xml") or len(given.beside_images(".txt")) > 1:
        found = read_objects(given)
        labels = {name: sorted({box.label for box in boxes}) for name, boxes in found.labels.items()}
        return replace(found, labels=labels, objects="labels")
    if not (tables := label_tables(given)):
        raise BuildError(f"{given.title} holds no labels that edgekiln recognises.", "Name a CSV or COCO JSON file.")
    headings, rows = _rows(*given.text(given.the_one(tables)), Matcher(given.names))
    found = _from_flags(headings, rows, given) if _are_flags(headings, rows) else _from_lists(rows, given)
    shifted = {name: [given.shifted(each, found, rows[name][1]) for each in own] for name, own in found.labels.items()}
    return replace(found, labels=shifted, objects="labels")


def _rows(text: str, title: str, match: Matcher) -> tuple[list[str], Rows]:
    """Under the separator with which the first column names most images. Also the heading, if there is one."""
    lines = lines_of(text)
    tables = zip(*(splittings(line) for _, line in lines), strict=True)
    table = max(tables, key=lambda rows: sum(bool(match(cells[0])) * min(len(cells), 2) for cells in rows), default=())
    named = [(match(cells[0]), cells[1:], f"{title}, line {n}") for cells, (n, _) in zip(table, lines, strict=True)]
    return named[0][1] if named and not named[0][0] else [], {
        name: (cells, where) for name, cells, where in named if name
    }


def _flag(cell: str) -> bool | None:
    return FLAGS.get(cell.lower() if (number := whole_number(cell)) is None else str(number))


def _are_flags(headings: list[str], rows: Rows) -> bool:
    widths, cells = {len(cells) for cells, _ in rows.values()}, {cell for each, _ in rows.values() for cell in each}
    return len(widths) == 1 and min(widths) > (1 if headings else 2) and None not in map(_flag, cells)


def _from_flags(headings: list[str], rows: Rows, given: Labelling) -> Found:
    present = {name: [at for at, cell in enumerate(cells) if _flag(cell)] for name, (cells, _) in rows.items()}
    if not (headings and given.classes):
        return Found(present, headings or None)
    numbers = [given.classes.number(name, given.title) for name in headings]
    return Found({name: [numbers[at] for at in columns] for name, columns in present.items()}, by_name=True)


def _from_lists(rows: Rows, given: Labelling) -> Found:
    """Spaces part the labels only where nothing else does, and they are not one of `classes`."""
    has_marks = any(
        len(list(filter(None, cells))) > 1 or re.search("[,;|]", "".join(cells)) for cells, _ in rows.values()
    )

    def parts(cell: str) -> list[str]:
        is_whole = has_marks or (given.classes and given.classes.has(cell))
        return [text for each in re.split("[,;|]" if is_whole else r"\s", cell) if (text := each.strip(" []'\""))]

    lists = {name: [label for cell in cells for label in parts(cell)] for name, (cells, _) in rows.items()}
    written: dict[str, Written] = {label: (label, rows[name][1]) for name, own in lists.items() for label in own}
    numbers, names, by_name = numbered(written, given.classes)
    return Found({name: sorted({numbers[label] for label in own}) for name, own in lists.items()}, names, by_name)
