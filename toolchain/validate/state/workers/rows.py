"""Runs a model along each recording, and stores each row again with the state that it had there."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.state import Carrier
from toolchain.data.workers.carrying import Run
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.tensor_file import TensorFile, rewrite_rows
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import SAMPLES
from toolchain.sources.state_names import tables_for
from toolchain.validate.state.requests import AddingState


def write_with_state(out: Path, request: AddingState, contract: Contract, *, run: Run, carrier: Carrier) -> str:
    """Writes the samples again. The frames of a clip were stored one by one, and are now marked as one stream."""
    stored = TensorFile(request.samples)
    index = DatasetIndex.read(request.index)
    clips = _clip_lengths(index)
    lengths = clips or [len(rows) for rows in stored.recording_rows]
    if max(lengths) == 1:
        raise _single_steps(request.name, contract, index)
    fed = [each for each in contract.inputs if not each.state]

    def rows() -> Iterator[Tensors]:
        waiting = iter(tracked(stored, "carrying state", len(stored)))
        for length in lengths:
            carrier.reset()
            for step, row in enumerate(islice(waiting, length)):
                _refuse_endless_growth(carrier.values, step)
                yield row | carrier.values
                carrier.step(run, {each.name: normalised(row[each.name], each) for each in fed})

    rewrite_rows(request.samples, out / SAMPLES, [each.name for each in contract.inputs], rows(), clips=clips)
    return f"along {len(lengths):,} {'clips' if clips else 'recordings'}, in {len(stored):,} steps"


def _clip_lengths(index: DatasetIndex) -> list[int] | None:
    if index.samples[0].clip is None:
        return None
    return [len(list(frames)) for _, frames in groupby(index.samples, key=lambda frame: frame.clip)]


def _single_steps(name: str, contract: Contract, index: DatasetIndex) -> BuildError:
    if index.image_files and index.samples[0].clip is None:
        cure = f"To have each folder of images taken for a clip, add:\n{tables_for(name, contract.state_outputs)}"
    elif index.image_files:
        cure = "Put the frames of each clip into a folder of their own."
    elif index.rows:
        cure = "Each row of a single file is a recording. Give each its own file, or save [recordings, steps, ...]."
    else:
        cure = "Give it longer recordings. An array holds one along its first axis."
    return BuildError(f"{name} keeps state, and every recording has one step, which says nothing of a stream.", cure)


def _refuse_endless_growth(state: Tensors, step: int) -> None:
    for name, values in state.items():
        if not np.isfinite(values).all():
            raise BuildError(
                f"The float model's state {name!r} holds NaN or infinity after {step:,} steps of a recording.",
                "Check that `from` names the right output, and `initial` the value that the model starts with.",
            )
