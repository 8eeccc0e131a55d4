"""Writes Python values as C source."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

LINE_WIDTH = 120
INDENT = "    "
INTEGERS_IN_A_LINE = 24


class Code(str):
    """Text that is C already, such as the name of an enumerator."""


def literal(value: object) -> str:
    """Writes a number, a text, a sequence or a structure. A mapping's members that are None are left at zero."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, Mapping):
        return _braced([f".{name} = {literal(each)}" for name, each in value.items() if each is not None])
    if isinstance(value, Sequence):
        return _braced([literal(each) for each in value])
    raise TypeError(f"C has no literal for {value!r}")


def array(element_type: str, elements: Sequence[object]) -> Code | None:
    """Writes an array without a name, for a member that points to one. C has no empty array."""
    if not elements:
        return None
    return Code(f"({element_type} const[]){literal(elements)}")


def pointer(structure_type: str, members: Mapping[str, object]) -> Code:
    """Writes the address of a structure without a name."""
    return Code(f"&(const {structure_type}){literal(members)}")


def double(value: float) -> Code:
    """Writes a number with all its digits, for one that decides how a size is rounded."""
    return Code(repr(float(value)))


def enumerator(*words: str) -> Code:
    """Names one of the library's constants."""
    return Code("_".join(("ek", *words)).upper())


def numbers(values: Iterable[float]) -> Code:
    """Writes a long list of numbers, with many in each line."""
    text = ", ".join(map(literal, values))
    lines = textwrap.wrap(text, LINE_WIDTH - len(INDENT), break_on_hyphens=False)
    return _block(lines)


def integers(values: Sequence[int]) -> Code:
    """Does what `numbers` does, quickly enough for millions."""
    rows = (values[start : start + INTEGERS_IN_A_LINE] for start in range(0, len(values), INTEGERS_IN_A_LINE))
    return _block([",".join(map(str, row)) + "," for row in rows])


def identifier(name: str) -> str:
    """Makes the prefix of a model's names in C. It never starts as the library's own names do."""
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    spelt = "".join(each if each.isascii() else f"u{ord(each):x}" for each in unaccented)
    prefix = re.sub(r"[^a-z0-9]+", "_", spelt.lower())
    if re.match(r"[0-9_]|ek(_|$)", prefix):
        return f"model_{prefix.lstrip('_')}"
    return prefix


def _string(text: str) -> str:
    """Returns a C string literal. All that could end the text, or form a trigraph, gets an octal escape."""
    data = text.encode(errors="replace")
    spelt = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data)
    return f'"{"".join(spelt)}"'


def _float(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if np.isnan(single):
        return "NAN"
    if np.isinf(single):
        return "INFINITY" if single > 0 else "-INFINITY"
    return f"{single!s}f"


def _braced(members: list[str]) -> str:
    in_one_line = "{" + (", ".join(members) or "0") + "}"
    if len(in_one_line) <= 2 * LINE_WIDTH // 3 and "\n" not in in_one_line:
        return in_one_line
    return _block([f"{member}," for member in members])


def _block(lines: list[str]) -> Code:
    return Code("{\n" + textwrap.indent("\n".join(lines), INDENT) + "\n}")
