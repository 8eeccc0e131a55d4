"""Tables of models.toml whose keys name a model's variants."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from toolchain.errors import BuildError, suggest

T = TypeVar("T")


def without_precision(variant: str) -> str:
    return re.sub(r"-(int8|int16|float16|float32)$", "", variant)


def names_of(target: str, variant: str) -> list[str]:
    """Lists the keys that can name a variant, from the narrowest: itself, all its precisions, its chip, its target."""
    stem = without_precision(variant)
    chip = "" if stem == target else stem.partition("-")[2]
    return list(dict.fromkeys(name.lower() for name in (variant, stem, chip, target) if name))


def for_variant(table: Mapping[str, T], target: str, variant: str) -> T | None:
    """Returns the value of the narrowest key that names a variant, if the table has one."""
    return next((table[name] for name in names_of(target, variant) if name in table), None)


def check_keys(where: str, table: Iterable[str], known: Iterable[str]) -> None:
    """Refuses a key that would have no effect."""
    names = list(dict.fromkeys(known))
    for key in table:
        if key not in names:
            cure = suggest(key, names) if names else "Remove it."
            raise BuildError(f"models.toml: {where}: {key!r} names nothing that this applies to. {cure}")


def lower_keys(value: object) -> object:
    return {str(key).lower(): each for key, each in value.items()} if isinstance(value, dict) else value
