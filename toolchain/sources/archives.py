"""Unpacks zip and tar archives, as plain files that stay inside their folder."""

import errno
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from toolchain.errors import BuildError, suggest

MAX_MEMBERS = 2_000_000
MAX_BYTES = 200 * 10**9
MAX_RATIO, RATIO_APPLIES_FROM = 500, 10**9  # photographs and weights hardly compress at all

UTF8_FLAG = 0x800
# Damaged gzip or bzip2 data has no number. The others come from members' names.
ARCHIVE_ERRNOS = (None, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)

Member = tuple[str, int, Callable[[], IO[bytes] | None]]

LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}


def is_litter(name: str) -> bool:
    """What file managers leave behind, such as ._photo.jpg and Thumbs.db."""
    return any(part.startswith(".") or part.casefold() in LITTER for part in name.split("/"))


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(262)
    return (
        head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ")) or head[257:] == b"ustar"
    )


def unpack(archive: Path, title: str, out: Path, member: str | None = None) -> None:
    """Everything, or the one file or folder named by `member`, which then lands at the top of `out`."""
    seen = []
    member = member and str(PurePosixPath(member))
    out.mkdir(parents=True, exist_ok=True)
    try:
        for raw, _, opener in _members(archive, title):
            name = _safe_name(raw, title)
            seen.append(str(name))
            if is_litter(str(name)) or (member and not name.is_relative_to(member)):
                continue
            target = out / (name.name if str(name) == member else name.relative_to(member or ""))
            target.parent.mkdir(parents=True, exist_ok=True)
            with _opened(opener, raw, title) as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        RuntimeError,
        UnicodeDecodeError,
        OSError,
    ) as error:
        if isinstance(error, OSError) and error.errno not in ARCHIVE_ERRNOS:
            raise  # such as a full disk, which is not the archive's fault
        reason = str(error).partition("\n")[0].rstrip(":") or "it is cut short"
        raise BuildError(
            f"{title} cannot be unpacked: {reason}.",
            "It must be a whole zip or tar archive without a password. Download or pack it again.",
        ) from None
    if not any(out.iterdir()):
        cure = suggest(member, seen) if member and seen else ""
        raise BuildError(f"{title} holds no {f'member {member!r}' if member else 'files'}. {cure}")


def _members(archive: Path, title: str) -> Iterator[Member]:
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            files = [each for each in zipped.infolist() if not each.filename.endswith(("/", "\\"))]
            listed = ((_zip_name(each), each.file_size, partial(zipped.open, each)) for each in files)
            yield from list(_within_limits(listed, archive, title))  # sizes are known before anything is written
    else:
        with tarfile.open(archive) as tar:
            found = ((each.name, each.size, partial(tar.extractfile, each)) for each in tar if not each.isdir())
            yield from _within_limits(found, archive, title)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so."""
    if not member.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _within_limits(members: Iterator[Member], archive: Path, title: str) -> Iterator[Member]:
    most = min(MAX_BYTES, max(RATIO_APPLIES_FROM, MAX_RATIO * archive.stat().st_size))
    total = 0
    for count, member in enumerate(members, 1):
        total += member[1]
        if total > most or count > MAX_MEMBERS:
            raise BuildError(
                f"{title} unpacks to more than {most / 1e9:.0f} GB or {MAX_MEMBERS:,} files, its limit.",
                "If it is sound, unpack it yourself and name the folder.",
            )
        yield member


def _safe_name(raw: str, title: str) -> PurePosixPath:
    name = PurePosixPath(raw.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts or re.match("[A-Za-z]:/", str(name)):
        raise BuildError(f"{title} holds {raw!r}, which points outside the archive.", "Pack it with relative names.")
    return name


def _opened(opener: Callable[[], IO[bytes] | None], name: str, title: str) -> IO[bytes]:
    try:
        source = opener()  # a link gives the content of the member that it names
    except KeyError:
        source = None
    if source is None:
        raise BuildError(f"{title} holds {name!r}, a device or a link to elsewhere.", "Pack only plain files.")
    return source
