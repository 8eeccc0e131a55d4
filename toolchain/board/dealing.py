"""Divides a command line's files among a model's inputs. It imports no numpy, so that `edgekiln run` can use it too."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path


def deal_out(arguments: Sequence[str], names: Sequence[str]) -> dict[str, list[str]] | None:
    """Returns each input's files, or None unless they all get the same number.

    An argument that is written as INPUT=FILE goes to that input. The others go to the remaining inputs in turn.
    """
    columns: dict[str, list[str]] = {name: [] for name in names}
    unnamed = []
    for argument in arguments:
        name, _, file = argument.partition("=")
        if file and name in columns and not Path(argument).exists():
            columns[name].append(file)
        else:
            unnamed.append(argument)
    remaining = [name for name in names if not columns[name]]
    for at, name in enumerate(remaining):
        columns[name] = unnamed[at :: len(remaining)]
    if (unnamed and not remaining) or len({len(each) for each in columns.values()}) > 1:
        return None
    return columns
