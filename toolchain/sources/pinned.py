"""A download that is checked against models.toml and models.lock, and recorded in the latter."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from toolchain.engine.files import files_in
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.observer import Activity
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen
from toolchain.sources.locations import Location
from toolchain.sources.lockfile import FILE, Lockfile, Pin


class Pinned(Frozen):
    locations: Mapping[str, Location]  # by the folder that each one's files go into
    lockfile: Lockfile
    sha256: str | None = None  # that models.toml expects of one of the files

    def pins(self) -> dict[str, str] | None:
        """Returns the SHA-256 of every file, or None while any location is not pinned."""
        locked = self.lockfile.read()
        hashes: dict[str, str] = {}
        for folder, location in self.locations.items():
            pin = self._pin(location, locked)
            if pin is None:
                return None
            hashes |= {str(PurePosixPath(folder, name)): sha256 for name, sha256 in pin.files.items()}
        return hashes

    def fetch(self, out: Path, activity: Activity) -> None:
        """Downloads every location, refuses content that is not the expected one, and pins the rest."""
        from toolchain.sources.downloads import download  # HTTP clients are slow to import.

        locked = self.lockfile.read()
        for folder, location in self.locations.items():
            pin = self._pin(location, locked)
            (out / folder).mkdir(parents=True, exist_ok=True)
            revision = download(location, out / folder, pin, activity)
            files = files_in(out / folder)
            hashes = {name: sha256_of(path) for name, path in files.items()}
            if self.sha256 and self.sha256 not in hashes.values():
                largest = max(files, key=lambda name: files[name].stat().st_size)
                raise wrong_checksum(location.address, found=hashes[largest], wanted=self.sha256)
            if pin:
                _refuse_changes(location, pin, hashes)
                pin = replace(pin, files=hashes, revision=revision)
            else:
                pin = _first_pin(location, hashes, revision)
            self.lockfile.record(location.identity, pin)

    def _pin(self, location: Location, locked: Mapping[str, Pin]) -> Pin | None:
        """Returns what a location must hold, if that is known. models.toml overrules the lock."""
        pin = locked.get(location.identity)
        if self.sha256 is None:
            return pin
        if pin and self.sha256 in pin.files.values():
            return pin
        if location.scheme == "hf":  # Only a hub has files whose names we cannot know beforehand.
            return None
        return Pin(files={location.file_name: self.sha256})


def wrong_checksum(what: str, found: str, wanted: str) -> BuildError:
    return BuildError(
        f"Wrong checksum: {what} has SHA-256 {found}, but models.toml expects {wanted}.",
        "Check the source. If you trust this file, correct `sha256`.",
    )


def _refuse_changes(location: Location, pin: Pin, hashes: Mapping[str, str]) -> None:
    for name, pinned in pin.files.items():
        if hashes.get(name) != pinned:
            raise BuildError(
                f"{location.address} has changed: {name} has SHA-256 {hashes.get(name)}, but {FILE} pins {pinned}.",
                f"If you trust the new content, delete that source's table from {FILE} and build again.",
            )


def _first_pin(location: Location, hashes: dict[str, str], revision: str | None) -> Pin:
    """Returns the pin of a new source. What a hub states of a model is asked for only this once."""
    pin = Pin(files=hashes, revision=revision)
    if location.scheme != "hf" or location.parts["kind"] not in ("", "model"):
        return pin
    from toolchain.sources.hub import with_statements

    return with_statements(pin, location.parts["repository"])
