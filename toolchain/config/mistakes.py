"""Turns pydantic's findings into sentences about the user's file."""

import re
from collections.abc import Sequence
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolchain.errors import suggest

TABLE = "should be a table"
LIST = "should be a list"
PLAIN_WORDS = {
    "model_type": TABLE,
    "dict_type": TABLE,
    "tuple_type": LIST,
    "too_short": "should not be empty",
}


def describe(file: str, error: ValidationError, document: type[BaseModel]) -> str:
    """Returns a line for each mistake that pydantic found in a file whose type is `document`."""
    findings = error.errors()
    # A misspelt key also leaves the right one missing, and a bad item can leave its list empty.
    specific = [finding for finding in findings if finding["type"] not in ("missing", "too_short")]
    return "\n".join(f"{file}: {_sentence(finding, document)}" for finding in specific or findings)


def _sentence(finding: ErrorDetails, document: type[BaseModel]) -> str:
    # A part in brackets is no key, but the tag of a union's member.
    path = [part for part in finding["loc"] if isinstance(part, str) and not re.fullmatch(r"\[.+\]", part)]
    table = f"[{'.'.join(path[:-1])}]" if len(path) > 1 else "the file"
    match finding["type"]:
        case "extra_forbidden":
            return f"unknown key {path[-1]!r} in {table}. {suggest(path[-1], _keys_at(document, path[:-1]))}"
        case "missing":
            return f"{table} needs `{path[-1]}`."
        case "value_error":
            message = str(finding["ctx"]["error"])
        case other:
            message = PLAIN_WORDS.get(other, finding["msg"].removeprefix("Input "))
            if other != "too_short":
                message += f", not {finding['input']!r:.60}"
    if not message.endswith(("?", ".")):
        message += "."
    return f"{'.'.join(path)}: {message}"


def _keys_at(kind: object, path: Sequence[str]) -> list[str]:
    """Returns the keys that the table at `path` takes, in a value of the type `kind`."""
    if get_origin(kind) is dict:
        return _keys_at(get_args(kind)[1], path[1:])
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        if path:
            return _keys_at(kind.model_fields[path[0]].annotation, path[1:])
        return [field.alias or name for name, field in kind.model_fields.items()]
    return [key for option in get_args(kind) for key in _keys_at(option, path)]
