"""The classes of each sample: from a table with a column for each, from a list beside its name, or from its boxes."""

import re
from dataclasses import replace

from toolchain.data.tables import lines_of
from toolchain.data.workers.labels.classes import Written, numbered, whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.reading import label_tables, numbered_spans, one_label_each
from toolchain.data.workers.labels.spans import read_spans
from toolchain.data.workers.labels.table import Row, Table, find_table, simplified
from toolchain.data.yes_or_no import means_nothing
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.detection.workers.labels import read_objects

PRESENT = ("1", "true", "yes", "x")
ABSENT = ("0", "-1", "false", "no", "")
LIST_HEADINGS = r"(label|class|classe|tag|category|categorie|target)s?(name|id)?s?\d*"
MOST_BACKGROUNDS = 0.5  # of the images. A classifier's answers cannot show that label files are lost


def read_class_lists(given: Labelling) -> Found:
    """Reads a list of classes for each sample, or a class for each span of a recording."""
    if spans := read_spans(given):
        wanted = {name: [span for span in own if _is_a_class(span.label, given)] for name, own in spans.items()}
        return numbered_spans(wanted, given)
    if given.durations and (given.request.pattern or not label_tables(given)):
        return replace(_from_names(given), objects="labels", shape="classes")
    has_boxes = given.holding("{[", ".json") or given.holding("<", ".xml") or len(given.beside_images(".txt")) > 1
    found = _from_boxes(given) if has_boxes else _from_table(given)
    return replace(found, objects="labels", shape="classes")


def _is_a_class(label: str, given: Labelling) -> bool:
    """Tells a class from a word for no sound of interest, such as `background`, that `classes` leaves out."""
    return given.classes is None or given.classes.has(label) or not means_nothing(label)


def _from_names(given: Labelling) -> Found:
    """Gives each sound the one class that its folder or its name says."""
    written = one_label_each(given)
    found = numbered({name: each for name, each in written.items() if _is_a_class(each.label, given)}, given.classes)
    labels: dict[str, list[int]] = {name: [] for name in written}
    places: dict[int, str] = {}
    for name, number in found.labels.items():
        labels[name] = [given.shifted(number, found, written[name].place)]
        if name in given.used:
            places.setdefault(labels[name][0], written[name].place)
    return replace(found, labels=labels, places=places)


def _from_boxes(given: Labelling) -> Found:
    found = read_objects(given)
    if len(found.backgrounds) > MOST_BACKGROUNDS * len(given.sizes):
        raise BuildError(
            f"{given.title} has no file for most images: {abbreviate(found.backgrounds)}.",
            "Restore those files. Give an image that has no class an empty one.",
        )
    labels = {name: sorted({box.label for box in boxes}) for name, boxes in found.labels.items()}
    return replace(found, labels=labels, backgrounds=())


def _from_table(given: Labelling) -> Found:
    files = label_tables(given)
    if not files:
        raise BuildError(f"{given.title} holds no labels that edgekiln recognises.", "Name a CSV or COCO JSON file.")
    text, title = given.text(given.the_one(files))
    table = find_table(lines_of(text), title, Matcher(given.names), rows=given.request.rows)
    if table is None:
        raise BuildError(
            f"{title} gives a label for none of the dataset's files, such as {given.names[0]}.",
            "Each row needs a file's name, and then its classes or a 0 or 1 for each class.",
        )
    columns = _flag_columns(table)
    found = _from_flags(table, columns, given) if columns else _from_lists(table, given)
    places = {row.name: row.place for row in reversed(table.rows)}
    labels = {}
    first_places: dict[int, str] = {}
    for name, classes in found.labels.items():
        labels[name] = sorted(given.shifted(each, found, places[name]) for each in classes)
        if name in given.used:
            for number in labels[name]:
                first_places.setdefault(number, places[name])
    return replace(found, labels=labels, places=first_places)


def _flag(cell: str) -> bool | None:
    """Reads a cell as yes or no. Returns None for any other text."""
    number = whole_number(cell)
    word = cell.lower() if number is None else str(number)
    if word in PRESENT:
        return True
    if word in ABSENT:
        return False
    return None


def _flag_columns(table: Table) -> list[int]:
    """Returns the columns that each stand for a class, without those of remarks. A table of lists has none."""
    cells = {column: [row.cell(column) for row in table.rows if row.cell(column)] for column in table.value_columns()}
    are_all_flags = all(_flag(cell) is not None for each in cells.values() for cell in each)
    if not table.headings:
        columns = list(range(table.file_columns[-1] + 1, max(cells, default=0) + 1))
        is_even = len({len(row.cells) for row in table.rows}) == 1
        return columns if is_even and are_all_flags and len(columns) > 2 else []
    if not are_all_flags and all(_is_headed_as_list(table, column) for column in cells):
        return []
    columns = [column for column, each in cells.items() if _are_mostly_flags(each)]
    # Where a 0 is written out, an empty column is one for remarks. Otherwise it is a class that no image has.
    if columns and all(_flag(cell) for column in columns for cell in cells[column]):
        columns = [column for column, each in cells.items() if column in columns or not each]
    headed = [column for column in columns if table.heading(column)]
    return columns if len(headed) > 1 else []


def _are_mostly_flags(cells: list[str]) -> bool:
    flags = [cell for cell in cells if _flag(cell) is not None]
    return len(flags) > len(cells) / 2


def _is_headed_as_list(table: Table, column: int) -> bool:
    return re.fullmatch(LIST_HEADINGS, simplified(table.heading(column))) is not None


def _from_flags(table: Table, columns: list[int], given: Labelling) -> Found:
    names = [table.heading(column) for column in columns] if table.headings else []
    if not all(names):
        raise BuildError(
            f"{table.title} has no heading for column {columns[names.index('')] + 1}.",
            "Head the files' column, and each other with the name of its class.",
        )
    present: dict[str, list[int]] = {}
    for row in table.rows:
        own = [position for position, column in enumerate(columns) if _is_present(row, column)]
        if present.setdefault(row.name, own) != own:
            raise BuildError(f"{row.place}: {row.name} already has other classes.", "Keep one of the two lines.")
    if not (names and given.classes):
        return Found(present, names or None)
    numbers = [given.classes.number(name, table.title) for name in names]
    return Found({name: [numbers[at] for at in positions] for name, positions in present.items()}, by_name=True)


def _is_present(row: Row, column: int) -> bool:
    flag = _flag(row.cell(column))
    if flag is None:
        raise BuildError(
            f"{row.place}: column {column + 1} has {row.cell(column)!r}.", "Write 0 or 1, as in the others."
        )
    return flag


def _list_columns(table: Table) -> list[int]:
    """Returns the columns that list classes."""
    columns = [column for column in table.value_columns() if any(row.cell(column) for row in table.rows)]
    headed = [column for column in columns if table.heading(column)]
    if len(headed) < 2:
        return columns
    meant = [column for column in headed if _is_headed_as_list(table, column)]
    if not meant:
        raise BuildError(
            f"{table.title} has {len(headed)} columns that could hold the classes.", "Head the right one `labels`."
        )
    if meant[-1] != headed[-1]:
        return meant
    # Cells past the last heading go on with a list whose commas were not quoted.
    return meant + [column for column in columns if column > headed[-1]]


def _from_lists(table: Table, given: Labelling) -> Found:
    """Reads cells that list classes. Spaces separate them only if nothing else does, and the cell is no class."""
    columns = _list_columns(table)
    rows = [(row, [cell for column in columns if (cell := row.cell(column))]) for row in table.rows]
    has_marks = any(len(cells) > 1 or re.search("[,;|]", "".join(cells)) for _, cells in rows)
    has_row_for_each = len({row.name for row in table.rows}) < len(table.rows)

    def parts(cell: str) -> list[str]:
        keeps_spaces = has_marks or has_row_for_each or (given.classes and given.classes.has(cell))
        separator = "[,;|]" if keeps_spaces else r"\s"
        stripped = [each.strip(" []'\"") for each in re.split(separator, cell)]
        return [each for each in stripped if each]

    lists: dict[str, set[str]] = {row.name: set() for row in table.rows}
    written: dict[str, Written] = {}
    for row, cells in rows:
        for label in (label for cell in cells for label in parts(cell)):
            lists[row.name].add(label)
            written.setdefault(label, Written(label, row.place))
    found = numbered(written, given.classes)
    return replace(found, labels={name: {found.labels[label] for label in own} for name, own in lists.items()})
