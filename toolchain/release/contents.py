"""Reads a bundle, packed or unpacked, without unpacking or running anything."""

import gzip
import hashlib
import json
import os
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from toolchain.errors import BuildError
from toolchain.records.manifest import SCHEMA, Manifest

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
LONGEST_INDEX = 64 * 2**20
BLOCK = 2**20
# What macOS leaves in a folder or an archive: each kind's name, and how its content starts.
LITTER = {"._": b"\x00\x05\x16\x07", ".DS_Store": b"\x00\x00\x00\x01Bud1"}


def checksum_lines(hashes: Mapping[str, str]) -> str:
    """Returns the text that `sha256sum` writes for these files."""
    return "".join(f"{sha256}  {name}\n" for name, sha256 in hashes.items())


@dataclass
class Contents:
    """What was found in a bundle."""

    path: Path
    hashes: dict[str, str] = field(default_factory=dict)  # of the plain files
    indexes: dict[str, bytes] = field(default_factory=dict)  # the manifest and the checksums
    irregular: dict[str, str] = field(default_factory=dict)  # what else is there, and what it is

    def add(self, name: str, file: IO[bytes]) -> None:
        """Hashes one of its files."""
        if name in self.hashes:
            self.irregular[name] = "a second file of that name"
        start = file.read(LONGEST_INDEX if name in (MANIFEST, SUMS) else BLOCK)
        if name in (MANIFEST, SUMS):
            self.indexes[name] = start
        sha256 = hashlib.sha256(start)
        while block := file.read(BLOCK):
            sha256.update(block)
        self.hashes[name] = sha256.hexdigest()

    def manifest(self) -> Manifest | None:
        """Returns the manifest, unless it is missing or damaged."""
        try:
            written = json.loads(self.indexes[MANIFEST])
            is_undamaged = self.hashes[MANIFEST].encode() in self.indexes.get(SUMS, b"")
            if written["schema"] > SCHEMA and is_undamaged:
                raise BuildError(f"{self.path} has format version {written['schema']}.", "Upgrade edgekiln.")
            return Manifest.from_json(written)
        except (ValueError, LookupError, TypeError, RecursionError):
            return None


def read_bundle(path: Path) -> Contents:
    """Hashes the files of an archive or a folder, and refuses one that is no bundle."""
    if not path.exists():
        raise BuildError(f"{path} does not exist.", "Name a bundle from artifacts/release, or its unpacked folder.")
    contents = Contents(path)
    if not path.is_dir():
        _read_archive(contents)
    elif (path / MANIFEST).exists() or (path / SUMS).exists():
        _read_folder(contents)
    if not contents.indexes:
        raise BuildError(
            f"{path} is not a bundle: it has no {MANIFEST}.",
            "Name a .tar.gz from artifacts/release, or the folder that it unpacks to.",
        )
    return contents


def _is_litter(name: str, file: IO[bytes]) -> bool:
    """Tells whether macOS left this file. It is read only if it has such a name, which nothing in a bundle has."""
    base = name.rpartition("/")[2]
    return any(base.startswith(start) and file.read(len(magic)) == magic for start, magic in LITTER.items())


def _read_folder(contents: Contents) -> None:
    for parent, folders, files in os.walk(contents.path):
        for path in (Path(parent, each) for each in sorted([*folders, *files])):
            name = path.relative_to(contents.path).as_posix()
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                contents.irregular[name] = "not a plain file"
            elif path.is_file():
                with path.open("rb") as file:
                    if not _is_litter(name, file):
                        contents.add(name, file)


def _read_archive(contents: Contents) -> None:
    with contents.path.open("rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"  # browsers may undo the compression
    opener: Any = gzip.open if is_compressed else open
    root = None
    try:
        # Reading past the end marker finds whatever was appended, and makes gzip check its own sum.
        with opener(contents.path, "rb") as stream, tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as tar:
            for member in tar:
                top, _, name = member.name.removeprefix("./").partition("/")
                if member.isdir() and top and ".." not in member.name.split("/"):
                    continue
                packed = tar.extractfile(member) if member.isreg() else None
                if packed and _is_litter(member.name, packed):
                    continue
                root = root or top
                leads_out = any(part in ("", "..") for part in [top, *name.split("/")])
                if top != root or leads_out:
                    contents.irregular[member.name] = "outside the bundle's folder"
                elif packed:
                    contents.add(name, packed)
                else:
                    contents.irregular[name] = "not a plain file"
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BuildError(f"{contents.path} is damaged, or not a bundle: {error}.", "Copy it again.") from None
