"""Gives each use of a vendor's library a process and a folder of its own, so that a crash ends only that attempt."""

import os
import pickle
import re
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar, cast

from toolchain.errors import summarise

T = TypeVar("T")

FOLDER = Path("attempt")  # holds the files of the latest attempt
LOG = Path("attempt.log")
ANSWER = Path("answer.pickle")
LONGEST_REASON = 300


class AttemptError(Exception):
    """A compiler has failed. The reason is in its own words, and is empty if it gave none."""

    def __init__(self, reason: str = "", printed: str = "") -> None:
        super().__init__(reason if len(reason) <= LONGEST_REASON else f"{reason[:LONGEST_REASON]}...")
        self.printed = printed


def isolated(
    work: Callable[[], T], *, complaint: re.Pattern[str] | None = None, noise: re.Pattern[str] | None = None
) -> T:
    """Runs `work` in a child process, and returns its result. Any failure or crash raises AttemptError.

    All that it prints goes to the step's log, except what matches `noise`. If it fails without a reason, the last match
    of `complaint` in its output is taken for one.
    """
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    child = os.fork()
    if child == 0:
        _serve(work)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    output = printed(FOLDER)
    print(noise.sub("", output) if noise else output)
    if status == -signal.SIGKILL:  # for want of memory, which the engine knows how to deal with
        os.kill(os.getpid(), signal.SIGKILL)

    complaints = complaint.findall(output) if complaint else []
    last_words = complaints[-1].strip() if complaints else ""
    if status != 0:
        raise AttemptError(f"it crashed after saying: {last_words}" if last_words else "it crashed", output)
    succeeded, answer = pickle.loads((FOLDER / ANSWER).read_bytes())
    if not succeeded:
        raise AttemptError(answer or last_words or "it gave no reason", output)
    return cast("T", answer)


def printed(folder: Path = Path()) -> str:
    """Reads what the attempt in this folder has printed so far, without colours."""
    return re.sub(r"\x1b\[[0-9;]*m", "", (folder / LOG).read_text(errors="replace"))


def _serve(work: Callable[[], object]) -> NoReturn:
    status = 1
    try:
        tempfile.gettempdir()  # which settles it: a worker's TMPDIR is relative
        os.chdir(FOLDER)
        with LOG.open("ab") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        try:
            answer = True, work()
        except AttemptError as error:
            answer = False, str(error)
        except Exception as error:  # where the library does not catch its own
            traceback.print_exc()
            answer = False, summarise(error)
        ANSWER.write_bytes(pickle.dumps(answer))
        status = 0
    finally:
        sys.stdout.flush()
        os._exit(status)
