"""The team's cache: pulled from on a miss, pushed to after a build. No trouble of its own fails a build."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from toolchain.engine.files import check_room
from toolchain.engine.graph import DIST, Node, Result, is_note
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.observer import Activity
from toolchain.engine.remote.entries import Entry, blob_name, entry_name
from toolchain.engine.remote.filesystem import WEB, Remote, RemoteError
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError, suggest

VARIABLE = "EDGEKILN_REMOTE_CACHE"
MODE = "EDGEKILN_REMOTE_CACHE_MODE"
PICTURES = "EDGEKILN_REMOTE_CACHE_PICTURES"
MODES = ("read-write", "read-only")
TRANSFERS = 4  # at a time, in each direction
PAUSE = 300  # seconds for which a cache that has failed is left alone
DAY = 86_400


def remote_cache() -> Remote | None:
    address = os.environ.get(VARIABLE, "").strip()
    return Remote(address) if address else None


def is_writable(remote: Remote) -> bool:
    mode = os.environ.get(MODE, "").strip().lower().replace("_", "-") or MODES[0]
    if mode not in MODES:
        raise BuildError(f"{MODE} is {mode!r}.", suggest(mode, MODES))
    return mode == "read-write" and remote.protocol not in WEB


class SharedCache:
    """Moves results between the store and the team's cache. Its methods may be called from several threads."""

    def __init__(self, remote: Remote, store: Store, hashes: FileHashes, warn: Callable[[str], None]) -> None:
        self._remote = remote
        self._store = store
        self._hashes = hashes
        self._warn = warn
        self._writable = is_writable(remote)
        self._takes_pictures = os.environ.get(PICTURES, "").strip() == "1"
        # What the store notes of a result that was pushed. Once pictures are allowed, it is pushed again.
        self._mark = f"{remote.title} with pictures" if self._takes_pictures else remote.title
        self._downloads = ThreadPoolExecutor(TRANSFERS)
        self._uploads = ThreadPoolExecutor(TRANSFERS)
        self._pushes: dict[str, Future[None]] = {}
        self._mutex = threading.Lock()
        self._damaged: set[str] = set()  # hashes, to be written again
        self._reads_resume = 0.0  # after a failure, the monotonic time at which the cache is tried again
        self._writes_resume = 0.0
        self._closed = False

    def pull(self, node: Node, key: str, activity: Activity, pins: Mapping[str, str] | None = None) -> Result | None:
        """Brings a result into the store. Files that only another step could want stay behind until one does."""
        if time.monotonic() < self._reads_resume:
            return None
        try:
            entry = Entry.decode(self._remote.read(entry_name(key)), key)
        except FileNotFoundError:
            return None
        except RemoteError as error:
            self._give_up_reading(error)
            return None
        if entry is None or (pins and entry.files != pins):
            self._warn(f"The shared cache's entry for {node.name} is damaged, so the step runs again.")
            return None
        files = {name: self._store.blob(sha256) for name, sha256 in entry.files.items()}
        result = node.with_private_marked(Result(files=files, summary=entry.summary, warnings=tuple(entry.warnings)))
        withheld = self._withheld(result)
        wanted = set()
        for name, path in files.items():
            is_needed_now = name not in withheld and _is_read_by_the_build(name)
            if is_needed_now or path.exists():
                wanted.add(path)
        lost = self.fetch(wanted, activity)
        if lost:
            self.warn_of_loss(node.name)
            return None
        self._store.put(key, result, shared=self._mark, deferred=set(files.values()) - wanted)
        if time.time() - entry.written > DAY:  # pruning goes by the time of writing
            self._queue(key, lambda: self._write(replace(entry, written=time.time())))
        return result

    def fetch(self, blobs: Iterable[Path], activity: Activity) -> list[Path]:
        """Downloads the blobs that are not here, and returns those that could not be had."""
        absent = [blob for blob in set(blobs) if not self._store.holds(blob, self._hashes)]
        downloads = {self._downloads.submit(self._download, blob): blob for blob in absent}
        while waiting := wait(downloads, 0.2).not_done:
            activity.progress("downloading from the shared cache", len(absent) - len(waiting), len(absent))
        return [blob for download, blob in downloads.items() if not download.result()]

    def warn_of_loss(self, task: str) -> None:
        """Warns that the cache lacks a file of a task, unless the whole cache is known to be out of reach."""
        if time.monotonic() >= self._reads_resume:
            self._warn(f"A file of {task} is damaged or missing in the shared cache, so the step runs again.")

    def offer(self, key: str, result: Result) -> None:
        """Pushes a result in the background, unless this cache is known to have it.

        So a push that fails is made up for by the next build.
        """
        if self._writable and self._store.shared_with(key) != self._mark:
            self._queue(key, lambda: self._push(key, result))

    @property
    def is_pushing(self) -> bool:
        return not all(push.done() for push in self._pushes.values())

    def finish(self, progress: Callable[[int, int], None]) -> None:
        """Waits for every push. `progress` is told how many are done, and how many there are."""
        while waiting := wait(self._pushes.values(), 0.2).not_done:
            progress(len(self._pushes) - len(waiting), len(self._pushes))

    def close(self) -> None:
        self._closed = True
        self._reads_resume = float("inf")
        self._writes_resume = float("inf")
        self._remote.close()

    def _download(self, blob: Path) -> bool:
        """Brings one blob into the store, and says whether it is there now."""
        with self._store.making(blob.name, lambda: None), self._store.turn(lambda: None):
            if self._store.holds(blob, self._hashes):
                return True
            if time.monotonic() < self._reads_resume:
                return False
            with self._store.scratch(blob.name) as scratch:
                try:
                    self._remote.download(blob_name(blob.name), scratch / "file")
                except FileNotFoundError:
                    return False
                except RemoteError as error:
                    check_room(scratch)  # our own disk may be to blame
                    self._give_up_reading(error)
                    return False
                if self._store.take(scratch, self._hashes).get("file") != blob:
                    self._damaged.add(blob.name)
            return self._store.holds(blob, self._hashes)

    def _queue(self, key: str, push: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                if time.monotonic() >= max(self._writes_resume, self._reads_resume):
                    push()
            except (RemoteError, OSError) as error:
                if time.monotonic() >= self._writes_resume:
                    self._writes_resume = time.monotonic() + PAUSE
                    self._warn(
                        f"The shared cache {self._remote.title} could not be written to: {error}. "
                        f"The next build will try again, unless {MODE} is read-only."
                    )

        with self._mutex:
            is_under_way = key in self._pushes and not self._pushes[key].done()
            if self._writable and not self._closed and not is_under_way:
                self._pushes[key] = self._uploads.submit(attempt)

    def _push(self, key: str, result: Result) -> None:
        """Uploads a result's files and then its entry, so that nobody is promised a file that is still on its way."""
        withheld = self._withheld(result)
        blobs = {blob for name, blob in result.files.items() if name not in withheld}
        if not all(self._store.holds(blob, self._hashes) for blob in blobs):
            return  # it came from another cache, and only in part
        for blob in blobs:
            with self._store.turn(lambda: None):
                if blob.name in self._damaged or self._remote.size(blob_name(blob.name)) != blob.stat().st_size:
                    self._remote.upload(blob_name(blob.name), blob)
        files = {name: blob.name for name, blob in result.files.items()}
        self._write(Entry(key=key, files=files, summary=result.summary, warnings=list(result.warnings)))
        absent = [blob for blob in result.files.values() if not blob.exists()]
        self._store.put(key, result, shared=self._mark, deferred=absent)

    def _withheld(self, result: Result) -> frozenset[str]:
        """Names the result's files that must stay out of the cache.

        The entry still gives their hashes, so that the keys of later steps can be made without them.
        """
        return frozenset() if self._takes_pictures else result.private

    def _write(self, entry: Entry) -> None:
        with tempfile.NamedTemporaryFile() as file:
            file.write(entry.encode())
            file.flush()
            self._remote.upload(entry_name(entry.key), Path(file.name))

    def _give_up_reading(self, error: RemoteError) -> None:
        with self._mutex:
            if time.monotonic() >= self._reads_resume:
                self._reads_resume = time.monotonic() + PAUSE
                self._warn(f"The shared cache {self._remote.title} could not be read, and was done without: {error}.")


def _is_read_by_the_build(name: str) -> bool:
    """Says whether the build itself reads a file: plans and reports read the notes, and artifacts/ gets dist/."""
    return name.startswith(DIST) or is_note(name)
