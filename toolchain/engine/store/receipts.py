"""Remembers, for each task, the key that it last had and the files that it put in artifacts/."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from toolchain.engine.files import replacing
from toolchain.records.frozen import Frozen

FORMAT = 2
LONGEST_NAME = 250  # file systems allow 255 bytes, and a letter that is quoted takes up to 12
HASHED = "="  # starts no quoted name


class Receipt(Frozen):
    key: str
    files: list[str]
    needs: list[str] = field(default_factory=list)  # format 1 has none


class Receipts:
    """Keeps one receipt for each task in a folder. A damaged receipt counts as missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, task: str) -> Receipt | None:
        match self._line(self._path(task), 0):
            case {"key": str(key), "files": list(files), **others} if all(map(_is_inside, files)):
                return Receipt(key=key, files=files, needs=others.get("needs", []))
        return None

    def key_parts(self, task: str) -> dict[str, str]:
        """Returns the parts of the task's last key.

        They can be thousands, so they have the file's last line, which is read only to explain a change.
        """
        return dict(self._line(self._path(task), -1).get("ingredients", {}))

    def put(self, task: str, receipt: Receipt, key_parts: Mapping[str, str]) -> None:
        first_line = json.dumps({"format": FORMAT, "task": task, **asdict(receipt)})
        last_line = json.dumps({"ingredients": key_parts})
        with replacing(self._path(task)) as temporary:
            temporary.write_text(f"{first_line}\n{last_line}\n")

    def drop(self, task: str) -> None:
        self._path(task).unlink(missing_ok=True)

    def tasks(self) -> list[str]:
        """Returns the names of the tasks that have a receipt."""
        tasks = []
        for path in self._folder.glob("*.json"):
            if path.stem.startswith(HASHED):
                tasks.append(self._line(path, 0).get("task", ""))
            else:
                tasks.append(unquote(path.stem))
        return sorted(tasks)

    def _path(self, task: str) -> Path:
        name = quote(task, safe="")
        if len(name) > LONGEST_NAME:
            name = HASHED + hashlib.sha256(name.encode()).hexdigest()
        return self._folder / f"{name}.json"

    @staticmethod
    def _line(path: Path, number: int) -> dict[str, Any]:
        with suppress(OSError, ValueError, IndexError), path.open("rb") as file:
            text = file.readlines()[number] if number else file.readline()
            line = json.loads(text)
            if isinstance(line, dict):
                return line
        return {}


def _is_inside(name: object) -> bool:
    return isinstance(name, str) and {"", ".."}.isdisjoint(name.split("/"))
