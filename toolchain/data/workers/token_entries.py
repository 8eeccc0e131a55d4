"""Describes a contract's token inputs to board code, as a bundle's manifest does."""

from collections.abc import Sequence

from toolchain.board.entries import TensorEntry
from toolchain.records.contract import Input


def token_entries(inputs: Sequence[Input]) -> list[TensorEntry]:
    return [
        TensorEntry(name=each.name, shape=each.shape, dtype=each.dtype, tokens=dict(each.tokens.to_json()))
        for each in inputs
        if each.tokens
    ]
