"""One variant, as it is asked for."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from toolchain.engine.graph import Result, Step
from toolchain.sources.locations import local_path
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.options import TvmOptions
from toolchain.validate.nodes import Subject


@dataclass(frozen=True)
class Order:
    subject: Subject
    options: TvmOptions
    board: Board
    precision: str

    @property
    def variant(self) -> str:
        return f"tvm-{self.board.name}-{self.precision}"

    @property
    def task(self) -> str:
        """Follows the stage in a task's name."""
        return f"tvm:{self.subject.name}:{self.board.name}:{self.precision}"

    @property
    def database(self) -> Path:
        return local_path(self.options.tuning, self.subject.root) / self.subject.name / f"{self.variant}.json"

    def step(self, worker: str, floats: Result, inputs: dict[str, Path | None], **options: Any) -> Step:
        """Compiling and tuning must arrive at the very same kernels."""
        database = self.database if self.database.is_file() and not self.board.has_gpu else None
        given = {"model": floats["model.onnx"], "contract": floats["contract.json"], "database": database, **inputs}
        name = database and f"{self.subject.name}/{database.name}"
        settings = {"database_name": name, "board": asdict(self.board), "precision": self.precision, **options}
        return Step(f"toolchain.targets.tvm.{worker}", TVM, given, settings)


def orders(subject: Subject, options: TvmOptions) -> list[Order]:
    boards = [options.board(name) for name in dict.fromkeys(options.boards)]
    return [Order(subject, options, board, each) for board in boards for each in dict.fromkeys(options.precision)]
