"""The arguments of the workers that fit a detector to Frigate."""

from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files
from toolchain.records.files import ModelFiles


class Cut(Request, worker=".workers.cuts:fit"):
    model: ModelFiles
    form: str
    decoder: str | None


class WriteBlock(Request, worker=".workers.block:write_block"):
    compiled: Files
    labels: Path | None
    name: str
    detector: str
    form: str
