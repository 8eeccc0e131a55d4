"""Repeats what the last run said, if it had nothing to do and nothing that it saw has changed.

Importing the build system and planning its steps takes several times as long as looking at those files again.
"""

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.engine.keys.footprint import Footprint, holds

FORMAT = 1
RECORD = Path("artifacts/.state/replay.json")
LIFETIME = 3600  # seconds. Only a whole run marks results as used, which keeps them from being pruned
DOIT_SETTINGS = ("pyproject.toml", "doit.cfg")


class Replay:
    def __init__(self) -> None:
        """Ends the process, if it can. A program that embeds doit is left alone."""
        self._request, self._footprint = _request(), None
        if Path(sys.argv[0]).name != "doit":
            return
        last = read_sealed(RECORD)
        if last.get("request") == self._request and 0 <= time.time() - last["time"] < LIFETIME and holds(last["saw"]):
            print(last["said"], end="")
            sys.exit(0)
        self._footprint = Footprint()

    def give_up(self) -> None:
        """This run does more than to find that all is fresh."""
        if self._footprint:
            self._footprint.close()

    def keep(self, said: str) -> None:
        """Every run writes the record, or its first appearance would be a change to its folder."""
        if (footprint := self._footprint) is None:
            return
        # Neither the imports nor what doit has read before were traced.
        for path in (*DOIT_SETTINGS, *(vars(each).get("__file__") for each in list(sys.modules.values()) if each)):
            footprint.add(path)
        for folder in sys.path:
            footprint.add(folder, listed=True)
        saw = footprint.close()
        record = {"request": self._request, "time": time.time(), "saw": saw, "said": said} if saw else {}
        with suppress(OSError):
            write_sealed(RECORD, record)


def _request() -> str:
    """All that a process is given, besides files."""
    terminal = sys.stdout.isatty(), sys.stdout.encoding
    given = (
        FORMAT,
        sys.orig_argv,
        sys.version,
        Path.cwd(),
        sorted(os.environ.items()),
        os.uname(),
        os.getuid(),
        terminal,
    )
    return hashlib.sha256(ascii(given).encode()).hexdigest()
