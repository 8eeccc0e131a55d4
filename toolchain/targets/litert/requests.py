from pathlib import Path

from toolchain.engine.step import Request


class Ship(Request, worker=".workers:ship"):
    """The plain file, to be released as it is."""

    model: Path
    ends: Path
    tail: Path | None
    name: str
