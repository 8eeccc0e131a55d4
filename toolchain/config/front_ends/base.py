"""What the tables of [models.X.feed.INPUT] have in common."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from toolchain.config.section import Section
from toolchain.config.values import Text
from toolchain.records.feed import FeedSettings


class InputTable(Section):
    FEEDS: ClassVar[str]  # what it feeds its input, for messages: "a picture"
    MARKS: ClassVar[frozenset[str]]  # the keys that show a table to be of this front end

    @classmethod
    def is_meant_by(cls, table: Mapping[str, object]) -> bool:
        return not cls.MARKS.isdisjoint(table)

    @classmethod
    def key_names(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}

    def settings(self) -> FeedSettings | None:
        """Returns what the step that settles the contract is told, or None for what is no input by then."""
        raise NotImplementedError


class FromSamples(InputTable):
    """The table of an input that one of a sample's files feeds."""

    column: Text | None = Field(
        None,
        description="For samples with several files, the folder or the list's column that feeds this input. The "
        "default is the one with the input's name, or else the one at the input's position.",
    )


class ArrayTable(FromSamples):
    FEEDS: ClassVar[str] = "an array"
    MARKS: ClassVar[frozenset[str]] = frozenset()

    def settings(self) -> FeedSettings:
        return FeedSettings(front_end="array", column=self.column)
