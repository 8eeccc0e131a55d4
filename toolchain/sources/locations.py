"""The ways to say where something is."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from toolchain.errors import BuildError

FORMS = {
    "https": r"https://[^/\s]+(/.*)?",
    "http": r"http://[^/\s]+(/.*)?",
    "hf": r"hf://((?P<kind>model|dataset|space)s/)?+(?P<repository>[\w.-]+/[\w.-]+)"
    r"(@(?P<revision>refs/(pr|convert)/[^/\s]+|[^/\s]+))?(/(?P<file>.+))?",
    "pypi": r"pypi://(?P<requirement>\w[\w.-]*==[\w.!+]+)/(?P<file>.+)",
    "keras": r"keras://(?P<application>\w+)(\?(?P<query>.*))?",
}
USAGE = "https://host/file, hf://[datasets/]owner/name[@revision][/file], pypi://name==version/file or keras://Name"


@dataclass(frozen=True)
class Location:
    address: str  # as written, without the member
    scheme: str  # empty for a path
    parts: dict[str, str]
    member: str | None  # what follows '#': a file or folder inside an archive

    def path(self, root: Path) -> Path:
        return local_path(self.address, root)


def is_remote(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", text) is not None


def parse_location(text: str, root: Path) -> Location:
    address, _, member = text.strip().partition("#")
    if not is_remote(address):
        if member and not local_path(address, root).is_file():  # then '#' is part of a name
            address, member = text, ""
        return Location(address, "", {}, member.replace("\\", "/").strip("/") or None)
    scheme, _, rest = address.partition("://")
    address = f"{scheme.lower()}://{rest}"
    match = re.fullmatch(FORMS.get(scheme.lower(), ""), address)
    if match is None:
        raise BuildError(f"{text} is not an address that edgekiln can fetch.", f"Use a path, {USAGE}.")
    return Location(address, scheme.lower(), match.groupdict(""), member.strip("/") or None)


def local_path(text: str, root: Path) -> Path:
    """Also for a path that was written on Windows."""
    plain = root / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if "\\" not in text or os.path.exists(plain):  # noqa: PTH110 - Path.exists raises for a name that is too long
        return plain
    return root / text.replace("\\", "/")
