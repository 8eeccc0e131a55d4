"""The table of an input that is fed one of the model's own outputs, from the run before."""

from typing import ClassVar

from pydantic import Field

from toolchain.config.front_ends.base import InputTable
from toolchain.config.values import Text
from toolchain.records.feed import FeedSettings
from toolchain.records.state import State


class StateTable(InputTable):
    FEEDS: ClassVar[str] = "state"
    MARKS: ClassVar[frozenset[str]] = frozenset({"from"})

    output: Text = Field(alias="from", description="The output whose value this input takes in the next run.")

    def settings(self) -> FeedSettings:
        return FeedSettings(front_end="state", state=State(output=self.output))
