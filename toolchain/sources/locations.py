"""The ways to say where something is."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from toolchain.addresses import without_secrets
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
    address: str  # without the member. A URL is also without its user, password and query, so it may be shown
    scheme: str  # empty for a path
    parts: dict[str, str] = field(repr=False)
    member: str | None  # what follows '#': a file or folder inside an archive
    url: str = field(default="", repr=False)  # with its secrets, only for the request itself

    @property
    def identity(self) -> str:
        """Its name in models.lock."""
        return identity_of(self.url or self.address)

    @property
    def title(self) -> str:
        """Its name for a step, whose key and stored warnings must not depend on where the files lie."""
        is_absolute = not self.scheme and self.address.startswith(("/", "~"))
        name = Path(self.address).name if is_absolute else self.address
        return f"{name}#{self.member}" if self.member else name

    def path(self, root: Path) -> Path:
        return local_path(self.address, root)


def identity_of(url: str) -> str:
    """A URL without its secrets. The user and the query may choose the content, so a digest of them tells it apart."""
    if not url.startswith(("http://", "https://")):
        return url
    public = without_secrets(url)
    if public == url:
        return url
    user = re.match(r"\w+://(?:([^/?:]*)[^/?]*@)?", url)
    chosen_by = f"{(user and user[1]) or ''}?{url.partition('?')[2]}"
    return f"{public} [{hashlib.sha256(chosen_by.encode()).hexdigest()[:12]}]"


def is_remote(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", text) is not None


def parse_location(text: str, root: Path) -> Location:
    address, _, member = text.strip().partition("#")
    if not is_remote(address):
        if member and not local_path(address, root).is_file():  # then '#' is part of a name
            address = text
            member = ""
        return Location(address, "", {}, member.replace("\\", "/").strip("/") or None)
    scheme, _, rest = address.partition("://")
    address = f"{scheme.lower()}://{rest}"
    match = re.fullmatch(FORMS.get(scheme.lower(), ""), address)
    shown = without_secrets(text.strip())
    if match is None:
        raise BuildError(f"{shown} is not an address that edgekiln can fetch.", f"Use a path, {USAGE}.")
    if scheme.lower() in ("http", "https") and not _has_host_and_port(address):
        raise BuildError(
            f"{shown} has no valid host and port.", "In a password, write / as %2F, ? as %3F and # as %23."
        )
    return Location(
        address=without_secrets(address),
        scheme=scheme.lower(),
        parts=match.groupdict(""),
        member=member.strip("/") or None,
        url=address,
    )


def _has_host_and_port(url: str) -> bool:
    """A password with a / in it would be taken for the port, and an HTTP client's error would then quote it."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def local_path(text: str, root: Path) -> Path:
    """Also for a path that was written on Windows."""
    plain = root / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if "\\" not in text or os.path.exists(plain):  # noqa: PTH110 - Path.exists raises for a name that is too long
        return plain
    return root / text.replace("\\", "/")
