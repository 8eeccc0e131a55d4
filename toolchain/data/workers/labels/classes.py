"""Turns what a label says into a class number."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from toolchain.config.text import read_text
from toolchain.data.class_names import plain
from toolchain.data.workers.labels.class_files import colour_map, read_classes
from toolchain.data.workers.labels.found import Found
from toolchain.errors import BuildError, suggest

EXPONENT = r"[eE][+-]\d{1,2}"


class Written(NamedTuple):
    """A label as its file has it."""

    label: str
    place: str


class Classes:
    """A list of names in the model's order."""

    def __init__(self, path: Path, title: str) -> None:
        self.title = title
        self.names = read_classes(path, title)
        self.colours = colour_map(read_text(path, title))
        whole: defaultdict[str, set[int]] = defaultdict(set)
        parts: defaultdict[str, set[int]] = defaultdict(set)
        for number, name in self.names.items():
            whole[plain(name)].add(number)
            for alias in _aliases(name):
                parts[plain(alias)].add(number)
        self._numbers = {name: numbers for name, numbers in (parts | whole).items() if name}

    def number(self, label: str, where: str) -> int:
        if not self.has(label):
            raise BuildError(f"{where}: {label!r} is not in {self.title}. {suggest(plain(label), self._numbers)}")
        fitting = sorted(self._numbers[plain(label)])
        first, *others = [each for each in fitting if self.names[each] == label] or fitting  # "a" is not "A"
        if others:
            raise BuildError(
                f"{where}: {label!r} could be class {first} or {others[0]} of {self.title}.",
                "Give each class a name of its own, or label by number.",
            )
        return first

    def has(self, label: str) -> bool:
        return plain(label) in self._numbers


def _aliases(name: str) -> list[str]:
    """Returns the id and each synonym in a line such as "n01440764 tench, Tinca tinca".

    Only an id is split off at a space, so that "dog" is no alias of "hot dog".
    """
    first, _, rest = name.partition(" ")
    aliases = re.split(r"[,;\t]", name)
    has_id = any(map(str.isdigit, first))
    if has_id:
        aliases += [first, rest, *re.split(r"[,;\t]", rest)]
    return aliases


def numbered(labels: Mapping[str, Written], classes: Classes | None) -> Found:
    """Gives each label its class: the number that it is, that of its name in `classes`, or its name's when sorted."""
    numbers = {name: whole_number(label) for name, (label, _) in labels.items()}
    if classes and (None in numbers.values() or all(classes.has(label) for label, _ in labels.values())):
        return Found({name: classes.number(label, where) for name, (label, where) in labels.items()}, by_name=True)
    words = [name for name, number in numbers.items() if number is None]
    if not words:
        return Found(numbers)
    if len(words) < len(labels):
        label, where = labels[words[0]]
        raise BuildError(
            f"{where}: {label!r} is not a class number, as other labels are.", "Correct it, or set `classes`."
        )
    if not any(character.isalpha() for label, _ in labels.values() for character in re.sub(EXPONENT, "", label)):
        label, where = labels[words[0]]  # sorted as names, 10.000 would come before 2.000
        raise BuildError(f"{where}: {label!r} is not a class number.", "Write whole numbers, or set `classes`.")
    _refuse_two_spellings(labels.values())
    spelt = {name: spelling(label) for name, (label, _) in labels.items()}
    order = {label: number for number, label in enumerate(sorted(set(spelt.values())))}
    return Found({name: order[label] for name, label in spelt.items()}, names=list(order), is_sorted=True)


def _refuse_two_spellings(labels: Iterable[Written]) -> None:
    """Refuses labels that nearly agree. One slip would add a class, and move all that sort after it.

    Single letters may differ only in case.
    """
    first_spellings: dict[str, str] = {}
    for label, where in labels:
        first = first_spellings.setdefault(plain(label).rstrip("."), spelling(label))
        if first != spelling(label) and len(first) > 1:
            raise BuildError(
                f"{where}: {label!r} is nearly {first!r}, as another label has it.",
                "Spell them alike. If they are two classes, set `classes`.",
            )


def spelling(label: str) -> str:
    """Returns a form that is the same for labels that look the same."""
    return unicodedata.normalize("NFC", " ".join(label.split()))


def whole_number(text: str) -> int | None:
    """Reads a whole number. Spreadsheets and data frames write 3 as 3.0 or 3,00, and numpy.savetxt as 3.000e+00."""
    text = text.strip().replace("\u2212", "-")
    if re.fullmatch(rf"[+-]?\d(?:[.,]\d+)?{EXPONENT}", text):
        value = float(text.replace(",", "."))
        return int(value) if value.is_integer() and abs(value) < 1e9 else None
    match = re.fullmatch(r"'?([+-]?\d{1,9})(?:[.,](?:0{1,2}|0{4,}))?", text)
    return int(match[1]) if match else None
