"""Finds tasks and targets: our own folders, and other packages' entry points."""

import importlib
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from toolchain.bytecode import check_bytecode_of

_all_entry_points = cache(entry_points)  # finding one group's reads those of every package


def discover(package: str, module: str, group: str) -> dict[str, Any]:
    """Returns what is installed, by name: one from each folder of `package`, and one from each entry point.

    A folder's `module` holds it under the module's own name, in capitals.
    """
    root = Path(importlib.import_module(package).__path__[0])
    own = {}
    for name in sorted(path.parent.name for path in root.glob(f"*/{module}.py")):
        imported = importlib.import_module(f"{package}.{name}.{module}")
        own[name] = getattr(imported, module.upper())
    points = _all_entry_points().select(group=group)
    if points:
        check_bytecode_of(point.module.partition(".")[0] for point in points)
    return own | {point.name: point.load() for point in points}
