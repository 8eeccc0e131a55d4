"""Compiles the float16 file that competes with an int8 one."""

import shutil
from pathlib import Path

from toolchain.engine.files import check_room
from toolchain.errors import BuildError
from toolchain.records.objections import Objections
from toolchain.targets.rknn.requests import CompileRival
from toolchain.targets.rknn.workers.compiler import compile_model


def compile_rival(out: Path, request: CompileRival) -> str:
    """The toolkit's failure is a result here, so that it is stored and int8 can take over."""
    try:
        return compile_model(out, request)
    except BuildError as error:
        check_room(out)  # a full disk says nothing of the model
        reason = str(error)
    shutil.rmtree(out)
    out.mkdir()
    Objections([reason]).save(out)
    return "it cannot be compiled in float16, so int8 takes over"
