"""Applies a function to the items of any source on several threads, and gives its results in order."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE = 1.0  # seconds for a source to end its read. A camera takes a frame's time, and a dead one for ever


def overlapped(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """Yields `work(item)` for each item, as soon as it and all before it are done.

    The source is read on a thread of its own, so no result waits for a later item. It is read at most `workers` items
    beyond the last result that was taken. An error in the source or in the work is raised in its place among the
    results. However the loop ends, work that has begun is finished first, and the rest is dropped.
    """
    threads = _Threads(work=work, items=iter(items), workers=workers)
    # Also at exit: Python would kill the threads inside a library's code, if the program has kept this generator.
    stop = weakref.finalize(threads, threads.stop)
    try:
        threads.start()
        yield from threads.results()
    finally:
        stop()


class _Threads:
    """A thread that reads the source, and those that do the work.

    They are not a ThreadPoolExecutor's, which refuses work once a program's main thread has ended.
    """

    def __init__(self, *, work: Callable[[Any], Any], items: Iterator[Any], workers: int) -> None:
        self._work = work
        self._items = items
        self._room = threading.Semaphore(workers)
        self._stopped = threading.Event()
        self._to_do: SimpleQueue[tuple[Future[Any], Any] | None] = SimpleQueue()
        self._in_order: SimpleQueue[Future[Any] | None] = SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._workers = [threading.Thread(target=self._serve, daemon=True) for _ in range(workers)]

    def start(self) -> None:
        for thread in (*self._workers, self._reader):
            thread.start()

    def results(self) -> Iterator[Any]:
        for future in iter(self._in_order.get, None):
            result = future.result()
            self._room.release()
            yield result

    def stop(self) -> None:
        self._stopped.set()
        self._room.release()
        for _ in self._workers:
            self._to_do.put(None)
        for thread in self._workers:
            _join(thread)
        # The caller may release a camera next, which must not happen in the middle of a read.
        _join(self._reader, PATIENCE)

    def _read(self) -> None:
        try:
            while self._room.acquire() and not self._stopped.is_set():
                item = next(self._items)
                future: Future[Any] = Future()
                self._to_do.put((future, item))
                self._in_order.put(future)
        except StopIteration:
            pass
        except BaseException as error:  # raised again in the caller's thread
            future = Future()
            future.set_exception(error)
            self._in_order.put(future)
        self._in_order.put(None)

    def _serve(self) -> None:
        for future, item in iter(self._to_do.get, None):
            if self._stopped.is_set():
                return
            try:
                future.set_result(self._work(item))
            except BaseException as error:  # raised again in the caller's thread
                future.set_exception(error)


def _join(thread: threading.Thread, timeout: float | None = None) -> None:
    """Waits for a thread, unless it never started or is this one: garbage may be collected on any."""
    if thread.is_alive() and thread is not threading.current_thread():
        thread.join(timeout)
