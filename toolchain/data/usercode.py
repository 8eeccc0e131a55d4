"""The user's own `module:function`. Its files are inputs of the step, and so part of the key."""

import importlib
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.code import closure, source_of
from toolchain.engine.files import lay_out
from toolchain.errors import BuildError, suggest

FOLDER = "user-code"


def code_files(root: Path, *references: str | None) -> dict[str, Path]:
    """The project's files that these functions live in or import. Other names are passed over."""
    files: dict[str, Path] = {}
    for module, _, function in (reference.partition(":") for reference in references if reference):
        if function:
            found = closure(module, lambda name: source_of(name, root))
            stem = module.replace(".", "/")
            if f"{stem}.py" not in found and f"{stem}/__init__.py" not in found:
                raise BuildError(f"models.toml names {module}:{function}, but there is no {stem}.py beside it.")
            files |= found
    return dict(sorted(files.items()))


def load_function(reference: str, code: Mapping[str, Path]) -> Callable[..., Any]:
    """The function, wrapped so that its errors name the user's file and line."""
    module_name, _, name = reference.partition(":")
    sys.path.insert(0, str(lay_out(code, Path(FOLDER).absolute())))

    def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            traceback.print_exc()
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if FOLDER in frame.filename]
            where = f" in {own[-1].filename.partition(FOLDER + '/')[2]}, line {own[-1].lineno}" if own else ""
            cure = "It may import numpy, and files of your project." if isinstance(error, ImportError) else ""
            raise BuildError(f"{reference} failed{where}: {type(error).__name__}: {error}", cure) from None

    module = guarded(importlib.import_module, module_name)
    if not callable(getattr(module, name, None)):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise BuildError(f"{module_name} has no function {name!r}. {suggest(name, functions)}")
    return lambda *arguments: guarded(getattr(module, name), *arguments)
