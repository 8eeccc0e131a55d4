"""Named as a doit backend in pyproject.toml, only because doit imports those before it reads dodo.py.

From then on the project's folder is searched first, and a user's toolchain.py would take the place of this package.
"""

from doit.dependency import SqliteDB

__all__ = ["SqliteDB"]
