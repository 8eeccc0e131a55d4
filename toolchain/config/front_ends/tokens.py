"""The table of an input that is fed the tokens of a text."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from toolchain.config.front_ends.base import FromSamples, InputTable
from toolchain.config.values import AnyCase, Text
from toolchain.records.feed import FeedSettings
from toolchain.records.tokens import Pooling, Role, Tokens

FEWEST_TOKENS = 4  # A pair of texts takes three special ones.
MOST_TOKENS = 8192
KEYS_OF_IDS = ("tokenizer", "length", "pooling")


class TokensTable(FromSamples):
    FEEDS: ClassVar[str] = "text"
    MARKS: ClassVar[frozenset[str]] = frozenset({"role", *KEYS_OF_IDS})

    tokenizer: Text | None = Field(
        None, description="The path or address of a `tokenizer.json`. The default is the one that came with the model."
    )
    length: Annotated[int, Field(ge=FEWEST_TOKENS, le=MOST_TOKENS)] | None = Field(
        None,
        description="The number of tokens in one run, if the model's length is dynamic. A longer text loses its end.",
    )
    pooling: Annotated[Pooling, AnyCase] | None = Field(
        None,
        description="Adds a first output, `embedding`, which is the `mean` of the tokens' vectors, or the vector of "
        "the `cls` token.",
    )
    role: Annotated[Role, AnyCase] | None = Field(
        None,
        description="Which of the tokenizer's results this input takes. Needed only if the input's name does not say.",
    )

    @model_validator(mode="after")
    def _only_ids_have_a_tokenizer(self) -> Self:
        misplaced = [key for key in KEYS_OF_IDS if getattr(self, key)]
        if misplaced and not self.takes_ids:
            raise ValueError(f"`{misplaced[0]}` belongs in the table of the input that takes the ids")
        return self

    @property
    def takes_ids(self) -> bool:
        return self.role in (None, "ids")

    def settings(self) -> FeedSettings:
        tokens = Tokens(role=self.role or "ids")
        return FeedSettings(front_end="tokens", column=self.column, tokens=tokens, length=self.length)


def table_of_ids(feed: Mapping[str, InputTable]) -> TokensTable | None:
    """Returns the table of the input that takes a text's ids, if models.toml has one."""
    return next((table for table in feed.values() if isinstance(table, TokensTable) and table.takes_ids), None)
