"""Imports a folder's modules under a private name, so that any number of bundles can share a process.

The modules import each other by the names that they were written with, such as `toolchain.board.answers` or a user's
`helpers`. Those names lead into their own folder, and never appear in `sys.modules`.

A bundle's scripts run this file by its path, so it imports nothing of ours.
"""

from __future__ import annotations

import builtins
import hashlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


class IsolatedCode:
    """A folder of modules. `release` tells it from what lay at the same path before."""

    def __init__(self, folder: Path, release: bytes) -> None:
        self.folder = folder.resolve()
        identity = hashlib.sha256(os.fsencode(self.folder) + release).hexdigest()
        self._package = f"_bundle_{identity[:16]}"
        self._names = {path.relative_to(self.folder).with_suffix("").parts[0] for path in self.folder.rglob("*.py")}
        if self._package not in sys.modules:
            sys.meta_path.insert(0, self)
            sys.modules[self._package] = module_from_spec(ModuleSpec(self._package, None, is_package=True))

    def module(self, name: str) -> Any:
        """Imports one of the folder's modules by its dotted name."""
        return self._import(name, fromlist=["__name__"])

    def function(self, reference: str) -> Any:
        """Imports what a `module:name` stands for."""
        module, _, name = reference.partition(":")
        return getattr(self.module(module), name)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Finds a module under the private name. Python asks this for each module that is imported."""
        package, *parts = fullname.split(".")
        if package != self._package or not parts:
            return None
        stem = self.folder.joinpath(*parts)
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if file.is_file():
                own_builtins = {**vars(builtins), "__import__": self._import}
                loader = _Loader(fullname, str(file), own_builtins=own_builtins)
                return spec_from_file_location(fullname, file, loader=loader)
        return ModuleSpec(fullname, None, is_package=True) if stem.is_dir() else None

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Carries out the import statements of the folder's modules."""
        top = name.partition(".")[0]
        if level or top not in self._names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


class _Loader(SourceFileLoader):
    """A loader whose modules have builtins of their own."""

    def __init__(self, fullname: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(fullname, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        """Compiles the source. All bundles' files have one date, so an earlier release's bytecode could seem fresh."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def bundle_code(bundle: Path, folder: str = "_code") -> IsolatedCode:
    """Returns the modules in a folder of this unpacked bundle."""
    manifest = bundle / "manifest.json"
    return IsolatedCode(bundle / folder, manifest.read_bytes() if manifest.is_file() else b"")
