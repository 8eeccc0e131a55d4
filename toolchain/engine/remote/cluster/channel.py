"""The conversation between a build and the worker that runs one of its jobs, through two of Dask's queues."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.remote.cluster.messages import Wanted
from toolchain.engine.store.local import Store

T = TypeVar("T")

BEAT = 0.5  # seconds between looks at whether the other side is still there
PARCEL_BYTES = 8 * 2**20
WAITING_MESSAGES = 2  # in each direction, so that the scheduler never holds a whole file


class LostError(Exception):
    """The other side of a job has gone."""


@dataclass(frozen=True)
class Parcel:
    """Pieces of files, in order, each with the SHA-256 of its whole file. An empty parcel ends a transfer."""

    pieces: list[tuple[str, bytes]]


def parcels(files: Mapping[str, Path], room: int = PARCEL_BYTES) -> Iterator[Parcel]:
    """Reads files into parcels of at most `room` bytes. Small files share one, and a large file takes several."""
    pieces: list[tuple[str, bytes]] = []
    free = room
    for sha256, path in files.items():
        with path.open("rb") as file:
            while True:
                piece = file.read(free)
                pieces.append((sha256, piece))
                free -= len(piece)
                if free:
                    break
                yield Parcel(pieces)
                pieces = []
                free = room
    if pieces:
        yield Parcel(pieces)


class Channel:
    """One end of a job's conversation.

    `attempt` makes each call to Dask. It raises once the other side has gone, and so ends any wait.
    """

    def __init__(self, client: Any, *, inbox: str, outbox: str, attempt: Callable[[Callable[[], Any]], Any]) -> None:
        from distributed import Queue

        self._attempt = attempt
        self._inbox = attempt(lambda: Queue(inbox, client, maxsize=WAITING_MESSAGES))
        self._outbox = attempt(lambda: Queue(outbox, client, maxsize=WAITING_MESSAGES))

    def put(self, message: object) -> None:
        pickled = pickle.dumps(message)
        self._until_done(lambda: self._outbox.put(pickled, timeout=BEAT))

    def get(self) -> object:
        return pickle.loads(self._until_done(lambda: self._inbox.get(timeout=BEAT)))

    def expect(self, kind: type[T]) -> T:
        """Returns the next message. One of another kind means that Dask has started the job again elsewhere."""
        message = self.get()
        if not isinstance(message, kind):
            raise LostError
        return message

    def send_files(self, files: Mapping[str, Path]) -> None:
        """Answers a `Wanted` with these files, which are named by SHA-256."""
        for parcel in parcels(files):
            self.put(parcel)
        self.put(Parcel([]))

    def fetch_files(self, wanted: list[str], *, scratch: Path, store: Store, hashes: FileHashes) -> None:
        """Asks the other side for files by SHA-256, and takes them into the store by way of an empty folder."""
        self.put(Wanted(wanted))
        incoming = self._pieces()
        try:
            for sha256, piece in incoming:
                with (scratch / sha256).open("ab") as file:
                    file.write(piece)
        except OSError:
            deque(incoming, maxlen=0)  # the sender hears of a full disk only once it has finished
            raise
        store.take(scratch, hashes)

    def close(self) -> None:
        self._inbox.close()
        self._outbox.close()

    def _pieces(self) -> Iterator[tuple[str, bytes]]:
        while pieces := self.expect(Parcel).pieces:
            yield from pieces

    def _until_done(self, call: Callable[[], Any]) -> Any:
        while True:
            with suppress(TimeoutError):
                return self._attempt(call)
