"""artifacts/: copies of stored results, and a receipt for each step that put them there."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from toolchain.engine.digests import Digests
from toolchain.engine.files import read_note, replacing, write_json
from toolchain.engine.graph import DIST, Node, Result
from toolchain.engine.keys import Ingredients


class View:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / ".state"
        self.digests = Digests(self.state / "digests.json")
        self._receipts = self.state / "receipts"

    def receipt(self, task: str) -> dict[str, Any]:
        return read_note(self._receipt_path(task))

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

    def publish(self, node: Node, result: Result, key: str, ingredients: Ingredients) -> None:
        files = self.published(node, result)
        self.remove([name for name in self.receipt(node.name).get("files", []) if name not in files])
        # The receipt goes first, so that no file is ever here without one.
        receipt = {"key": key, "files": list(files), "ingredients": ingredients}
        write_json(self._receipt_path(node.name), receipt, indent=None)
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

    def _receipt_path(self, task: str) -> Path:
        return self._receipts / f"{quote(task, safe='')}.json"
