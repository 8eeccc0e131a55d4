"""Follows each of a tail's results back to the values that it is computed from."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper

from toolchain.board.arrays import Array, Tensors
from toolchain.board.steps import OPERATORS
from toolchain.onnx_graph.index import Index, attribute, with_shapes

NO_SOURCE = np.iinfo(np.int32).max  # the mark of a constant, which is above every other

ONE_BY_ONE = {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Exp", "Sqrt", "Sigmoid", "Cos", "Sin", "Cast"}
# Operators that move values. Each has the positions of the operands that hold those values.
MOVING = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity"), (0,)),
    **dict.fromkeys(("Slice", "Split", "Gather", "Tile", "Expand"), (0,)),
    "ScatterND": (0, 2),
}


class NoFitError(Exception):
    """Says why no head can stand in for a tail."""


def least_marks(tail: ModelProto, marks: Mapping[str, Array]) -> Tensors:
    """Gives each value of the tail's outputs the least of the marks of its sources. `marks` are for its inputs."""
    index = Index(with_shapes(tail).graph)
    known = dict(marks)
    for node in tail.graph.node:
        known.update(zip(node.output, _through(node, index, known), strict=True))
    return {each.name: known[each.name] for each in tail.graph.output}


def _through(node: NodeProto, index: Index, known: Tensors) -> list[Array]:
    """Gives the marks of a node's outputs."""
    shape = index.shape(node.output[0])
    if None in shape or not all(name in known or name in index.constants for name in filter(None, node.input)):
        raise NoFitError(f"the shape after its {node.op_type} is not fixed")

    def marks_of(name: str) -> Array:
        return known[name] if name in known else np.full(index.constants[name].dims, NO_SOURCE, np.int32)

    if node.op_type in ONE_BY_ONE:
        return [reduce(np.minimum, map(marks_of, node.input))]
    if node.op_type == "Concat":
        return [np.concatenate(list(map(marks_of, node.input)), attribute(node, "axis"))]
    if node.op_type in MOVING:
        operands = [
            marks_of(name) if at in MOVING[node.op_type] else _fixed(name, node, index)
            for at, name in enumerate(node.input)
        ]
        moved = _run(node.op_type, node, operands)
        return moved if isinstance(moved, list) else [moved]

    first = marks_of(node.input[0])
    if node.op_type == "Softmax":
        return [np.broadcast_to(first.min(attribute(node, "axis", -1), keepdims=True), first.shape)]
    if node.op_type == "ReduceSum":
        return [_run("ReduceMin", node, [first, *(_fixed(name, node, index) for name in node.input[1:])])]
    if node.op_type in ("Conv", "MatMul"):  # as a weighted sum of bins
        least = first.min(1 if node.op_type == "Conv" else -1)
        if least.size == math.prod(filter(None, shape)):
            return [least.reshape(list(filter(None, shape)))]
    raise NoFitError(f"it has a {node.op_type}, which no head has")


def _fixed(name: str, node: NodeProto, index: Index) -> Array | None:
    """Gives an operand that says how values are moved, or None for one that is left out."""
    if name and name not in index.constants:
        raise NoFitError(f"the data decides what its {node.op_type} does")
    return index.constant(name)


def _run(operator: str, node: NodeProto, operands: list[Any]) -> Any:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if operator == "Split":
        attributes["num_outputs"] = len(node.output)
    return OPERATORS[operator](*operands, **attributes)
