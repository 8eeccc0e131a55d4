"""A build for a command that makes a few nodes by itself, and leaves artifacts/ alone."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from toolchain.config.schema import ProjectInfo
from toolchain.engine.graph import Graph, Node, Result, lineage
from toolchain.engine.observer import StepRecord
from toolchain.engine.scheduling.build import Build
from toolchain.engine.scheduling.repair import building
from toolchain.errors import BuildError
from toolchain.terminal.steps import StepPrinter, console_on


class _ProgressOnly(StepPrinter):
    def finished(self, record: StepRecord) -> None:
        pass


class Aside:
    """A build that publishes into a `scratch` folder, which is removed afterwards."""

    def __init__(self, build: Build, scratch: Path) -> None:
        self._build = build
        self.scratch = scratch

    def make(self, node: Node) -> Result:
        """Makes a node's result, or raises the first failure on the way to it."""
        result = self._build.make(node)
        if result is None:
            records = (self._build.records.get(each) for each in lineage([node]))
            reason = next(record.reason for record in records if record and record.status == "failed")
            raise BuildError(reason.partition("\nLog: ")[0])
        return result


@contextmanager
def aside(graph: Graph, timeout: float | None = None) -> Iterator[Aside]:
    """Starts a build that shows only its progress. It shares its steps and its store with `doit build`."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(_ProgressOnly(console_on(sys.stderr))) as printer,
        building(graph, Path(scratch), printer, timeout or ProjectInfo().timeout) as build,
    ):
        yield Aside(build, Path(scratch))
