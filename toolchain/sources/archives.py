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
from toolchain.records.frozen import Frozen

MAX_MEMBERS = 2_000_000
MAX_BYTES = 200 * 10**9
# Photographs and weights hardly compress at all, so a large archive that shrinks this much is something else.
MAX_RATIO = 500
RATIO_APPLIES_FROM = 10**9

# Zip, empty zip, gzip, bzip2 and xz files start with these bytes. A plain tar file has its mark further in.
SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ")
UTF8_FLAG = 0x800

DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError)
# Damaged gzip or bzip2 data raises an OSError without a number. The others come from members' names.
ARCHIVE_ERRNOS = (None, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)

LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}


class Member(Frozen):
    """One file in an archive."""

    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_litter(name: str) -> bool:
    """Says whether a file is one that file managers leave behind, such as ._photo.jpg and Thumbs.db."""
    return any(part.startswith(".") or part.casefold() in LITTER for part in name.split("/"))


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(262)
    return head.startswith(SIGNATURES) or head[257:] == b"ustar"


def unpack(archive: Path, title: str, out: Path, member: str | None = None) -> None:
    """Unpacks everything, or only the file or folder that `member` names, which then lands at the top of `out`."""
    wanted = PurePosixPath(member or "")
    out.mkdir(parents=True, exist_ok=True)
    try:
        names = _extract(archive, title, out, wanted)
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in ARCHIVE_ERRNOS:
            raise  # A full disk, for one, is not the archive's fault.
        reason = str(error).partition("\n")[0].rstrip(":") or "it is cut short"
        raise BuildError(
            f"{title} cannot be unpacked: {reason}.",
            "It must be a whole zip or tar archive without a password. Download or pack it again.",
        ) from None

    if any(out.iterdir()):
        return
    if not member:
        raise BuildError(f"{title} holds no files.")
    cure = suggest(str(wanted), names) if names else ""
    raise BuildError(f"{title} holds no member {str(wanted)!r}. {cure}")


def _extract(archive: Path, title: str, out: Path, wanted: PurePosixPath) -> list[str]:
    """Writes the members at or under `wanted`, and returns the names of all members."""
    names = []
    for member in _members(archive, title):
        name = _safe_name(member.name, title)
        names.append(str(name))
        if is_litter(str(name)) or not name.is_relative_to(wanted):
            continue
        target = out / (name.name if name == wanted else name.relative_to(wanted))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _open(member, title) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file)
    return names


def _members(archive: Path, title: str) -> Iterator[Member]:
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            # A zip file lists its sizes, so all of them are checked before anything is written.
            yield from list(_within_limits(_zip_members(zipped), archive, title))
    else:
        with tarfile.open(archive) as tar:
            yield from _within_limits(_tar_members(tar), archive, title)


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[Member]:
    for entry in zipped.infolist():
        if not entry.filename.endswith(("/", "\\")):
            yield Member(name=_zip_name(entry), size=entry.file_size, open=partial(zipped.open, entry))


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    for entry in tar:
        if not entry.isdir():
            yield Member(name=entry.name, size=entry.size, open=partial(tar.extractfile, entry))


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """Decodes a member's name. macOS and Linux write UTF-8 without the flag that says so."""
    if not entry.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _within_limits(members: Iterator[Member], archive: Path, title: str) -> Iterator[Member]:
    plausible_bytes = max(RATIO_APPLIES_FROM, MAX_RATIO * archive.stat().st_size)
    limit = min(MAX_BYTES, plausible_bytes)
    total = 0
    for count, member in enumerate(members, 1):
        total += member.size
        if total > limit or count > MAX_MEMBERS:
            raise BuildError(
                f"{title} unpacks to more than {limit / 1e9:.0f} GB or {MAX_MEMBERS:,} files, its limit.",
                "If it is sound, unpack it yourself and name the folder.",
            )
        yield member


def _safe_name(raw: str, title: str) -> PurePosixPath:
    name = PurePosixPath(raw.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts or re.match("[A-Za-z]:/", str(name)):
        raise BuildError(f"{title} holds {raw!r}, which points outside the archive.", "Pack it with relative names.")
    return name


def _open(member: Member, title: str) -> IO[bytes]:
    """Opens a member. A link gives the content of the member that it names."""
    try:
        source = member.open()
    except KeyError:
        source = None
    if source is None:
        raise BuildError(f"{title} holds {member.name!r}, a device or a link to elsewhere.", "Pack only plain files.")
    return source
