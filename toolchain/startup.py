"""Keeps a user's toolchain.py from taking the place of this package.

doit imports its backends before it puts the project's folder first on the path, so pyproject.toml names one here.
"""

import sys
from pathlib import Path

from doit import dependency


def __getattr__(name: str) -> object:
    """Without such a file this import is undone, since a project may bring its own copy of the package."""
    found = getattr(dependency, name)
    if name == "SqliteDB" and not Path("toolchain.py").is_file():
        for module in (__name__, __package__):
            sys.modules.pop(module, None)
    return found
