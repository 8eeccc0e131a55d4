from pathlib import Path

from toolchain.engine.step import Request


class Ship(Request, worker=".workers:ship"):
    model: Path
    ends: Path
    tail: Path | None
    name: str
