"""Which files a dataset's folder holds, and which of them are samples. Runs in the doit process."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from toolchain.config.text import decode
from toolchain.data.file_kinds import is_array, is_image, is_sound
from toolchain.engine.files import display_path
from toolchain.errors import BuildError
from toolchain.sources.archives import is_litter


def walk(folder: Path) -> dict[str, Path]:
    """Returns the files below a folder in name order. It follows links, and passes over litter such as Thumbs.db."""
    found = {}

    def visit(here: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        for entry in os.scandir(here):
            if is_litter(entry.name):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110 - also false for a link to itself
                raise BuildError(f"{display_path(here / entry.name)} is a link to nothing.", "Restore or remove it.")
            if entry.is_file():
                found[prefix + entry.name] = here / entry.name
            elif entry.is_dir() and (real := Path(entry.path).resolve()) not in ancestors:
                visit(here / entry.name, f"{prefix}{entry.name}/", ancestors | {real})

    try:
        visit(folder, "", frozenset({folder.resolve()}))
    except PermissionError as error:
        raise BuildError(f"{display_path(Path(error.filename))} may not be read.", "Change its permissions.") from None
    return dict(sorted(found.items()))


def named_from_common_folder(paths: list[Path]) -> dict[str, Path]:
    """Names files from the folder that holds them all, so that no name shows where the project is."""
    whole = [Path(os.path.normpath(path)) for path in paths]
    common = os.path.commonpath([path.parent for path in whole]) if whole else ""
    return {name.relative_to(common).as_posix(): path for name, path in zip(whole, paths, strict=True)}


def subset(names: Iterable[str], limit: int | None, seed: int | str) -> list[str]:
    """Returns a seeded choice of names, in the given order. Adding a name replaces at most one of the chosen."""
    every = list(names)
    if limit is None or limit >= len(every):
        return every
    ranked = sorted(every, key=lambda name: hashlib.sha256(os.fsencode(f"{seed}/{name}")).digest())
    chosen = set(ranked[:limit])
    return [name for name in every if name in chosen]


def usable(files: Mapping[str, Path], title: str, *, anything: bool) -> dict[str, Path]:
    """Returns the samples among these files: the images or the sounds, whichever are more, or else the arrays.

    With `anything`, as for a dataset with a loader, every file is a sample.
    """
    if anything:
        chosen = dict(files)
    else:
        images = {name: path for name, path in files.items() if is_image(name, path)}
        sounds = {name: path for name, path in files.items() if is_sound(name)}
        chosen = max(images, sounds, key=len) or {name: path for name, path in files.items() if is_array(name)}
    if not chosen:
        raise BuildError(
            f"{title} holds no images, sounds, texts or arrays.",
            "Put samples there, or correct the dataset's `source`.",
        )
    return chosen


def folded(name: str) -> str:
    """Returns the form in which names are compared. Bytes that are not UTF-8 are read as a text file's would be."""
    if re.search("[\udc80-\udcff]", name):
        with suppress(UnicodeError):
            name = decode(name.encode(errors="surrogateescape")).text
    return unicodedata.normalize("NFC", name).casefold()


def missing(path: Path) -> BuildError:
    return BuildError(f"{display_path(path)} does not exist.", "Correct models.toml. Its paths are relative to it.")
