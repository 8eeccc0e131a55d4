"""The table of an input that always has the same value."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, JsonValue

from toolchain.config.front_ends.base import InputTable
from toolchain.records.source import shape_of_constant


def _rectangular(value: JsonValue) -> JsonValue:
    shape_of_constant(value)
    return value


class ConstantTable(InputTable):
    FEEDS: ClassVar[str] = "a constant"
    MARKS: ClassVar[frozenset[str]] = frozenset({"value"})

    value: Annotated[JsonValue, AfterValidator(_rectangular)] = Field(
        description="The input's value: a number, `true`, `false`, a string, or a list of those. It is folded into "
        "the model, so the built model lacks this input."
    )

    def settings(self) -> None:
        return None
