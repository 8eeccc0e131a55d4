"""Writes TOML for messages, and single keys and values for lines that are laid out one by one."""

import re
from collections.abc import Mapping

from toolchain.errors import BuildError


def toml_key(name: str) -> str:
    import tomlkit  # not at the top: most builds write no TOML

    return _checked(tomlkit.key(name).as_string())


def toml_value(value: object) -> str:
    """Returns a value as TOML, on one line."""
    import tomlkit

    return _checked(tomlkit.item(value).as_string())


def toml_document(tables: Mapping[str, object]) -> str:
    import tomlkit

    return _checked(tomlkit.dumps(tables))


def _checked(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise BuildError(f"TOML cannot hold the name {text!a}, which is not UTF-8.", "Rename it.")
    return text
