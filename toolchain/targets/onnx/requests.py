from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.files import ModelFiles


class Export(Request, worker=".workers:export"):
    model: ModelFiles
    name: str
    form: str
    samples: Path | None = None  # on which to look for values that float16 cannot hold
