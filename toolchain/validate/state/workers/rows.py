"""Runs a model along each recording, and stores each row again with the state that it had there."""

from collections.abc import Iterator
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
from toolchain.records.files import SAMPLES


def write_with_state(out: Path, samples: Path, contract: Contract, *, run: Run, carrier: Carrier) -> str:
    stored = TensorFile(samples)
    starts = stored.starts
    fed = [each for each in contract.inputs if not each.state]

    def rows() -> Iterator[Tensors]:
        step = 0
        for number, row in enumerate(tracked(stored, "carrying state", len(stored))):
            if number in starts:
                carrier.reset()
                step = 0
            _refuse_endless_growth(carrier.values, step)
            yield row | carrier.values
            carrier.step(run, {each.name: normalised(row[each.name], each) for each in fed})
            step += 1

    rewrite_rows(samples, out / SAMPLES, [each.name for each in contract.inputs], rows())
    return f"along {len(starts):,} recordings, in {len(stored):,} steps"


def _refuse_endless_growth(state: Tensors, step: int) -> None:
    for name, values in state.items():
        if not np.isfinite(values).all():
            raise BuildError(
                f"The float model's state {name!r} holds NaN or infinity after {step:,} steps of a recording.",
                "Check that `from` names the right output, and `initial` the value that the model starts with.",
            )
