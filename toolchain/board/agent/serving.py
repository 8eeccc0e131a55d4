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


def serve(perform: Callable[[Any], object]) -> NoReturn:
    """Performs the job in its file, writes the answer or the error, and ends the process."""
    folder = Path(__file__).resolve().parent

    def abandon(*_: object) -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    def watch_lifeline() -> None:
        """Abandons the job when the build has gone. The build holds our input open, and never writes to it."""
        try:
            while os.read(0, 1):
                pass
        finally:
            abandon()

    signal.signal(signal.SIGHUP, abandon)
    threading.Thread(target=watch_lifeline, daemon=True).start()
    try:
        _wait_for_turn(folder.parent / "edgekiln.lock")
        job = json.loads(Path(JOB_FILE).read_bytes())
        result = {"answer": perform(job)}
    except Exception as error:
        _write(traceback.format_exc())
        result = {"error": f"{type(error).__name__}: {error}"}
    Path(RESULT_FILE).write_text(json.dumps(result, default=str))
    os._exit(0)  # runtimes are known to crash in their teardown


def tell(doing: str, done: int = 0, total: int | None = None) -> None:
    """Reports progress to the build."""
    message = json.dumps({"doing": doing, "done": done, "total": total})
    _write(f"\n{MESSAGE_MARK}{message}\n")


def stored_samples(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    """Yields the samples that were sent to a folder."""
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
    """Takes the board's lock for as long as this process lasts, since builds on other machines may use it too."""
    flags = os.O_RDONLY
    if not lock.exists():
        flags |= os.O_CREAT
    descriptor = os.open(lock, flags, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        tell("waiting for another job on the device")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
