"""Keeps old bytecode from running under the key of new source.

Python trusts a .pyc file while its source has the same size, and the same mtime to the second. Keys go by content.
"""

import py_compile
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from types import CodeType, ModuleType

CHECKED_HASH = b"\x03\x00\x00\x00"  # the flags of a .pyc file that Python compares with its source's content


def check_bytecode_of(packages: Iterable[str]) -> None:
    """Makes Python import these top-level packages only from bytecode that matches their source."""
    sys.meta_path.insert(0, _Finder(frozenset(packages)))


class _Finder:
    def __init__(self, packages: frozenset[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._packages:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if self._has_checked_bytecode() or self._write_checked_bytecode():
            return super().get_code(fullname)
        return self.source_to_code(self.get_data(self.path), self.path)

    def _has_checked_bytecode(self) -> bool:
        try:
            with Path(cache_from_source(self.path)).open("rb") as file:
                return file.read(8)[4:] == CHECKED_HASH
        except OSError:
            return False

    def _write_checked_bytecode(self) -> bool:
        if sys.dont_write_bytecode:
            return False
        try:
            py_compile.compile(self.path, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
        except (OSError, py_compile.PyCompileError):  # a read-only installation, or an error that importing will raise
            return False
        return True
