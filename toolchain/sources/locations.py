"""The ways to say where something is."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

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


@dataclass(frozen=True, kw_only=True)
class Location:
    """A parsed `source`: a path, or an address to download."""

    address: str  # without the member. A URL is also without its user, password and query, so it may be shown
    scheme: str  # empty for a path
    parts: dict[str, str] = field(repr=False)  # the named groups of its pattern in FORMS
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

    @property
    def file_name(self) -> str:
        """The name under which its download is stored."""
        path = self.parts.get("file") or unquote(urlsplit(self.address).path)
        name = PurePosixPath(path).name
        return "download" if name in ("", "..") else name

    def path(self, root: Path) -> Path:
        return local_path(self.address, root)


def identity_of(url: str) -> str:
    """Returns a URL without its secrets. The user and the query may choose the content, so their hash is added."""
    if not url.startswith(("http://", "https://")):
        return url
    public = without_secrets(url)
    if public == url:
        return url
    login = re.match(r"\w+://([^/?:]*)[^/?]*@", url)
    user = login[1] if login else ""
    query = url.partition("?")[2]
    sha256 = hashlib.sha256(f"{user}?{query}".encode()).hexdigest()
    return f"{public} [{sha256[:12]}]"


def is_remote(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", text) is not None


def parse_location(text: str, root: Path) -> Location:
    """Parses a `source` of models.toml, whose paths are relative to `root`."""
    address, _, member = text.strip().partition("#")
    if not is_remote(address):
        if member and not local_path(address, root).is_file():  # Then '#' is part of a name.
            address = text
            member = ""
        member = member.replace("\\", "/").strip("/")
        return Location(address=address, scheme="", parts={}, member=member or None)

    scheme, _, rest = address.partition("://")
    scheme = scheme.lower()
    address = f"{scheme}://{rest}"
    match = re.fullmatch(FORMS.get(scheme, ""), address)
    shown = without_secrets(text.strip())
    if match is None:
        raise BuildError(f"{shown} is not an address that edgekiln can fetch.", f"Use a path, {USAGE}.")
    if scheme in ("http", "https") and not _has_host_and_port(address):
        raise BuildError(
            f"{shown} has no valid host and port.", "In a password, write / as %2F, ? as %3F and # as %23."
        )
    return Location(
        address=without_secrets(address),
        scheme=scheme,
        parts=match.groupdict(""),
        member=member.strip("/") or None,
        url=address,
    )


def _has_host_and_port(url: str) -> bool:
    """Says whether a URL's host and port are valid.

    A password with a / in it would be taken for the port, and an HTTP client's error would then quote it.
    """
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def local_path(text: str, root: Path) -> Path:
    """Returns the path that a setting names, even if it was written on Windows."""
    plain = root / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if "\\" not in text or os.path.exists(plain):  # noqa: PTH110 - Path.exists raises for a name that is too long
        return plain
    return root / text.replace("\\", "/")
