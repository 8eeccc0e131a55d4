"""Finds the code that a worker runs, without importing it, and hashes what that code means."""

import ast
import hashlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from toolchain.engine.keys.hashes import FileHashes
from toolchain.errors import BuildError

_parsing = threading.Lock()  # ast.parse is not safe in threads in Python 3.11


def import_root(module: str) -> Path:
    """Returns the folder that holds the module's top-level package."""
    spec = importlib.util.find_spec(module.partition(".")[0])
    if spec is None or spec.origin is None:
        raise BuildError(f"The module {module} cannot be found.")
    return Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]


def imports_of(path: Path) -> list[str]:
    """Lists every name that may be a module that this file imports when it runs. Relative ones keep their dots."""
    return _imports_in(parse(path))


def _imports_in(module: ast.Module) -> list[str]:
    # A module with a __getattr__ imports on demand what it shows to type checkers, so those imports count too.
    is_lazy = any(isinstance(each, ast.FunctionDef) and each.name == "__getattr__" for each in module.body)
    names: list[str] = []
    waiting: list[ast.AST] = [module]
    for node in waiting:
        if isinstance(node, ast.If) and _is_for_type_checkers(node) and not is_lazy:
            waiting += node.orelse
        else:  # an expression can hold no import statement
            waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            names += [parent + alias.name for alias in node.names]
    return names


def _is_for_type_checkers(branch: ast.If) -> bool:
    return isinstance(branch.test, ast.Name) and branch.test.id == "TYPE_CHECKING"


class Source(NamedTuple):
    """A module's file."""

    name: str  # relative to its import root
    path: Path
    imports: list[str]  # the names that it imports, each of which may be a module


def source_of(module: str, root: Path, imports: Callable[[Path], list[str]] = imports_of) -> Source | None:
    """Finds a module's file below an import root. Returns None for a name that is no module there."""
    stem = module.replace(".", "/")
    for file in (f"{stem}/__init__.py", f"{stem}.py"):
        if os.path.isfile(f"{root}/{file}"):  # noqa: PTH113 - most names are no module, and need no Path
            path = root / file
            names = [_absolute(imported, file) for imported in imports(path)]
            return Source(name=file, path=path, imports=names)
    return None


def closure(modules: Iterable[str], find: Callable[[str], Source | None]) -> dict[str, Path]:
    """Returns the modules' files and all that they import, by relative name, as far as `find` follows."""
    found: dict[str, Path] = {}
    waiting = list(modules)
    seen = set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])  # importing a module runs its package too
        if source := find(name):
            found[source.name] = source.path
            waiting += source.imports
    return dict(sorted(found.items()))


class Summary(TypedDict):
    """What a key needs of a file of code. It is remembered as JSON."""

    imports: list[str]
    meaning: str  # a hash that ignores comments, docstrings and layout


def summary_of(path: Path) -> Summary:
    module = parse(path)
    meaning = hashlib.sha256(repr(_bare_tree(module)).encode()).hexdigest()
    return Summary(imports=_imports_in(module), meaning=meaning)


class WorkerCode:
    """Finds and hashes the code of workers. It reads each file once, for all the workers that import it."""

    def __init__(self, hashes: FileHashes) -> None:
        self._hashes = hashes
        self._summary = cache(self._current_summary)
        root = cache(import_root)
        self._source = cache(lambda name: source_of(name, root(name.partition(".")[0]), self._imports))
        self._files = cache(self._find_files)
        self._resolved = cache(self._resolve)

    def of(self, *modules: str) -> dict[str, str]:
        """Returns a hash of each file that these modules import from their own packages and ours.

        Locks cover the other packages.
        """
        return {name: self._summary(path)["meaning"] for name, path in self._files(modules).items()}

    def edited(self, *modules: str) -> Path | None:
        """Returns one of the modules' files whose code has changed since `of` hashed it, if there is one."""
        for path in self._files(modules).values():
            if self._current_summary(path)["meaning"] != self._summary(path)["meaning"]:
                return path
        return None

    def libraries(self, *modules: str) -> set[str]:
        """Returns the other top-level packages that the modules' files import, without Python's own."""
        imported: set[str] = set()
        for name in self._files(modules):
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if source := self._source(module):
                imported.update(each.partition(".")[0] for each in source.imports)
        return imported - _packages_of(modules) - sys.stdlib_module_names

    def _current_summary(self, path: Path) -> Summary:
        return self._hashes.derived(path, "code", summary_of)

    def _imports(self, path: Path) -> list[str]:
        return self._summary(path)["imports"]

    def _find_files(self, modules: tuple[str, ...]) -> dict[str, Path]:
        packages = _packages_of(modules)
        return closure(modules, partial(self._resolved, packages))

    def _resolve(self, packages: frozenset[str], name: str) -> Source | None:
        """Returns a module of these packages, with only those of its imports that are such modules too."""
        if name.partition(".")[0] not in packages:
            return None
        source = self._source(name)
        if source is None:
            return None
        own = [each for each in source.imports if each.partition(".")[0] in packages]
        return source._replace(imports=sorted(set(map(self._module_of, own))))

    def _module_of(self, name: str) -> str:
        """Returns the module that an imported name is, or else the one that it is imported from."""
        parent = name.rpartition(".")[0]
        home = self._source(parent) if parent else None
        is_in_plain_module = home is not None and not home.name.endswith("/__init__.py")
        if is_in_plain_module or self._source(name) is None:
            return parent
        return name


def _packages_of(modules: Iterable[str]) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in (*modules, __name__))


def _bare_tree(node: object) -> object:
    """Returns a syntax tree as plain lists and tuples, without docstrings or positions."""
    if isinstance(node, list):
        return [_bare_tree(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        # Newer Pythons add fields that are usually empty. Leaving those out keeps keys equal across them.
        fields = {name: _bare_tree(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return type(node).__name__, fields
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _absolute(name: str, importer: str) -> str:
    """Returns the full name of a module that the file `importer` may have named with leading dots."""
    relative = name.lstrip(".")
    depth = len(name) - len(relative)
    if depth == 0:
        return name
    package = importer.split("/")[:-depth]
    return ".".join([*package, relative])


def parse(path: Path) -> ast.Module:
    try:
        with _parsing:
            return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise BuildError(f"{path}, line {error.lineno}: {error.msg}.", "Correct the Python code.") from None
