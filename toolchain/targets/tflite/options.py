"""The option that every target of a TFLite file has."""

from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.values import AnyCase

IoType = Annotated[
    Annotated[Literal["uint8", "int8"], AnyCase] | None,
    Field(
        description="The type of the file's inputs and outputs. The default is `uint8`, but a full-integer TFLite "
        "source keeps its own."
    ),
]
