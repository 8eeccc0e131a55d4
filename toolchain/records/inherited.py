"""Copies the part of a record that one of its base classes defines. Published JSON is flat, so records inherit."""

from dataclasses import fields
from typing import Any

from toolchain.records.codec import Record


def inherited(record: Record, base: type[Record]) -> dict[str, Any]:
    """Returns the fields that a record has as a `base`, for the constructor of another record that is one too."""
    assert isinstance(record, base)
    return {each.name: getattr(record, each.name) for each in fields(base)}
