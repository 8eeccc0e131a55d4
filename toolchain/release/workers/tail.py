"""Spares a board a tail where a head can stand in for it, and spells it out as steps that need no onnxruntime."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from toolchain.board.arrays import Tensors
from toolchain.board.steps import OPERATORS, Constant, Step, Steps, Tail
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.runtime import Session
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
    if not all(node.op_type in OPERATORS for node in graph.node):
        return None
    constants = {each.name: _constant(each) for each in graph.initializer}
    steps = [_step(node) for node in graph.node]
    text = json.dumps(Steps(schema=1, constants=constants, steps=steps, outputs=session.outputs))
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


def _constant(tensor: TensorProto) -> Constant:
    values = numpy_helper.to_array(tensor)
    return Constant(dtype=values.dtype.name, shape=list(values.shape), values=values.ravel().tolist())


def _step(node: NodeProto) -> Step:
    attributes = {each.name: _plain(each) for each in node.attribute}
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    return Step(op=node.op_type, inputs=list(node.input), outputs=list(node.output), attributes=attributes)


def _plain(attribute: AttributeProto) -> object:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return _constant(value)
    if isinstance(value, bytes):
        return value.decode()
    return value
