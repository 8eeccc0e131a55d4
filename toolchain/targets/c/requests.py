from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files
from toolchain.records.files import EvalFiles
from toolchain.records.reading import Reading


class CheckTail(Request, worker=".workers.tail_check:check_tail"):
    name: str
    chip: str
    tail: Path
    data: EvalFiles
    reading: Reading
    earlier: Files  # the variant's other objections, if it has any
