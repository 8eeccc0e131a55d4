"""Turns what a label says into a class number."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from toolchain.config.text import read_text
from toolchain.data.listing import folded
from toolchain.data.tables import bare
from toolchain.errors import BuildError, suggest

EXPONENT = r"[eE][+-]\d{1,2}"

Written = tuple[str, str]  # a label, and where it stands


class Classes:
    """A list of names in the model's order: one in each line, with or without its number, or JSON."""

    def __init__(self, path: Path, title: str) -> None:
        self.title = title
        self._numbers: dict[str, int] = {}
        entries = class_entries(read_text(path, title), title)
        # Whole lines go first, so that a class "hot" is not taken for "hot dog".
        for aliases in (
            lambda text: [text],
            lambda text: [*text.split()[:1], *re.split(r"[,;\t]", text), text.partition(" ")[2]],
        ):
            for number, text in entries.items():
                for alias in aliases(text):
                    self._numbers.setdefault(_plain(alias), number)

    def number(self, label: str, where: str) -> int:
        if _plain(label) not in self._numbers:
            raise BuildError(f"{where}: {label!r} is not in {self.title}. {suggest(_plain(label), self._numbers)}")
        return self._numbers[_plain(label)]

    def has(self, label: str) -> bool:
        return _plain(label) in self._numbers


def numbered(labels: Mapping[str, Written], classes: Classes | None) -> tuple[dict[str, int], list[str] | None]:
    """Each label's class. Also the classes' names, if their order had to be assumed."""
    numbers = {name: whole_number(label) for name, (label, _) in labels.items()}
    if classes and (None in numbers.values() or all(classes.has(label) for label, _ in labels.values())):
        return {name: classes.number(*written) for name, written in labels.items()}, None
    words = [name for name, number in numbers.items() if number is None]
    if not words:
        return {name: number for name, number in numbers.items() if number is not None}, None
    if len(words) < len(labels):
        label, where = labels[words[0]]
        raise BuildError(
            f"{where}: {label!r} is not a class number, as other labels are.", "Correct it, or set `classes`."
        )
    if not any(character.isalpha() for label, _ in labels.values() for character in re.sub(EXPONENT, "", label)):
        label, where = labels[words[0]]  # sorted as names, 10.000 would come before 2.000
        raise BuildError(f"{where}: {label!r} is not a class number.", "Write whole numbers, or set `classes`.")
    spelt = {name: unicodedata.normalize("NFC", " ".join(label.split())) for name, (label, _) in labels.items()}
    order = {label: number for number, label in enumerate(sorted(set(spelt.values())))}
    return {name: order[label] for name, label in spelt.items()}, list(order)


def whole_number(text: str) -> int | None:
    """Spreadsheets and data frames write 3 as 3.0 or 3,00, and numpy.savetxt as 3.000e+00."""
    text = text.strip().replace("\u2212", "-")
    if re.fullmatch(rf"[+-]?\d(?:[.,]\d+)?{EXPONENT}", text):
        value = float(text.replace(",", "."))
        return int(value) if value.is_integer() and abs(value) < 1e9 else None
    match = re.fullmatch(r"'?([+-]?\d{1,9})(?:[.,](?:0{1,2}|0{4,}))?", text)
    return int(match[1]) if match else None


def class_entries(text: str, title: str) -> dict[int, str]:
    if text.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(text)
            value = value.get("id2label", value) if isinstance(value, dict) else dict(enumerate(value))
            if all(isinstance(number, int) for number in value.values()) and not all(
                str(key).isdigit() for key in value
            ):
                value = {number: name for name, number in value.items()}  # as torchvision's class_to_idx
            return {int(key): " ".join(name) if isinstance(name, list) else str(name) for key, name in value.items()}
        except (ValueError, TypeError, AttributeError):
            raise BuildError(f"{title} is not a list of classes.", "Write one name in each line.") from None
    lines = [bare(line) for line in text.strip().split("\n")]
    with_numbers = [re.fullmatch(r"(\d{1,6})[\s:,;]+(.+)", line) for line in lines if line]
    pairs: Iterable[tuple[int, str]] = enumerate(filter(None, lines))
    if all(with_numbers):
        pairs = ((int(match[1]), bare(match[2])) for match in with_numbers if match)
    return {number: name for number, name in pairs if name}


def _plain(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split())
