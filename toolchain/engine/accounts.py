"""The files in which a run tells what became of it, such as reports. None is written over a file of the user's."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from toolchain.engine.files import replacing
from toolchain.engine.seals import read_sealed, write_sealed
from toolchain.engine.view import View

FORMAT = 1


@dataclass(frozen=True)
class Account:
    name: str  # under artifacts/
    start: str  # a pattern for how ours begin, which tells them from the user's where no record does


class Accounts:
    def __init__(self, view: View) -> None:
        self._view, self._record = view, view.state / "accounts.json"
        self.warnings: list[str] = []

    @property
    def written(self) -> list[str]:
        return list(read_sealed(self._record).get("names", ()))

    def is_ours(self, account: Account) -> bool:
        path = self._view.folder / account.name
        if not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace") as file:
            return re.match(account.start, file.read(1024)) is not None

    def write(self, account: Account, text: str) -> None:
        path, written = self._view.folder / account.name, self.written
        if path.exists() and not self.is_ours(account):
            if account.name not in written:
                self.warnings.append(f"artifacts/{account.name} is your own, so edgekiln's was not written. Move it.")
                return
            kept = path.rename(_unused_name(path))
            self.warnings.append(f"artifacts/{account.name} was changed by hand, and is now {kept.name}.")
        with replacing(path, self._view.state if path.parent == self._view.folder else None) as temporary:
            self._view.state.mkdir(exist_ok=True)
            temporary.write_text(text, encoding="utf-8", errors="replace")
        if account.name not in written:
            self._note([*written, account.name])

    def remove(self, accounts: Iterable[Account]) -> None:
        """Also works on a full disk."""
        if removed := self._view.remove([each.name for each in accounts if self.is_ours(each)]):
            with suppress(OSError):
                self._note([name for name in self.written if name not in removed])

    def _note(self, names: list[str]) -> None:
        write_sealed(self._record, {"format": FORMAT, "names": names})


def _unused_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.yours-{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not name.exists())
