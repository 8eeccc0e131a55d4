"""The base class of every table of models.toml, and the kinds of number that its keys take."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_boolean)]
NotNegative = Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_boolean)]
Side = Annotated[int, Field(gt=0, le=16_384), BeforeValidator(_not_boolean)]

# For a key that takes one value, or else a list or table of them. Tagged so, it gives one error and not one of each.
ONE = "[one]"
SEVERAL = "[several]"
ONE_OR_SEVERAL = Discriminator(lambda value: SEVERAL if isinstance(value, list | tuple | dict) else ONE)
