"""models.lock: the SHA-256 of every file that was fetched, so that it can never change unnoticed."""

import re
import threading
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from toolchain.config.text import read_toml_text
from toolchain.engine.files import replacing
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen
from toolchain.sources.locations import identity_of

if TYPE_CHECKING:  # Every build reads the lock, and few write it, so tomlkit is imported only to write.
    from tomlkit.items import Table

FILE = "models.lock"
VERSION = 1
EMPTY = f"""\
# Written by edgekiln; commit it. To take a source's new content, delete its table and build.
version = {VERSION}
"""


class Pin(Frozen):
    """What one source held when it was first fetched."""

    files: dict[str, str]  # each file's SHA-256, by its name
    revision: str | None = None
    license: str | None = None  # as a hub states it
    private: bool = False  # a hub's repository that is not known to be public, so no bundle names it


class Lockfile:
    def __init__(self, root: Path) -> None:
        self._path = root / FILE
        self._mutex = threading.Lock()

    def read(self) -> dict[str, Pin]:
        """Returns the pins by each location's `identity`. Earlier releases wrote whole URLs, with their secrets."""
        return {identity_of(address): pin for address, pin in self._as_written().items()}

    def record(self, address: str, pin: Pin) -> None:
        """Pins a source. The tables of the others stay as they were written, unless their names hold secrets."""
        with self._mutex:
            written = self._as_written()
            wanted = self.read() | {address: pin}
            if wanted == written:
                return
            text = _edited(self._text(), written=written, wanted=wanted)
            with replacing(self._path) as temporary:
                temporary.write_text(text, encoding="utf-8")

    def _text(self) -> str:
        return read_toml_text(self._path, FILE) if self._path.exists() else EMPTY

    def _as_written(self) -> dict[str, Pin]:
        try:
            return _parse(self._text())
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise BuildError(
                f"{FILE} cannot be read: {error}.",
                "Restore it from version control, or delete it to pin afresh.",
            ) from None


@lru_cache(maxsize=1)  # each source's plan reads the lock
def _parse(text: str) -> dict[str, Pin]:
    document = tomllib.loads(text)
    if document.get("version", VERSION) != VERSION:
        raise BuildError(f"{FILE} has format version {document['version']}.", "Upgrade edgekiln to read it.")
    pins = {address: Pin(**table) for address, table in document.get("sources", {}).items()}
    for address, pin in pins.items():
        for name, sha256 in pin.files.items():
            stays_inside = {"", ".."}.isdisjoint(name.split("/"))
            if not stays_inside or not re.fullmatch("[0-9a-f]{64}", sha256):
                raise ValueError(f"the pin of {name!r} in {address} is malformed")
    return pins


def _edited(text: str, *, written: dict[str, Pin], wanted: dict[str, Pin]) -> str:
    """Returns the lock with the wanted pins. They are sorted, since downloads end in any order."""
    import tomlkit

    document = tomlkit.parse(text)
    old_tables = document.get("sources", {})
    tables = tomlkit.table(is_super_table=True)
    for address, pin in sorted(wanted.items()):
        if written.get(address) == pin:
            tables[address] = old_tables[address]
        else:
            tables[address] = _table_of(pin)
    document["sources"] = tables
    return tomlkit.dumps(document).rstrip("\n") + "\n"


def _table_of(pin: Pin) -> "Table":
    import tomlkit

    table = tomlkit.table()
    for key, value in vars(pin).items():
        if value and key != "files":
            table[key] = value
    # Dotted keys keep a source in one table, for the user to delete.
    for name, sha256 in sorted(pin.files.items()):
        table.append(tomlkit.key(["files", name]), sha256)
    return table
