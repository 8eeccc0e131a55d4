"""artifacts/: copies of stored results, and a receipt for each step that put them there."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from toolchain.engine.digests import Digests
from toolchain.engine.files import replacing
from toolchain.engine.graph import DIST, Node, Result
from toolchain.engine.keys import Ingredients


class View:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / ".state"
        self.digests = Digests(self.state / "digests.json")
        self._receipts = self.state / "receipts"

    def receipt(self, task: str) -> dict[str, Any]:
        """Its `key` and its `files`."""
        return self._receipt_line(task, 0)

    def ingredients(self, task: str) -> dict[str, str]:
        """These can be thousands, so they have the receipt's last line, which is read only to explain a change."""
        return dict(self._receipt_line(task, -1).get("ingredients", {}))

    def tasks(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self._receipts.glob("*.json"))

    def log(self, task: str) -> Path:
        return self.folder / "logs" / f"{task.replace(':', '/')}.log"

    def published(self, node: Node, result: Result) -> dict[str, Path]:
        """The result's files that belong here, by their names here."""
        if node.folder is None:
            return {}
        return {f"{node.folder}/{name}": blob for name, blob in result.under(DIST).items()}

    def damaged(self, node: Node, result: Result) -> list[str]:
        return [name for name, blob in self.published(node, result).items() if not self._holds(name, blob)]

    def publish(self, node: Node, result: Result, ingredients: Ingredients) -> None:
        files = self.published(node, result)
        self.remove([name for name in self.receipt(node.name).get("files", []) if name not in files])
        # The receipt goes first, so that no file is ever here without one.
        lines = {"key": ingredients.key, "files": list(files)}, {"ingredients": ingredients.spelled_out()}
        with replacing(self._receipt_path(node.name)) as temporary:
            temporary.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        for name in self.damaged(node, result):
            # A copy, never a link: editing an artifact must not reach the store.
            with replacing(self.folder / name, staging=self.state) as temporary:
                shutil.copyfile(files[name], temporary)

    def withdraw(self, task: str) -> list[str]:
        """Removes the files that a task put here, and names those that there were."""
        return self.remove(self.receipt(task).get("files", []))

    def forget(self, task: str) -> None:
        self._receipt_path(task).unlink(missing_ok=True)

    def remove(self, names: list[str]) -> list[str]:
        present = [name for name in names if (self.folder / name).is_file()]
        for name in present:
            (self.folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()
        return present

    def _holds(self, name: str, blob: Path) -> bool:
        path = self.folder / name
        return path.is_file() and self.digests.of(path) == blob.name

    def _receipt_line(self, task: str, number: int) -> dict[str, Any]:
        with suppress(OSError, ValueError, IndexError), self._receipt_path(task).open("rb") as file:
            if isinstance(line := json.loads(file.readlines()[number] if number else file.readline()), dict):
                return line
        return {}

    def _receipt_path(self, task: str) -> Path:
        return self._receipts / f"{quote(task, safe='')}.json"
