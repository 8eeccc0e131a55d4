"""The user's own `module:function`. Its code and its DATA_FILES are inputs of the step, and so part of the key."""

import ast
import glob
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from toolchain.data.confinement import Confinement, UndeclaredReadError
from toolchain.engine.files import copy_files, files_in
from toolchain.engine.keys.code import closure, parse, source_of
from toolchain.errors import BuildError, suggest

FOLDER = "user-code"
DECLARATION = "DATA_FILES"
HOW_TO_DECLARE = f'Name the files that it reads in its module, as in {DECLARATION} = ["costs.csv"].'


def code_files(root: Path, *references: str | None) -> dict[str, Path]:
    """Returns the project's files that these functions live in, import or declare.

    A name that is not of the form `module:function`, such as a built-in decoder's, is passed over.
    """
    files: dict[str, Path] = {}
    for reference in filter(None, references):
        module, _, function = reference.partition(":")
        if not function:
            continue
        found = closure([module], lambda name: source_of(name, root))
        stem = module.replace(".", "/")
        own_file = f"{stem}.py" if f"{stem}.py" in found else f"{stem}/__init__.py"
        if own_file not in found:
            raise BuildError(f"models.toml names {reference}, but there is no {stem}.py beside it.")
        _refuse_unwritten(root, own_file, function)
        files |= found
        for name in found:
            files |= {file: root / file for file in _data_files(root, name)}
    return dict(sorted(files.items()))


def load_function(reference: str, code: Mapping[str, Path]) -> Callable[..., Any]:
    """Imports the user's function. It can then read only its step's inputs, and its errors name the file and line."""
    module_name, _, name = reference.partition(":")
    confinement = Confinement(declared=code.values(), copies=_install(code))

    def guarded(function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            return confinement.call(function, *arguments, **named)
        except UndeclaredReadError as error:
            traceback.print_exc()
            path = error.path.removeprefix(f"{Path(FOLDER).absolute()}/")
            raise BuildError(
                f"{reference} reads or looks for {path}, and a change to that would rebuild nothing.", HOW_TO_DECLARE
            ) from None
        except Exception as error:
            traceback.print_exc()
            raise _explained(reference, error) from None

    module = guarded(importlib.import_module, module_name)
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise BuildError(f"{module_name} has no function {name!r}. {suggest(name, functions)}")

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return guarded(function, *arguments, **named)

    return call


def _refuse_unwritten(root: Path, module: str, function: str) -> None:
    """Refuses a function that only raises NotImplementedError, as the one does that `edgekiln init` leaves."""
    for statement in parse(root / module).body:
        match statement:
            case ast.FunctionDef(name=name, body=[ast.Expr(), ast.Raise(exc=error)] | [ast.Raise(exc=error)]):
                if name == function and error and ast.unparse(error).startswith(NotImplementedError.__name__):
                    raise BuildError(
                        f"{module}, line {statement.lineno}: `{function}` is not written yet.",
                        "Fill it in, or change the line of models.toml that names it.",
                    )


def _data_files(root: Path, module: str) -> Iterator[str]:
    """Yields the files that a module declares, named from the project's root. A pattern is relative to its module."""
    folder = (root / module).parent
    for pattern in _declared(root / module, module):
        names = [os.path.relpath(file, root) for file in _matching(pattern, folder) if "__pycache__" not in file.parts]
        if not names:
            raise BuildError(
                f"{module}: {pattern!r} in {DECLARATION} matches no file.", "Correct it. It is relative to that module."
            )
        if any(name.startswith("../") for name in names):
            raise BuildError(
                f"{module}: {pattern!r} in {DECLARATION} is outside the project.", "Copy it in, or make a link to it."
            )
        yield from names


def _matching(pattern: str, folder: Path) -> Iterator[Path]:
    """Yields the files that a name or a pattern matches, and all those in the folders that it matches."""
    is_name = (folder / pattern).exists()
    for match in [pattern] if is_name else glob.glob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207
        path = folder / match
        if path.is_dir():
            yield from files_in(path).values()
        else:
            yield path


def _declared(path: Path, title: str) -> list[str]:
    """Returns a module's DATA_FILES without running it, since it may need a toolchain."""
    for statement in parse(path).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if name == DECLARATION:
                items = value.elts if isinstance(value, ast.List | ast.Tuple | ast.Set) else [value]
                texts = [each.value for each in items if isinstance(each, ast.Constant) and isinstance(each.value, str)]
                if len(texts) < len(items) or not all(texts):
                    raise BuildError(
                        f"{title}, line {statement.lineno}: {DECLARATION} is not a list of strings.",
                        "Write each name or pattern out, in quotes.",
                    )
                return [text.replace("\\", "/") for text in texts]
    return []


def _install(code: Mapping[str, Path]) -> Path:
    """Copies the files to a folder. Data is then found beside its module, and from the working folder too."""
    for top in {name.partition("/")[0].removesuffix(".py") for name in code if name.endswith(".py")}:
        if top in sys.builtin_module_names or (top in sys.modules and not _is_the_users(sys.modules[top])):
            raise BuildError(
                f"Your module {top} has the name of one that Python or edgekiln uses.",
                f"Rename it, for instance to my_{top}.",
            )
    folder = copy_files(code, Path(FOLDER).absolute())
    sys.path.insert(0, str(folder))
    for top in {name.partition("/")[0] for name in code if not name.endswith(".py")}:
        if not os.path.lexists(top):
            Path(top).symlink_to(folder / top)
    return folder


def _is_the_users(module: ModuleType) -> bool:
    """Tells whether an earlier call has imported it. A folder without an __init__.py has only a path to show that."""
    return FOLDER in repr(getattr(module, "__path__", module))


def _explained(reference: str, error: Exception) -> BuildError:
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if FOLDER in frame.filename]
    where = ""
    if own:
        _, _, file = own[-1].filename.partition(f"{FOLDER}/")
        where = f" in {file}, line {own[-1].lineno}"
    if isinstance(error, ImportError):
        cure = "It may import numpy, OpenCV, Pillow, and files of your project."
    else:  # a library in C may answer a refused read with None, so any error can come of one
        cure = f"It can read only its sample and the files that it declares. {HOW_TO_DECLARE}"
    problem = str(error).replace(f"{Path(FOLDER).absolute()}/", "")
    return BuildError(f"{reference} failed{where}: {type(error).__name__}: {problem}", cure)
