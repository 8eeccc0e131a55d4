"""Unrolls loops that always run the same few times, as Keras writes a recurrent layer. No accelerator loops."""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.cost import LAYERS
from toolchain.onnx_graph.index import Index, attribute, copy_of, giving, nested_nodes, rename, replace_all
from toolchain.onnx_graph.inlining import drop_unused, identities
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import find_static

MOST_ITERATIONS = 128


def with_loops_unrolled(model: ModelProto, feed: Tensors) -> ModelProto:
    """Returns the model with a copy of the body for each iteration of a Loop that holds layers.

    A Loop stays if its end depends on the data, or if it runs more than MOST_ITERATIONS times. The inputs must
    have fixed shapes, and `feed` is any input that the model runs on.
    """
    loops = [node for node in model.graph.node if node.op_type == "Loop"]
    with_layers = [loop for loop in loops if any(each.op_type in LAYERS for each in nested_nodes([loop]))]
    first_outputs = [loop.output[0] for loop in with_layers]
    for result in first_outputs:
        iterations = _count_iterations(model, result, feed)
        if not 0 < iterations <= MOST_ITERATIONS:
            continue
        unrolled = copy_of(model)
        deciding = _unroll(unrolled.graph, result, iterations)
        if find_static(unrolled.graph).values.issuperset(deciding):
            drop_unused(unrolled.graph)
            model = unrolled
    return model


def _count_iterations(model: ModelProto, result: str, feed: Tensors) -> int:
    """Runs the Loop that gives `result`, with a further output that lists the number of each iteration."""
    counting = copy_of(model)
    loop = Index(counting.graph).producer[result]
    body = attribute(loop, "body")
    number = f"{result}/iteration"
    body.node.append(helper.make_node("Identity", [body.input[0].name], [number]))
    body.output.append(helper.make_tensor_value_info(number, TensorProto.INT64, None))
    numbers = f"{result}/iterations"
    loop.output.append(numbers)
    return len(Session(giving(counting, [numbers]), optimize=False)(feed)[numbers])


def _unroll(graph: GraphProto, result: str, iterations: int) -> list[str]:
    """Replaces the Loop that gives `result` by copies of its body. Returns the tensors that decided when it ended."""
    position = next(position for position, node in enumerate(graph.node) if result in node.output)
    loop = graph.node[position]
    body = GraphProto()
    body.CopyFrom(attribute(loop, "body"))
    rename(body, {tensor.name: f"{result}/{tensor.name}" for tensor in body.initializer})
    graph.initializer.extend(body.initializer)
    del body.initializer[:]

    limit, condition, *carried = loop.input
    condition = condition or _add_constant(graph, f"{result}/true", np.array(True))
    deciding = [limit, condition]
    nodes: list[NodeProto] = []
    scanned = []  # for each iteration, its part of each of the outputs that the Loop stacks
    for iteration in range(iterations):
        prefix = f"{result}/step{iteration}"
        number = _add_constant(graph, f"{prefix}/number", np.array(iteration, np.int64))
        condition, *results = _inline(body, prefix, [number, condition, *carried], nodes)
        scanned.append(results[len(carried) :])
        carried = results[: len(carried)]
        deciding.append(condition)

    nodes += identities(carried, loop.output[: len(carried)])
    first_axis = _add_constant(graph, f"{result}/first_axis", np.array([0], np.int64))
    for stacked, parts in zip(loop.output[len(carried) :], zip(*scanned, strict=True), strict=True):
        rows = [f"{stacked}/row{iteration}" for iteration in range(iterations)]
        nodes += [
            helper.make_node("Unsqueeze", [part, first_axis], [row]) for part, row in zip(parts, rows, strict=True)
        ]
        nodes.append(helper.make_node("Concat", rows, [stacked], axis=0))
    replace_all(graph.node, [*graph.node[:position], *nodes, *graph.node[position + 1 :]])
    return deciding


def _inline(body: GraphProto, prefix: str, arguments: Sequence[str], nodes: list[NodeProto]) -> list[str]:
    """Adds a copy of a body to `nodes`, under names that start with `prefix`. Returns the names of its results."""
    step = GraphProto()
    step.CopyFrom(body)
    own = [value.name for value in step.input]
    for node in step.node:
        own += filter(None, node.output)
        if node.name:
            node.name = f"{prefix}/{node.name}"
    rename(step, {name: f"{prefix}/{name}" for name in own})
    nodes += identities(arguments, [value.name for value in step.input])
    nodes += step.node
    return [value.name for value in step.output]


def _add_constant(graph: GraphProto, name: str, value: Array) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name
