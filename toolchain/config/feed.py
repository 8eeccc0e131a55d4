"""[models.X.feed.INPUT]: how one input is fed. The table's keys show which front end it describes."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Discriminator, Tag

from toolchain.config.front_ends.base import ArrayTable, FromSamples, InputTable
from toolchain.config.front_ends.constant import ConstantTable
from toolchain.config.front_ends.picture import PictureTable
from toolchain.config.front_ends.sound import SoundTable
from toolchain.config.front_ends.state import StateTable
from toolchain.config.front_ends.tokens import TokensTable
from toolchain.records.feed import FeedSettings

# The first that a table's keys point to is meant. A picture comes late, since others have a `preset` too.
TABLES: tuple[type[InputTable], ...] = (ConstantTable, StateTable, SoundTable, TokensTable, PictureTable, ArrayTable)


def _kind_of(table: object) -> type[InputTable]:
    if isinstance(table, InputTable):
        return type(table)
    if not isinstance(table, Mapping):
        return ArrayTable  # which then says that it should be a table
    return next((kind for kind in TABLES if kind.is_meant_by(table)), ArrayTable)


def _tag_of(table: object) -> str:
    return f"[{_kind_of(table).FEEDS}]"


def _refuse_mixed_keys(table: object) -> object:
    if not isinstance(table, Mapping):
        return table
    meant = _kind_of(table)
    for key in sorted(table.keys() - meant.key_names()):
        other = next((kind for kind in reversed(TABLES) if key in kind.key_names()), None)
        if other:
            mark = min(table.keys() & meant.key_names(), key=lambda each: each not in meant.MARKS)
            raise ValueError(
                f"`{mark}` is for {meant.FEEDS}, but `{key}` is for {other.FEEDS}. An input is fed in only one way"
            )
    return table


FeedTable = Annotated[
    Annotated[ConstantTable, Tag(f"[{ConstantTable.FEEDS}]")]
    | Annotated[StateTable, Tag(f"[{StateTable.FEEDS}]")]
    | Annotated[SoundTable, Tag(f"[{SoundTable.FEEDS}]")]
    | Annotated[TokensTable, Tag(f"[{TokensTable.FEEDS}]")]
    | Annotated[PictureTable, Tag(f"[{PictureTable.FEEDS}]")]
    | Annotated[ArrayTable, Tag(f"[{ArrayTable.FEEDS}]")],
    Discriminator(_tag_of),
    BeforeValidator(_refuse_mixed_keys),
]


def columns_of(feed: Mapping[str, InputTable]) -> tuple[str, ...]:
    """Returns the names under which these tables look for a sample's files."""
    text = text_column_of(feed)
    names = []
    for name, table in feed.items():
        if isinstance(table, TokensTable) and text:
            names.append(text)
        elif isinstance(table, FromSamples):
            names.append(table.column or name)
    return tuple(dict.fromkeys(names))


def text_column_of(feed: Mapping[str, InputTable]) -> str | None:
    """Returns the name under which these tables look for a text, which is one for all the inputs of its tokens."""
    tables = {name: table for name, table in feed.items() if isinstance(table, TokensTable)}
    columns = [table.column for table in tables.values() if table.column]
    return next(iter(columns or tables), None)


def settings_by_input(feed: Mapping[str, InputTable]) -> dict[str, FeedSettings]:
    """Returns the settings of the inputs that the imported model still has."""
    return {name: settings for name, table in feed.items() if (settings := table.settings())}
