"""A download that is checked against models.toml and models.lock, and recorded in the latter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from toolchain.engine.files import files_in
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.observer import Activity
from toolchain.errors import BuildError
from toolchain.sources.locations import Location
from toolchain.sources.lockfile import FILE, Lockfile, Pin


@dataclass(frozen=True)
class Pinned:
    locations: Mapping[str, Location]  # by the folder that each one's files go into
    lockfile: Lockfile
    sha256: str | None = None

    def pins(self) -> dict[str, str] | None:
        locked = self.lockfile.read()
        pins: dict[str, str] = {}
        for folder, location in self.locations.items():
            pin = self._pin(location, locked)
            if pin is None:
                return None
            pins |= {str(PurePosixPath(folder, name)): digest for name, digest in pin.files.items()}
        return pins

    def fetch(self, out: Path, activity: Activity) -> None:
        from toolchain.sources.downloads import download  # HTTP clients are slow to import

        locked = self.lockfile.read()
        for folder, location in self.locations.items():
            pin = self._pin(location, locked)
            (out / folder).mkdir(parents=True, exist_ok=True)
            revision = download(location, out / folder, pin, activity)
            files = files_in(out / folder)
            found = {name: sha256_of(path) for name, path in files.items()}
            if self.sha256 and self.sha256 not in found.values():
                largest = max(files, key=lambda name: files[name].stat().st_size)
                raise wrong_checksum(location.address, found[largest], self.sha256)
            for name, digest in pin.files.items() if pin else ():
                if found.get(name) != digest:
                    raise BuildError(
                        f"{location.address} has changed: {name} has SHA-256 {found.get(name)}, "
                        f"but {FILE} pins {digest}.",
                        f"If you trust the new content, delete that source's table from {FILE} and build again.",
                    )
            self.lockfile.record(location.identity, _new_pin(location, found, revision, pin))

    def _pin(self, location: Location, locked: Mapping[str, Pin]) -> Pin | None:
        pin = locked.get(location.identity)
        if self.sha256 is None or (pin and self.sha256 in pin.files.values()):
            return pin
        # models.toml overrules the lock. Only a hub has files whose names we cannot know beforehand.
        return None if location.scheme == "hf" else Pin({file_name(location): self.sha256})


def _new_pin(location: Location, files: dict[str, str], revision: str | None, earlier: Pin | None) -> Pin:
    """What a hub states of a model is asked for only once."""
    if earlier:
        return replace(earlier, files=files, revision=revision)
    if location.scheme != "hf" or location.parts["kind"] not in ("", "model"):
        return Pin(files, revision)
    from toolchain.sources.hub import with_statements

    return with_statements(Pin(files, revision), location.parts["repository"])


def file_name(location: Location) -> str:
    name = PurePosixPath(location.parts.get("file") or unquote(urlsplit(location.address).path)).name
    return name if name not in ("", "..") else "download"


def wrong_checksum(what: str, found: str, wanted: str) -> BuildError:
    return BuildError(
        f"Wrong checksum: {what} has SHA-256 {found}, but models.toml expects {wanted}.",
        "Check the source. If you trust this file, correct `sha256`.",
    )
