"""The table of an input that is fed the tokens of a text."""

from typing import ClassVar

from pydantic import Field

from toolchain.config.front_ends.base import FromSamples
from toolchain.config.values import Text
from toolchain.records.feed import FeedSettings
from toolchain.records.tokens import Tokens


class TokensTable(FromSamples):
    FEEDS: ClassVar[str] = "text"
    MARKS: ClassVar[frozenset[str]] = frozenset({"tokenizer"})

    tokenizer: Text = Field(description="A `tokenizer.json` file.")

    def settings(self) -> FeedSettings:
        return FeedSettings(front_end="tokens", column=self.column, tokens=Tokens(role="ids"))
