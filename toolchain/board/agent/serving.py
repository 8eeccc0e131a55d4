"""The agent's life on a device: one job, read from its folder and answered there."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

JOB_FILE = "job.json"
RESULT_FILE = "result.json"
SAMPLES_FILE = "samples.bin"
MESSAGE_MARK = "edgekiln-says "


def serve(perform: Callable[..., Any]) -> NoReturn:
    folder = Path(__file__).resolve().parent

    def abandon(*_: object) -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    def watch_lifeline() -> None:
        """The build holds our input open, and never writes to it."""
        try:
            while os.read(0, 1):
                pass
        finally:
            abandon()

    signal.signal(signal.SIGHUP, abandon)
    threading.Thread(target=watch_lifeline, daemon=True).start()
    try:
        _wait_for_turn(folder.parent / "edgekiln.lock")
        result = {"answer": perform(json.loads(Path(JOB_FILE).read_bytes()))}
    except Exception as error:
        _write(traceback.format_exc())
        result = {"error": f"{type(error).__name__}: {error}"}
    Path(RESULT_FILE).write_text(json.dumps(result, default=str))
    os._exit(0)  # runtimes are known to crash in their teardown


def tell(doing: str, done: int = 0, total: int | None = None) -> None:
    _write(f"\n{MESSAGE_MARK}{json.dumps({'doing': doing, 'done': done, 'total': total})}\n")


def stored_samples(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    with (folder / SAMPLES_FILE).open("rb") as file:
        header = json.loads(file.readline())
        for _ in range(header["count"]):
            yield {name: np.lib.format.read_array(file) for name in header["names"]}


def _write(text: str) -> None:
    try:
        os.write(1, text.encode(errors="replace"))
    except OSError:
        threading.Event().wait(5)  # nobody listens, so the lifeline is about to end us


def _wait_for_turn(lock: Path) -> None:
    """Builds on other machines may use this board too. The lock lasts as long as this process."""
    descriptor = os.open(lock, os.O_RDONLY if lock.exists() else os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        tell("waiting for another job on the device")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
