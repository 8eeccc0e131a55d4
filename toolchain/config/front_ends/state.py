"""The table of an input that is fed one of the model's own outputs, from the run before."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, JsonValue

from toolchain.config.front_ends.base import InputTable
from toolchain.config.values import Text
from toolchain.records.feed import FeedSettings
from toolchain.records.state import State


def _numbers_in(value: JsonValue) -> Iterator[float]:
    if isinstance(value, list):
        for each in value:
            yield from _numbers_in(each)
    elif isinstance(value, int | float) and math.isfinite(value):
        yield float(value)
    else:
        raise ValueError(f"must be a finite number, or a list of them, and not {value!r}")


def _only_numbers(value: JsonValue) -> JsonValue:
    if not list(_numbers_in(value)):
        raise ValueError("must hold a number")
    return value


class StateTable(InputTable):
    FEEDS: ClassVar[str] = "state"
    MARKS: ClassVar[frozenset[str]] = frozenset({"from"})

    output: Text = Field(alias="from", description="The output whose value this input takes in the next run.")
    initial: Annotated[JsonValue, AfterValidator(_only_numbers)] = Field(
        0,
        description="The input's value at the start of each recording: one number for all its elements, or a list of "
        "them all.",
    )

    def settings(self) -> FeedSettings:
        numbers = tuple(_numbers_in(self.initial))
        state = State(output=self.output, initial=None if numbers == (0,) else numbers)
        return FeedSettings(front_end="state", state=state)
