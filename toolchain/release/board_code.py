"""The Python files from which a bundle's are chosen, by their names there."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from toolchain.engine.keys.code import Source, closure, import_root, source_of
from toolchain.records.codec import Files, Symbol

PACKAGE = Path(__file__).parents[1]
PATTERNS = ("board/*.py", "kinds/*/board/*.py", "targets/*/interpreter.py", "targets/*/profiling.py")
RUNTIME = "toolchain/runtime.py"


def board_code(runtime: Path, functions: Iterable[Symbol]) -> Files:
    """Returns our board code with a target's runtime. A plugin's `functions` bring what they import of its package."""
    files = {**_ours(), RUNTIME: runtime}
    for module in {each.module for each in functions if not each.startswith(f"{PACKAGE.name}.")}:
        files |= _with_its_imports(module)
    return files


def _with_its_imports(module: str) -> Files:
    package = module.partition(".")[0]
    root = import_root(module)

    def source_in_package(name: str) -> Source | None:
        return source_of(name, root) if name.partition(".")[0] == package else None

    return closure([module], source_in_package)


@cache
def _ours() -> Files:
    modules = [path for pattern in PATTERNS for path in PACKAGE.glob(pattern)]
    homes = {path.parent for path in modules}
    folders = {folder for home in homes for folder in (home, *home.parents) if folder.is_relative_to(PACKAGE)}
    packages = [folder / "__init__.py" for folder in folders]
    named = {str(path).removeprefix(f"{PACKAGE.parent}/"): path for path in sorted({*modules, *packages})}
    launchers = {path.name: path for path in sorted(PACKAGE.glob("release/launchers/*.py"))}
    return named | launchers
