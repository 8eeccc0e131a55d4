"""Writes single keys and values of TOML, for messages and for lines that are laid out one by one."""

import re

import tomlkit

from toolchain.errors import BuildError


def toml_key(name: str) -> str:
    return _checked(tomlkit.key(name).as_string())


def toml_value(value: object) -> str:
    """Returns a value as TOML, on one line."""
    return _checked(tomlkit.item(value).as_string())


def _checked(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise BuildError(f"TOML cannot hold the name {text!a}, which is not UTF-8.", "Rename it.")
    return text
