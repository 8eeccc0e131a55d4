"""Chooses what a bundle holds of a user's code: what the decoder needs, and no data of a metric or a loader.

One module may have all three, with one list of DATA_FILES. It is then shipped without the statements that the decoder
does not need, and with only the files that the decoder is seen to read.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from toolchain.board.arrays import Tensors
from toolchain.board.decoding import Settings, as_decoder
from toolchain.board.isolation import IsolatedCode
from toolchain.board.own_decoder import load_decoder
from toolchain.data.usercode import DECLARATION
from toolchain.engine.files import copy_files
from toolchain.engine.keys.code import closure, source_of
from toolchain.errors import BuildError, abbreviate, summarise
from toolchain.records.codec import Files
from toolchain.release.requests import SettleDecoding, ShippedCode
from toolchain.release.workers.statements import Statement, needed_by, statements_of, with_only

SEPARATE = "Give the decoder a module of its own, whose DATA_FILES names only the files that may be released."


def shipped_code(
    decoder: str, request: SettleDecoding, *, references: Iterable[Tensors], size: tuple[int, int], settings: Settings
) -> ShippedCode:
    """Chooses the files and statements that are shipped. `references` are the float model's final outputs."""
    code = request.decoder_code
    shared = code.keys() & request.private_code.keys()
    disputed = {name for name in shared if not name.endswith(".py")}
    if not disputed:
        return ShippedCode(files=list(code), rewritten={})

    module, _, function = decoder.partition(":")
    sources = _sources({**request.private_code, **code})
    statements = statements_of(sources)
    whole = [each for each in statements if each.file in code.keys() - shared]
    candidates = [each for each in statements if each.file in shared]
    kept = needed_by([function, *(name for each in whole for name in each.uses)], candidates)
    private_names = [each.partition(":")[2] for each in request.private_functions]
    needed_privately = needed_by(private_names, statements, without={function})
    common = {each for each in kept & needed_privately if not each.is_import}

    rewritten = {
        name: with_only(sources[name], (each for each in kept if each.file == name)) for name in shared - disputed
    }
    folder = copy_files(code, Path("trimmed").absolute())
    for name, text in rewritten.items():
        (folder / name).write_text(text, encoding="utf-8")

    readers = _readers(decoder, folder, references=references, size=size, settings=settings)
    for name in disputed:  # OpenCV opens files unseen
        naming = {(each.file, each.lines[0]) for each in kept if _names_only(each, name, disputed)}
        readers.setdefault(name, set()).update(naming)
    used = {name for name in disputed if readers[name]}
    _refuse_shared_reading(decoder, {name: readers[name] for name in used}, common)
    if used != disputed and any(DECLARATION in each.gives for each in kept):
        raise BuildError(f"{decoder} uses a {DECLARATION} that also names files of a metric or a loader.", SEPARATE)

    modules = closure([module], lambda name: source_of(name, folder))
    data = {name for name in code if not name.endswith(".py")} - (disputed - used)
    files = sorted({*modules, *data})
    return ShippedCode(files=files, rewritten={name: rewritten[name] for name in files if name in rewritten})


def _sources(code: Files) -> dict[str, str]:
    return {name: decode_source(path.read_bytes()) for name, path in code.items() if name.endswith(".py")}


def _names_only(statement: Statement, name: str, files: Set[str]) -> bool:
    """Tells whether one of a statement's literals is the end of this file's path, and of no other's."""
    if DECLARATION in statement.gives:
        return False

    def files_ending_in(text: str) -> list[str]:
        return [each for each in files if f"/{each}".endswith(f"/{text.removeprefix('./')}")]

    return any(files_ending_in(text) == [name] for text in statement.texts)


def _readers(
    decoder: str, folder: Path, *, references: Iterable[Tensors], size: tuple[int, int], settings: Settings
) -> dict[str, set[tuple[str, int]]]:
    """Runs the decoder as a bundle does. For each file that it opens, gives the files and lines that led to that."""
    readers: dict[str, set[tuple[str, int]]] = {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path = Path(os.path.realpath(os.fsdecode(arguments[0])))
            if path.is_relative_to(code.folder):
                readers.setdefault(path.relative_to(code.folder).as_posix(), set()).update(_callers(code.folder))

    code = IsolatedCode(folder, b"")
    sys.addaudithook(note)
    try:
        decode = as_decoder(load_decoder(code, decoder))
        for outputs in references:
            decode(outputs, *size, settings)
    except Exception as error:
        problem = f"{decoder} does not run without the metric or loader in its module: {summarise(error)}"
        raise BuildError(problem.replace(f"{folder}/", ""), SEPARATE) from None
    return readers


def _callers(folder: Path) -> Iterator[tuple[str, int]]:
    """Yields the file and the line of each call on the stack that was made in this folder."""
    frame = sys._getframe().f_back
    while frame:
        file = Path(frame.f_code.co_filename)
        if file.is_relative_to(folder):
            yield file.relative_to(folder).as_posix(), frame.f_lineno
        frame = frame.f_back


def _refuse_shared_reading(decoder: str, readers: Mapping[str, Set[tuple[str, int]]], common: Set[Statement]) -> None:
    """Refuses files that are read by code which also serves a metric or a loader, since they may be theirs."""
    doubtful = [
        name
        for name, places in sorted(readers.items())
        if any(file == each.file and line in each.lines for file, line in places for each in common)
    ]
    if doubtful:
        raise BuildError(
            f"{decoder} reads {abbreviate(doubtful)} through code that a metric or a loader also uses, so it is not "
            "clear what may go into the bundle.",
            SEPARATE,
        )
