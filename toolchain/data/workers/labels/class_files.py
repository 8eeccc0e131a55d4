"""Reads a list of class names: lines with or without numbers, JSON, a YOLO data.yaml, or CVAT's labelmap.txt."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from toolchain.config.text import read_decoded
from toolchain.config.yaml_text import parse_yaml
from toolchain.data.tables import bare, lines_of
from toolchain.errors import BuildError

FORMS = "Write one name in each line, or give JSON or YAML with a list of `names`."
NUMBERED_LINE = r"(?P<number>\d{1,6})(?P<separator>\s*[:,;\t][\s:,;]*|\s+)(?P<name>.+)"
DISTINCT = 2 / 3  # of what follows the numbers. With less it is a unit, as in "20 kmh" and "30 kmh"

Colour = tuple[int, int, int]


def read_classes(path: Path, title: str, count: int | None = None) -> dict[int, str]:
    """Returns the names by number. The model's `count` of classes helps to tell a line's number from its name."""
    decoded = read_decoded(path, title)
    entries = class_entries(decoded.text, title, count)
    if decoded.is_guess:
        refuse_guessed(entries.values(), title)
    return entries


def refuse_guessed(texts: Iterable[str], title: str) -> None:
    """Refuses text from a file whose encoding had to be guessed, unless every encoding would give the same."""
    if doubtful := next((text for text in texts if not text.isascii()), None):
        raise BuildError(
            f"{title} is not in UTF-8, so it is only a guess that it says {doubtful!r}.", "Save it as UTF-8."
        )


def class_entries(text: str, title: str, count: int | None = None) -> dict[int, str]:
    if legend := colour_map(text):
        return dict(enumerate(legend.values()))
    try:
        if text.lstrip().startswith(("{", "[")):
            return _from_structure(json.loads(text))
        if re.search(r"^names *:", text, re.MULTILINE) or title.lower().endswith((".yaml", ".yml")):
            return _from_structure(parse_yaml(text, title))
    except (ValueError, TypeError, RecursionError) as error:
        where = f": see line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise BuildError(f"{title} is not a list of classes{where}.", FORMS) from None
    return _from_lines(text, count)


def colour_map(text: str) -> dict[Colour, str]:
    """Returns the names in CVAT's labelmap.txt by their colours, in order. Any other text has none."""
    rows = [re.fullmatch(r"([^:]+):(\d+),(\d+),(\d+):.*:.*", line) for _, line in lines_of(text)]
    if not all(rows):
        return {}
    return {(int(row[2]), int(row[3]), int(row[4])): row[1] for row in rows if row}


def _from_structure(value: object) -> dict[int, str]:
    match value:
        case {"id2label": dict(inner)} | {"names": dict(inner) | list(inner)}:
            return _from_structure(inner)
        case list():
            return dict(enumerate(map(_name, value)))
        case dict() if all(str(key).isdigit() for key in value):
            return {int(key): _name(name) for key, name in value.items()}
        case dict() if all(isinstance(number, int) for number in value.values()):
            return {number: name for name, number in value.items()}  # as torchvision's class_to_idx
    raise TypeError


def _name(value: object) -> str:
    if isinstance(value, dict):
        raise TypeError
    if isinstance(value, list):
        return " ".join(value)
    return "" if value is None else str(value)


def _from_lines(text: str, count: int | None) -> dict[int, str]:
    lines = list(filter(None, map(bare, text.split("\n"))))
    matches = [re.fullmatch(NUMBERED_LINE, line) for line in lines]
    has_heading = len(lines) > 2 and not matches[0] and all(matches[1:]) and re.search("[,;\t]", lines[0])
    if has_heading:
        del matches[0]
    numbered = [match for match in matches if match]
    if len(numbered) < len(matches) or _start_with_amounts(numbered, count):
        return dict(enumerate(lines))
    return {int(match["number"]): name for match in numbered if (name := bare(match["name"]))}


def _start_with_amounts(lines: list[re.Match[str]], count: int | None) -> bool:
    """Tells whether the numbers that start these lines are part of the names."""
    numbers = {int(line["number"]) for line in lines}
    if len(numbers) < len(lines):
        return True
    if not lines or numbers == set(range(len(lines))) or any(line["separator"].strip(" ") for line in lines):
        return False
    return len(lines) == count or len({line["name"] for line in lines}) <= DISTINCT * len(lines)
