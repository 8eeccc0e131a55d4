"""Builds tables of TOML in which each line may have a comment."""

from collections.abc import Mapping

import tomlkit
from tomlkit.items import Item, Table

from toolchain.config.toml_text import toml_key, toml_value


def new_table(comment: str = "") -> Table:
    """Returns a table whose heading is written even if it holds only comments."""
    table = tomlkit.table(is_super_table=False)
    _comment_on(table, comment)
    return table


def table_of(tables: Mapping[str, Table]) -> Table:
    """Returns a table that only holds others, and so has no heading of its own."""
    parent = tomlkit.table(is_super_table=True)
    for name, table in tables.items():
        parent.add(name, table)
    return parent


def put(table: Table, key: str, value: object, comment: str = "") -> None:
    """Adds a line to a table."""
    item = _on_one_line(value)
    _comment_on(item, comment)
    table.add(key, item)


def offer(table: Table, key: str, value: object, comment: str = "") -> None:
    """Adds a line that is commented out, for the user to put to use."""
    line = f"{toml_key(key)} = {_on_one_line(value).as_string()}"
    note(table, f"{line}  # {comment}" if comment else line)


def note(table: Table, text: str) -> None:
    """Adds a line that is only a comment."""
    table.add(tomlkit.comment(text))


def _on_one_line(value: object) -> Item:
    if not isinstance(value, Mapping):
        return tomlkit.value(toml_value(value))  # which refuses a name that TOML cannot hold
    inline = tomlkit.inline_table()
    inline.add(tomlkit.ws(" "))
    for key, each in value.items():
        inline.add(key, _on_one_line(each))
    inline.add(tomlkit.ws(" "))
    return inline


def _comment_on(item: Item, comment: str) -> None:
    """Ends an item's line with a comment. A tensor's name in it may hold characters that TOML forbids there."""
    words = "".join(each if each.isprintable() else " " for each in comment).split()
    if words:
        item.comment(" ".join(words))
        item.trivia.comment_ws = "  "
