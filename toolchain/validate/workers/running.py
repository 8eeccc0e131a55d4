"""Runs a model on every row of a samples' file, with its own state if it has any, and stores its outputs."""

from collections.abc import Callable
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.board.entries import ModelEntry
from toolchain.board.runtime import Arrays
from toolchain.board.state import Carrier, OnnxTail
from toolchain.board.tensors import prepare, restore
from toolchain.data.workers.carrying import Run
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.records.files import TAIL
from toolchain.validate.requests import Storing
from toolchain.validate.workers.stored import store_outputs


def run_compiled(
    out: Path, request: Storing, run: Callable[[Arrays], Arrays], *, entry: ModelEntry, samples: TensorFile
) -> None:
    """Stores what a compiled file gives. `run` is its runtime's, and `entry` its artifact.json."""
    carrier = carrier_of(entry, request.read_with.get(TAIL))
    outputs = carrier.along(by_name(run, entry), samples, samples.starts)
    store_outputs(
        out,
        request,
        names=[each["name"] for each in entry["outputs"]],
        count=len(samples),
        outputs=tracked(outputs, "running", len(samples)),
        has_own_state=carrier.has_state,
    )


def carrier_of(entry: ModelEntry, tail: Path | None) -> Carrier:
    return Carrier(entry["inputs"], OnnxTail(tail) if tail else None)


def by_name(run: Callable[[Arrays], Arrays], entry: ModelEntry) -> Run:
    """Makes a runtime take a stored row, and give its outputs as the float model would."""

    def run_row(row: Tensors) -> Tensors:
        return restore(entry, run(prepare(entry, row)))

    return run_row
