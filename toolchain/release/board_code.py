"""The Python files from which a bundle's are chosen, by their names there."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from toolchain.engine.keys.code import closure, import_root, source_of
from toolchain.records.codec import Files, Symbol

PACKAGE = Path(__file__).parents[1]
PATTERNS = ("board/*.py", "kinds/*/board/*.py", "targets/*/interpreter.py", "targets/*/profiling.py")
RUNTIME = "toolchain/runtime.py"


def board_code(runtime: Path, functions: Iterable[Symbol]) -> Files:
    """A plugin's `functions` bring what they import of their own package."""
    files = {**_ours(), RUNTIME: runtime}
    for module in {each.module for each in functions if not each.startswith(f"{PACKAGE.name}.")}:
        package = module.partition(".")[0]
        root = import_root(module)
        files |= closure([module], lambda name: source_of(name, root) if name.partition(".")[0] == package else None)  # noqa: B023
    return files


@cache
def _ours() -> Files:
    modules = [path for pattern in PATTERNS for path in PACKAGE.glob(pattern)]
    packages = {folder / "__init__.py" for path in modules for folder in path.parents if folder.is_relative_to(PACKAGE)}
    named = {path.relative_to(PACKAGE.parent).as_posix(): path for path in sorted({*modules, *packages})}
    return named | {path.name: path for path in sorted(PACKAGE.glob("release/launchers/*.py"))}
