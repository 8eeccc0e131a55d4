"""Spares a board a tail where a head can stand in for it, and spells it out as steps that need no onnxruntime."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.steps import Tail
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.steps import steps_of
from toolchain.records.contract import Contract
from toolchain.records.reading import Decoding, Reading


def with_direct_head(decoding: Decoding, tail: Path, contract: Contract, reading: Reading) -> Decoding:
    """Adds the head with which the gate read the compiled file's own outputs, if it had one."""
    if decoding.head is None:
        return decoding
    reader = reader_for(contract, {}, reading)
    return replace(decoding, direct_head=reader.direct_head(tail.read_bytes(), decoding.head))


def tail_steps(tail: Path, samples: Sequence[Tensors]) -> str | None:
    """Returns a tail's steps as JSON, if numpy gives what onnxruntime does for these outputs of the network."""
    graph = read_model(tail).graph
    session = Session(tail)
    steps = steps_of(graph.node, graph.initializer, session.outputs)
    if steps is None:
        return None
    text = json.dumps(steps)
    in_numpy = Tail(json.loads(text))
    try:
        if samples and all(_are_equal(in_numpy(each), session(each)) for each in samples):
            return text
    except (ValueError, TypeError, LookupError) as error:  # an attribute or an operand that the board's steps lack
        print(f"The tail stays with onnxruntime: {error!r}")
    return None


def _are_equal(ours: Tensors, theirs: Tensors) -> bool:
    return all(
        ours[name].shape == each.shape and np.allclose(ours[name], each, rtol=1e-4, atol=1e-4, equal_nan=True)
        for name, each in theirs.items()
    )
