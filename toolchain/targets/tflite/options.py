"""The option that every target of a TFLite file has."""

from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.values import AnyCase

IoType = Annotated[
    Annotated[Literal["uint8", "int8"], AnyCase] | None,
    Field(description="Of the inputs and outputs. `uint8` unless the source is full-integer TFLite."),
]
