"""SHA-256 of files, remembered for as long as the file system vouches that they are unchanged."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.engine.keys.stamps import settle, shows_every_write, signature, signature_in

T = TypeVar("T")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileHashes:
    """Remembers the hashes of files between runs. Losing its file costs only time."""

    def __init__(self, memo: Path) -> None:
        self._memo = memo
        self._known = read_sealed(memo)
        self._used: dict[str, Any] = {}
        self._saved = len(self._known)

    def of(self, path: Path) -> str:
        """Returns a file's SHA-256. The file is read only if it may have changed since it was last hashed."""
        status = path.stat()
        if not shows_every_write(status):
            return sha256_of(path)
        slot = signature_in(status)
        if slot in self._known:
            sha256: str = self._known[slot]
        else:
            settle(path, status)
            sha256 = sha256_of(path)
            if signature(path) != slot:  # it was written meanwhile, so the hash must not be remembered
                return sha256
        self._known[slot] = self._used[slot] = sha256
        return sha256

    def remember(self, path: Path, sha256: str) -> None:
        """Notes the hash of a file that we have just hashed and made read-only."""
        slot = signature(path)
        self._known[slot] = self._used[slot] = sha256

    def derived(self, path: Path, topic: str, derive: Callable[[Path], T]) -> T:
        """Returns `derive(path)`, remembered. It must be a JSON value that depends only on the file's content."""
        slot = f"{topic}:{self.of(path)}"
        value: T = self._known[slot] if slot in self._known else derive(path)
        self._known[slot] = self._used[slot] = value
        return value

    def save(self) -> None:
        # Unused entries may serve a wider selection of tasks, so they go only once they dominate.
        is_mostly_unused = len(self._known) >= 4 * len(self._used) + 10_000
        if is_mostly_unused:
            write_sealed(self._memo, dict(self._used))
        elif len(self._known) != self._saved:
            write_sealed(self._memo, dict(self._known))
