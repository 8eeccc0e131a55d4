"""The table of an input that always has the same value."""

from typing import ClassVar

from pydantic import Field

from toolchain.config.front_ends.base import InputTable


class ConstantTable(InputTable):
    FEEDS: ClassVar[str] = "a constant"
    MARKS: ClassVar[frozenset[str]] = frozenset({"value"})

    value: bool | int | float = Field(description="Is folded into the model, which then no longer has this input.")

    def settings(self) -> None:
        return None
