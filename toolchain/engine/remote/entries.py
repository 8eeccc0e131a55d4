"""The shared cache's format: a small sealed entry for each key, and files by their SHA-256."""

import re
import time
from dataclasses import asdict, field

from toolchain.engine.checksums import seal, unseal
from toolchain.records.frozen import Frozen

FORMAT = "v1"
ENTRIES = f"{FORMAT}/entries"
BLOBS = f"{FORMAT}/blobs"


class Entry(Frozen):
    key: str
    files: dict[str, str]  # hashes by name
    summary: str
    warnings: list[str]
    written: float = field(default_factory=time.time)

    def encode(self) -> bytes:
        return seal(asdict(self))

    @classmethod
    def decode(cls, data: bytes, key: str) -> "Entry | None":
        """Reads an entry. Returns None if it is damaged, is another key's, or names a file outside its own folder."""
        try:
            entry = cls(**unseal(data))
            is_valid = all(_is_sha256(sha256) and _stays_inside(name) for name, sha256 in entry.files.items())
        except (ValueError, TypeError, AttributeError):
            return None
        if is_valid and entry.files and entry.key == key:
            return entry
        return None


def _is_sha256(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def _stays_inside(name: str) -> bool:
    return {"", ".", ".."}.isdisjoint(name.split("/"))


def entry_name(key: str) -> str:
    return f"{ENTRIES}/{key[:2]}/{key}"


def blob_name(sha256: str) -> str:
    return f"{BLOBS}/{sha256[:2]}/{sha256}"
