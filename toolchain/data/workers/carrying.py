"""The board's carrier of state, for a graph that is described by its contract."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from toolchain.board.arrays import Tensors
from toolchain.board.entries import TensorEntry
from toolchain.board.state import Carrier, OnnxTail
from toolchain.records.contract import Input

Run = Callable[[Tensors], Tensors]  # gives a model's outputs for its inputs, both by name


def carrier_for(inputs: Sequence[Input], tail: Path | Run | None = None) -> Carrier:
    """Makes a carrier for a model with these inputs. Its tail is an ONNX file, or is ready to run."""
    entries = [cast(TensorEntry, each.to_json()) for each in inputs]
    return Carrier(entries, OnnxTail(tail) if isinstance(tail, Path) else tail)
