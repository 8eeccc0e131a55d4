"""Results by key. Files are kept by content, published atomically and checked when read."""

import hashlib
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.engine.files import files_in, locked
from toolchain.engine.graph import Result
from toolchain.engine.keys.hashes import FileHashes, sha256_of

LAYOUT = "v1"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._blobs = folder / LAYOUT / "blobs"
        self._results = folder / LAYOUT / "results"
        self._scratch = folder / LAYOUT / "scratch"
        self._locks = folder / LAYOUT / "locks"
        self._prefix = f"{self._blobs}/"

    def get(self, key: str, hashes: FileHashes) -> Result | None:
        """Returns a key's result if all its files are here and undamaged, except those known to be absent."""
        entry = read_sealed(self._entry(key))
        files = {name: self.blob(sha256) for name, sha256 in entry.get("files", {}).items()}
        deferred = set(entry.get("deferred", ()))
        if entry.get("key") != key or not files:
            return None
        for blob in files.values():
            if self.holds(blob, hashes):
                continue
            is_known_absent = blob.name in deferred and not blob.exists()
            if not is_known_absent:
                return None
        return Result(files=files, summary=entry.get("summary", ""), warnings=tuple(entry.get("warnings", ())))

    def blobs(self, pins: Mapping[str, str], hashes: FileHashes) -> dict[str, Path] | None:
        """Returns the files with these hashes by name, or None unless the store holds them all."""
        files = {name: self.blob(sha256) for name, sha256 in pins.items()}
        return files if files and all(self.holds(blob, hashes) for blob in files.values()) else None

    def blob(self, sha256: str) -> Path:
        """Returns the path of the file with this hash, whether or not it is there."""
        return Path(f"{self._prefix}{sha256[:2]}/{sha256}")

    def hash_of(self, path: Path) -> str | None:
        """Returns the hash that a blob should have, without reading it, or None for a file outside the store."""
        return path.name if str(path).startswith(self._prefix) else None

    def has(self, sha256: str) -> bool:
        """Says whether there is a file under this hash, without checking its content."""
        return self.blob(sha256).exists()

    def holds(self, blob: Path, hashes: FileHashes) -> bool:
        """Says whether a blob is there and undamaged."""
        try:
            return hashes.of(blob) == blob.name
        except OSError:
            return False

    def take(self, folder: Path, hashes: FileHashes) -> dict[str, Path]:
        """Moves a scratch folder's files into the store, and returns their new paths by name."""
        taken = {}
        for name, path in files_in(folder).items():
            sha256 = sha256_of(path)
            blob = self.blob(sha256)
            taken[name] = blob
            # An intact blob stays as it is: another build may be reading it.
            if not self.holds(blob, hashes):
                blob.parent.mkdir(parents=True, exist_ok=True)
                path.chmod(0o444)
                path.replace(blob)
                hashes.remember(blob, sha256)
        return taken

    def put(self, key: str, result: Result, *, shared: str = "", deferred: Iterable[Path] = ()) -> None:
        """Records a result under its key. Until this write, nothing refers to its files.

        Each file must have been taken into the store, or be listed in `deferred` as known to be absent. `shared` names
        the shared cache that has the result.
        """
        if not result.is_reusable:
            return
        files = {name: path.name for name, path in result.files.items()}
        entry = {
            "key": key,
            "files": files,
            "summary": result.summary,
            "warnings": result.warnings,
            "private": sorted(result.private),
            "shared": shared,
            "deferred": sorted(blob.name for blob in deferred),
        }
        write_sealed(self._entry(key), entry)

    def shared_with(self, key: str) -> str | None:
        """Names the shared cache that is known to have this result."""
        return read_sealed(self._entry(key)).get("shared")

    def drop(self, key: str) -> None:
        self._entry(key).unlink(missing_ok=True)

    def mark_used(self, key: str, result: Result) -> None:
        """Notes that a result was used just now, so that pruning keeps it longer."""
        try:
            os.utime(self._entry(key))
        except FileNotFoundError:
            self.put(key, result)

    def in_use(self, on_wait: Callable[[], object]) -> AbstractContextManager[None]:
        """Returns the lock that every build holds, so that pruning waits for them."""
        return locked(self._locks / "store", shared=True, on_wait=on_wait)

    def making(self, key: str, on_wait: Callable[[], object]) -> AbstractContextManager[None]:
        """Returns the lock to hold while a result is made, so that two builds do not both make it."""
        return locked(self._locks / key, on_wait=on_wait)

    @contextmanager
    def turn(self, on_wait: Callable[[], object], *, device: str | None = None, alone: bool = False) -> Iterator[None]:
        """Holds the locks for heavy work. They give a device or a timing to one step alone, also between builds."""
        with ExitStack() as held:
            if device:
                held.enter_context(locked(self._locks / hashlib.sha256(device.encode()).hexdigest(), on_wait=on_wait))
            held.enter_context(locked(self._locks / "machine", shared=not alone, on_wait=on_wait))
            yield

    @contextmanager
    def scratch(self, key: str) -> Iterator[Path]:
        """Yields a temporary folder on the store's file system. The caller must hold `making` for this key."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        for abandoned in self._scratch.glob(f"{key[:16]}-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{key[:16]}-", dir=self._scratch))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def usage(self) -> tuple[int, int]:
        """Returns the number of results, and their size in bytes."""
        results = list(self._results.glob("*.json"))
        return len(results), sum(self._sizes().values())

    def prune(self, *, max_bytes: float, max_age: float, on_wait: Callable[[], object], pictures: bool = False) -> None:
        """Drops the least recently used results until both limits hold, and all that nothing refers to.

        With `pictures`, it first removes every file that may hold one.
        """
        with locked(self._locks / "store", on_wait=on_wait):
            if pictures:
                self._remove_private_files()
            sizes = self._sizes()
            kept: dict[str, int] = {}
            total = 0
            for entry in sorted(self._results.glob("*.json"), key=lambda path: -path.stat().st_mtime):
                files = read_sealed(entry).get("files", {})
                more = {name: sizes[name] for name in files.values() if name not in kept}
                age = time.time() - entry.stat().st_mtime
                if not files or age > max_age or total + sum(more.values()) > max_bytes:
                    entry.unlink()
                else:
                    kept |= more
                    total += sum(more.values())
            for sha256 in sizes.keys() - kept.keys():
                self.blob(sha256).unlink(missing_ok=True)
            shutil.rmtree(self._scratch, ignore_errors=True)
            for lock in self._locks.iterdir():
                if lock.name != "store":
                    lock.unlink()

    def _remove_private_files(self) -> None:
        """Deletes every file that may hold a picture.

        Their results stay, so a step runs again only when another has to read such a file.
        """
        for path in self._results.glob("*.json"):
            entry = read_sealed(path)
            if "private" not in entry:  # an earlier release wrote it, so any of its files may be private
                path.unlink()
                continue
            private = {entry["files"][name] for name in entry["private"]}
            if not private <= set(entry["deferred"]):
                used = path.stat()
                write_sealed(path, entry | {"deferred": sorted({*private, *entry["deferred"]})})
                os.utime(path, ns=(used.st_atime_ns, used.st_mtime_ns))
            for sha256 in private:
                self.blob(sha256).unlink(missing_ok=True)

    def _sizes(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for blob in self._blobs.glob("*/*"):
            with suppress(FileNotFoundError):
                sizes[blob.name] = blob.stat().st_size
        return sizes

    def _entry(self, key: str) -> Path:
        return Path(f"{self._results}/{key}.json")
