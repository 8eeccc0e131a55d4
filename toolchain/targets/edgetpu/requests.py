from pathlib import Path

from toolchain.engine.step import Request
from toolchain.targets.requests import CompileGroup


class Precheck(Request, worker=".workers.precheck:precheck"):
    model: Path
    ends: Path
    tail: Path | None
    name: str
    several_parts: bool = False


class Compile(CompileGroup, worker=".workers.compiler:compile_models"):
    segments: int
    search: bool
    search_step: int
    several_parts: bool
    min_runtime: int | None
    timeout: int
