"""Runs candidates on the rows that judge them."""

from collections.abc import Iterable, Sequence, Set
from typing import Protocol

from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.board.text import Padding
from toolchain.data.workers.carrying import carrier_for
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.token_entries import token_entries
from toolchain.onnx_graph.rerunning import Rerunner
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.records.contract import Contract


class Runner(Protocol):
    """Some rows, on which one variation of a graph after another is run."""

    @property
    def rows(self) -> Sequence[Tensors]:
        """What the graph is fed."""

    def answers(self, model: ModelProto, tail: ModelProto | None, checkpoints: Iterable[str] = ()) -> list[Tensors]:
        """Gives each row's outputs, past the tail. `model` is used up, and `checkpoints` may speed up a later call."""

    def first(self, count: int) -> "Runner":
        """Makes a runner for only the first rows."""


def runner_for(feed: Feed) -> Runner:
    runner: Runner
    if feed.contract.state_outputs:
        runner = ClosedLoop(list(feed), starts=feed.starts(), contract=feed.contract)
    else:
        runner = RowByRow(list(feed))
    padding = Padding(token_entries(feed.contract.inputs))
    return WithoutPadding(runner, padding) if padding.outputs else runner


class RowByRow:
    """A `Runner` for a model without state, which computes again only what a change can have reached."""

    def __init__(self, rows: Sequence[Tensors]) -> None:
        self.rows = rows
        self._rerunner = Rerunner(rows)

    def answers(self, model: ModelProto, tail: ModelProto | None, checkpoints: Iterable[str] = ()) -> list[Tensors]:
        return list(run_tail(tail, self._rerunner.outputs(model, checkpoints)))

    def first(self, count: int) -> "RowByRow":
        return RowByRow(self.rows[:count])


class ClosedLoop:
    """A `Runner` that feeds a model its own state, and gives no state as an answer.

    Each run of rows begins with the state that is stored with its first, which is the float model's there.
    """

    def __init__(self, rows: Sequence[Tensors], *, starts: Set[int], contract: Contract) -> None:
        self.rows = rows
        self._starts = starts
        self._contract = contract

    def answers(self, model: ModelProto, tail: ModelProto | None, checkpoints: Iterable[str] = ()) -> list[Tensors]:
        head = Session(model)
        finish = Session(tail) if tail else None
        carrier = carrier_for(self._contract.inputs)

        def run(inputs: Tensors) -> Tensors:
            return finish(head(inputs)) if finish else head(inputs)

        answers = []
        for number, row in enumerate(self.rows):
            if number in self._starts:
                carrier.resume(row)
            answers.append(carrier.answers(carrier.step(run, row)))
        return answers

    def first(self, count: int) -> "ClosedLoop":
        return ClosedLoop(self.rows[:count], starts=self._starts, contract=self._contract)


class WithoutPadding:
    """A `Runner` for a model that answers for each token, whose answers for a text's padding do not count."""

    def __init__(self, runner: Runner, padding: Padding) -> None:
        self.rows = runner.rows
        self._runner = runner
        self._padding = padding

    def answers(self, model: ModelProto, tail: ModelProto | None, checkpoints: Iterable[str] = ()) -> list[Tensors]:
        return list(map(self._padding.hidden_in, self._runner.answers(model, tail, checkpoints), self.rows))

    def first(self, count: int) -> "WithoutPadding":
        return WithoutPadding(self._runner.first(count), self._padding)
