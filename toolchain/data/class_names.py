"""Compares the names of classes, which people spell in many ways."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolchain.data.listing import folded
from toolchain.errors import BuildError

MOST_CLASSES = 100_000


def plain(name: str) -> str:
    """Returns the name without differences of letter case, spacing and underscores."""
    return " ".join(folded(unicodedata.normalize("NFKC", name)).replace("_", " ").split())


def as_list(names: Mapping[int, str]) -> list[str]:
    """Returns the names in the order of their numbers, with an empty one in each gap."""
    for number in names:
        if not 0 <= number < MOST_CLASSES:
            raise BuildError(f"A class has the number {number}.", f"Number the classes from 0 to {MOST_CLASSES - 1}.")
    return [names.get(number, "") for number in range(max(names, default=-1) + 1)]


def numbers_among(names: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """Maps the number of each of `names` that is also among `others` to its number there.

    Lists such as ImageNet's repeat some names, and give synonyms after commas. So a name keeps its own number if
    that fits, and takes another only if there is just one, which no other name has kept.
    """
    exact: defaultdict[str, set[int]] = defaultdict(set)  # "a" and "A" may be two classes
    alike: defaultdict[str, set[int]] = defaultdict(set)
    for number, name in enumerate(others):
        for synonym in (name, *name.split(",")):
            exact[synonym.strip()].add(number)
            alike[plain(synonym)].add(number)
    candidates = {number: exact[name] or alike[plain(name)] for number, name in enumerate(names) if plain(name)}
    kept = {number for number, fitting in candidates.items() if number in fitting}
    found = {}
    for number, fitting in candidates.items():
        if number in kept:
            found[number] = number
        elif len(free := fitting - kept) == 1:
            found[number] = free.pop()
    return found
