"""artifacts/: copies of stored results. A file that no step put there is the user's, and is left alone."""

import errno
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from toolchain.engine.files import display_path, replacing
from toolchain.engine.graph import DIST, Node, Result
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.store.receipts import Receipt, Receipts
from toolchain.errors import BuildError

SIGNATURE = ".sig"


class ArtifactsFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / ".state"
        self.hashes = FileHashes(self.state / "hashes.json")
        self.receipts = Receipts(self.state / "receipts")
        self.unsigned: list[str] = []  # the files whose signatures this run has taken away
        self._signatures = self.state / "signatures"
        self._folders = threading.Lock()  # one step must not clear away an empty folder that another is filling

    def log(self, task: str) -> Path:
        return self.folder / "logs" / f"{task.replace(':', '/')}.log"

    def end_log(self, task: str, text: str) -> None:
        """Adds the text to the task's log, unless the log ends with it already."""
        log = self.log(task)
        ending = text.encode()
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a+b") as file:
            file.seek(max(file.tell() - len(ending), 0))
            if file.read() != ending:
                file.write(b"\nOf the result that is in use:\n" + ending)

    def published(self, node: Node, result: Result) -> dict[str, Path]:
        """Returns the result's files that belong in artifacts/, by their names there."""
        if node.folder is None:
            return {}
        return {f"{node.folder}/{name}": blob for name, blob in result.under(DIST).items()}

    def damaged(self, node: Node, result: Result) -> list[str]:
        """Returns the names of the result's published files that are missing from artifacts/, or differ there."""
        return [name for name, blob in self.published(node, result).items() if not self._holds(name, blob)]

    def files_of(self, task: str) -> list[str]:
        receipt = self.receipts.get(task)
        return receipt.files if receipt else []

    def publish(self, node: Node, result: Result, key_parts: KeyParts, is_stored: Callable[[str], bool]) -> None:
        """Copies a result's files to artifacts/, and removes those that its task no longer makes.

        `is_stored` says whether the store has a file of some sha256, which is then not lost by being replaced.
        """
        files = self.published(node, result)
        damaged = self.damaged(node, result)
        before = self.receipts.get(node.name)
        for name in damaged:
            self._check_ours(name, is_stored)
        self._retire([name for name in self.files_of(node.name) if name not in files])
        if not before or before.key != key_parts.key:
            self._retire(damaged)
        # The receipt goes first, so that no file is ever here without one.
        needs = [need.name for need in node.needs] if files else []
        receipt = Receipt(key=key_parts.key, files=list(files), needs=needs)
        self.receipts.put(node.name, receipt, key_parts.spelled_out())
        for name in damaged:
            with self._folders:
                self._copy(files[name], self.folder / name)
            kept = self._signatures / files[name].name
            signature = self.folder / (name + SIGNATURE)
            if kept.is_file() and not signature.exists():
                shutil.move(kept, signature)

    def withdraw(self, task: str) -> list[str]:
        """Removes the files that a task put here, and names those that there were."""
        receipt = self.receipts.get(task)
        if not receipt or not receipt.files:
            return []
        present = self._retire(receipt.files)
        with suppress(OSError):  # a full disk must not keep the next task's files here
            self.receipts.put(task, replace(receipt, files=[]), self.receipts.key_parts(task))
        return present

    def remove(self, names: list[str]) -> list[str]:
        """Deletes files, and the folders that this leaves empty. Returns the names of those that were there."""
        present = [name for name in names if (self.folder / name).is_file()]
        for name in present:
            (self.folder / name).unlink()
            with self._folders, suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()
        return present

    def _retire(self, names: list[str]) -> list[str]:
        """Removes files and their signatures, and returns the names of those that were there.

        A signature is kept under its file's sha256, to come back if those bytes do.
        """
        for name in names:
            path = self.folder / name
            signature = self.folder / (name + SIGNATURE)
            if signature.is_file():
                with suppress(OSError):
                    self._signatures.mkdir(exist_ok=True)
                    shutil.move(signature, self._signatures / self.hashes.of(path))
                self.remove([name + SIGNATURE])
                self.unsigned.append(name)
        return self.remove(names)

    def _check_ours(self, name: str, is_stored: Callable[[str], bool]) -> None:
        """Refuses to replace a file that no build has written, unless the store has a copy of it."""
        path = self.folder / name
        if not path.exists() or (path.is_file() and is_stored(self.hashes.of(path))):
            return
        if not any(name in self.files_of(task) for task in self.receipts.tasks()):
            raise BuildError(
                f"{display_path(path)} is in the way: no build is known to have written it.", "Move or delete it."
            )

    def _copy(self, source: Path, path: Path) -> None:
        """Copies a file out of the store. It is never linked, since editing an artifact must not reach the store."""
        try:
            with replacing(path, staging=self.state) as temporary:  # where a half-written file is out of sight
                shutil.copyfile(source, temporary)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with replacing(path) as temporary:  # its folder is on another disk, or is a mount
                shutil.copyfile(source, temporary)

    def _holds(self, name: str, blob: Path) -> bool:
        path = self.folder / name
        return path.is_file() and self.hashes.of(path) == blob.name
