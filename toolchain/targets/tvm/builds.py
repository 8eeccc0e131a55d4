"""Describes one TVM variant that is asked for: a model, a board and a precision."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from toolchain.engine.graph import Node, Result, TaskId
from toolchain.records.files import ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.sources.locations import local_path
from toolchain.targets.float16.nodes import rescaled
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.options import TvmOptions
from toolchain.targets.tvm.requests import Kernels
from toolchain.validate.model import ModelGraph
from toolchain.validate.requests import Storing
from toolchain.validate.storing import DIGESTED, storing


class TvmBuild(Frozen):
    subject: ModelGraph
    options: TvmOptions
    board: Board
    precision: str

    @property
    def variant(self) -> str:
        return f"tvm-{self.board.name}-{self.precision}"

    def task(self, stage: str) -> TaskId:
        return TaskId(stage, "tvm", self.subject.name, self.board.name, self.precision)

    @property
    def model(self) -> Node:
        """The node of the model that is compiled and tuned."""
        if self.precision == "float16":
            return rescaled(self.subject, self.subject.floats, "operands")
        return self.subject.floats

    @property
    def database(self) -> Path:
        """The file in the project that holds this variant's tuned schedules."""
        return local_path(self.options.tuning, self.subject.root) / self.subject.name / f"{self.variant}.json"

    @property
    def run_needs(self) -> dict[str, Any]:
        """The dependencies of a node that runs the validation samples."""
        subject = self.subject
        return {"floats": subject.floats, "samples": subject.validation.samples, DIGESTED: subject.contract}

    def storing(self, digested: Result | None, floats: Result) -> Storing:
        """Says how outputs are stored. Those that the emulator's are compared with stay whole."""
        how = storing(self.subject.scoring.reading, digested, floats)
        return replace(how, whole=max(how.whole, self.options.emulated_samples)) if how.reading else how

    def kernels(self, floats: Result) -> Kernels:
        """Describes the model's kernels, with the tuning database if there is one."""
        database = self.database if self.database.is_file() and not self.board.has_gpu else None
        model = ModelFiles(floats.files)
        name = f"{self.subject.name}/{database.name}" if database else ""
        return Kernels(model=model, database=database, database_name=name, board=self.board, precision=self.precision)


def builds_of(subject: ModelGraph, options: TvmOptions) -> list[TvmBuild]:
    boards = [options.board(name) for name in dict.fromkeys(options.boards)]
    return [
        TvmBuild(subject=subject, options=options, board=board, precision=precision)
        for board in boards
        for precision in dict.fromkeys(options.precision)
    ]
