"""Turns the inputs that always have one value into constants of the graph."""

import math
from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, attribute, dtype_of, nested_nodes, replace_all, shape_of
from toolchain.records.source import Constant
from toolchain.sources.shapes import Shapes

MOST_SETTINGS = 8  # integers in an input that is taken for a setting, and not for data


def constant_array(name: str, value: Constant, shape: list[int], dtype: str) -> Array:
    """Returns a `value` of models.toml as the array that an input takes. One value fills all of the input."""
    written = np.array(value)
    is_text = written.dtype.kind == "U"
    fits = is_text == (np.dtype(dtype).kind in "OU")
    if fits:
        with np.errstate(all="ignore"):
            array = written.astype(dtype)
        is_rounded_float = array.dtype.kind == "f" and np.array_equal(np.isfinite(array), np.isfinite(written))
        fits = is_rounded_float or np.array_equal(array, written)
    if not fits:
        kind = "text" if np.dtype(dtype).kind in "OU" else dtype
        raise BuildError(f"models.toml gives the input {name!r} the value {value!r}, but it takes {kind}.")
    if array.ndim == 0:
        return np.full(shape, array, array.dtype)
    return array.reshape(shape)


def with_constants(inputs: Tensors, shapes: Shapes) -> Tensors:
    """Returns a probe's inputs, with the `value` of each that has one in place of its random values."""
    settled = dict(inputs)
    for name, array in inputs.items():
        value = shapes.constant_for(name)
        if value is not None:
            settled[name] = constant_array(name, value, list(array.shape), str(array.dtype))
    return settled


def fold_inputs(graph: GraphProto, constants: Tensors) -> None:
    """Replaces these inputs by constants of the same names."""
    remaining = [value for value in graph.input if value.name not in constants]
    if not remaining:
        raise BuildError("models.toml gives every input of the model a `value`.", "Leave one for the samples to fill.")
    replace_all(graph.input, remaining)
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())


def likely_constants(model: ModelProto, shapes: Shapes) -> dict[str, Constant]:
    """Finds the inputs with no table that only tell the model which branch to take, such as a sample rate.

    Returns for each the value that the model compares it with, or else 1.
    """
    graph = model.graph
    settings = {value.name: value for value in graph.input if _is_setting(value) and not shapes.output_for(value.name)}
    data = {value.name for value in graph.input} - settings.keys()
    nodes = list(nested_nodes(graph.node))
    conditions = [node.input[0] for node in nodes if node.op_type == "If"]
    if not (settings and data and conditions):
        return {}

    # Names are looked up across branches, whose nodes may read any tensor from outside.
    index = Index(GraphProto(node=[_without_branches(node) for node in nodes]))
    sizes = {node.output[0] for node in nodes if node.op_type in ("Shape", "Size")}
    likely = {}
    for condition in conditions:
        read = index.upstream([condition], stop=sizes)
        if not read.isdisjoint(data):
            continue
        for name in sorted(read & settings.keys()):
            if name not in likely and not shapes.has_table(name):
                likely[name] = _likely_value(settings[name], _compared_values(read, name, index, graph))
    return likely


def _is_setting(value: ValueInfoProto) -> bool:
    shape = shape_of(value)
    if None in shape or not value.type.tensor_type.HasField("shape"):
        return False
    size = math.prod(size or 1 for size in shape)
    return size == 1 or (size <= MOST_SETTINGS and np.dtype(dtype_of(value)).kind != "f")


def _without_branches(node: NodeProto) -> NodeProto:
    """Returns a node without its attributes. An If then reads the results of its branches."""
    results = [value.name for each in node.attribute for value in each.g.output]
    return helper.make_node(node.op_type, [*node.input, *results], node.output)


def _compared_values(read: set[str], name: str, index: Index, graph: GraphProto) -> Iterator[Array]:
    """Yields the constants that the Equal nodes among these tensors hold an input against."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in nested_nodes(graph.node):
        if node.op_type == "Constant" and attribute(node, "value") is not None:
            constants[node.output[0]] = attribute(node, "value")
        elif node.op_type == "Equal" and node.output[0] in read and name in index.upstream(node.input):
            yield from (numpy_helper.to_array(constants[each]) for each in node.input if each in constants)


def _likely_value(value: ValueInfoProto, compared: Iterator[Array]) -> Constant:
    single = next((array for array in compared if array.size == 1), np.ones(()))
    likely: Constant = single.astype(dtype_of(value)).item()
    return likely
