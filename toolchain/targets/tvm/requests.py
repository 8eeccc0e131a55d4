from pathlib import Path

from toolchain.engine.step import Request, ToolRequest
from toolchain.records.codec import Files
from toolchain.records.files import ModelFiles
from toolchain.targets.requests import RunSamples
from toolchain.targets.tvm.boards import Board
from toolchain.validate.requests import Storing


class Kernels(Request):
    """Describes a model's kernels. Compiling and tuning must arrive at the very same ones."""

    model: ModelFiles
    database: Path | None
    database_name: str
    board: Board
    precision: str


class Compile(Kernels, worker=".workers.compiler:compile_model"):
    name: str


class Tune(Kernels, worker=".workers.tuning.search:tune"):
    server: str | None
    trials: int
    seed: int


class RunHere(RunSamples, Storing, worker=".workers.infer:run_here"):
    pass


class Emulate(RunSamples, Storing, ToolRequest, worker=".workers.emulator:emulate"):
    twin: Path  # the outputs of the same graph, compiled for this machine
    launcher: Path
    libraries: Files
    count: int


class ExplainUnrun(Request, worker=".workers.evidence:explain_unrun"):
    twin: Path | None = None
    note: str
