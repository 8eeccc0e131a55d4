"""Compiles the float16 file that may be released in place of an int8 one."""

import shutil
from pathlib import Path

from toolchain.engine.files import check_room
from toolchain.errors import BuildError
from toolchain.records.objections import Objections
from toolchain.targets.rknn.requests import CompileAlternative
from toolchain.targets.rknn.workers.compiler import compile_model


def compile_alternative(out: Path, request: CompileAlternative) -> str:
    """Compiles, or writes why the toolkit cannot. Such a failure is stored as a result, so that int8 can take over."""
    try:
        return compile_model(out, request)
    except BuildError as error:
        check_room(out)  # a full disk says nothing of the model
        reason = str(error)
    shutil.rmtree(out)
    out.mkdir()
    Objections([reason]).save(out)
    return "it cannot be compiled in float16, so int8 takes over"
