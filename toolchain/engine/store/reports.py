"""The files in which a run tells what became of it, such as reports. None is written over a file of the user's."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.engine.files import replacing
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.records.frozen import Frozen

FORMAT = 1


class ReportFile(Frozen):
    name: str  # under artifacts/
    start: str  # a pattern for how ours begin, which tells them from the user's where no record does


class ReportFiles:
    def __init__(self, artifacts: ArtifactsFolder) -> None:
        self._artifacts = artifacts
        self._record = artifacts.state / "accounts.json"
        self.warnings: list[str] = []

    @property
    def written(self) -> list[str]:
        return list(read_sealed(self._record).get("names", ()))

    def is_ours(self, report: ReportFile) -> bool:
        path = self._artifacts.folder / report.name
        if not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace") as file:
            return re.match(report.start, file.read(1024)) is not None

    def write(self, report: ReportFile, text: str) -> None:
        """Writes a report. A file of the user's under its name stays, and a report that was edited is renamed."""
        path = self._artifacts.folder / report.name
        written = self.written
        if path.exists() and not self.is_ours(report):
            if report.name not in written:
                self.warnings.append(f"artifacts/{report.name} is your own, so edgekiln's was not written. Move it.")
                return
            kept = path.rename(_unused_name(path))
            self.warnings.append(f"artifacts/{report.name} was changed by hand, and is now {kept.name}.")
        staging = self._artifacts.state if path.parent == self._artifacts.folder else None
        with replacing(path, staging) as temporary:
            self._artifacts.state.mkdir(exist_ok=True)
            temporary.write_text(text, encoding="utf-8", errors="replace")
        if report.name not in written:
            self._note([*written, report.name])

    def remove(self, reports: Iterable[ReportFile]) -> None:
        """Deletes those of the reports that are ours. This also works on a full disk."""
        ours = [each.name for each in reports if self.is_ours(each)]
        if removed := self._artifacts.remove(ours):
            with suppress(OSError):
                self._note([name for name in self.written if name not in removed])

    def _note(self, names: list[str]) -> None:
        write_sealed(self._record, {"format": FORMAT, "names": names})


def _unused_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.yours-{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not name.exists())
