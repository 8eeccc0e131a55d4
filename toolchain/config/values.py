"""The kinds of text and list that the keys of models.toml take."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from toolchain.errors import suggest

FUNCTION = r"[\w.]+:\w+"


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {wanted}")
        return value

    return AfterValidator(check)


def _known(value: str, noun: str, choices: Iterable[str]) -> str:
    if value not in choices:
        raise ValueError(f"unknown {noun} {value!r}. {suggest(value, choices)}")
    return value


def one_of(noun: str, choices: Iterable[str]) -> AfterValidator:
    """Returns a validator that takes only these choices. `noun` says what they are, for its message."""
    return AfterValidator(lambda value: _known(value, noun, choices))


def function_or_one_of(noun: str, choices: Iterable[str]) -> AfterValidator:
    """Returns a validator that takes a `module:function`, or one of these choices in any letter case."""
    return AfterValidator(lambda text: text if re.fullmatch(FUNCTION, text) else _known(text.lower(), noun, choices))


AnyCase = BeforeValidator(_lower)
OneOrMany = BeforeValidator(_listed)
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Text, ...], OneOrMany]
Name = Annotated[str, _matching(r"\w[\w.+-]{0,63}", "a name of up to 64 letters, digits, '_', '.', '+' and '-'")]
Sha256 = Annotated[str, AnyCase, _matching("[0-9a-f]{64}", "a SHA-256 of 64 hexadecimal digits")]
Function = Annotated[str, _matching(FUNCTION, "of the form module:function")]
