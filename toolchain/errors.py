"""The one kind of error that is shown to users, without a traceback."""

import difflib
import re
from collections.abc import Iterable

from toolchain.addresses import without_secrets_in


class BuildError(Exception):
    """A cause that names the file or setting at fault, and a cure. An address in either loses its secrets."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(without_secrets_in(f"{cause}\n{cure}".strip()))


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns the cure for a misspelt name: the nearest known one, or else the choices."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from: {abbreviate(choices, 12)}." if choices else "None is defined."


def abbreviate(names: Iterable[str], most: int = 3) -> str:
    """Lists names for a message, and only counts those past the first few."""
    every = list(names)
    listed = ", ".join(every[:most])
    if len(every) > most:
        return f"{listed} and {len(every) - most} more"
    return listed


def summarise(error: BaseException) -> str:
    """Returns another library's exception as a text that is short enough for a message."""
    lines = [line.strip() for line in without_secrets_in(str(error)).splitlines() if line.strip()]
    return f"{type(error).__name__}: {' '.join(lines[:3])}"[:500]


def last_lines(text: str, count: int = 4) -> str:
    """Returns the end of what a program printed, indented, and without colours or progress bars."""
    lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", without_secrets_in(text)).splitlines()
    shown = [line.strip() for line in lines if line.strip() and "%|" not in line]
    return "\n".join(f"  {line[:300]}" for line in shown[-count:])
