"""Which nodes of a float graph run in int8, and which of their tensors are rounded."""

from collections.abc import Container, Set
from itertools import permutations, takewhile

import numpy as np
from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.cost import MULTIPLYING
from toolchain.onnx_graph.heads import SELECTING
from toolchain.onnx_graph.index import Index, attribute
from toolchain.onnx_graph.masks import masked_tensors
from toolchain.onnx_graph.spectrograms import spectrogram_nodes
from toolchain.records.scheme import QuantScheme

WEIGHTED = MULTIPLYING
COMBINING = ("Add", "Sub", "Mul", "Concat")
ACTIVATIONS = ("Relu", "Clip", "LeakyRelu", "PRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh")
RESAMPLING = ("AveragePool", "GlobalAveragePool", "ReduceMean", "Resize", "Pad")
CHEAP = COMBINING + ACTIVATIONS + RESAMPLING + SELECTING
LARGEST_CONSTANT = 1e4  # beyond this it is a mask, which would leave no steps for the data


def int8_nodes(graph: GraphProto, index: Index, float_nodes: Set[str]) -> set[str]:
    """Names every multiplying node, and the cheap nodes that follow on from one or from an input.

    A cheap node behind a float one stays in float. That keeps the likes of GELU and layer
    normalisation whole, which round badly piece by piece and which compilers fuse. A spectrogram stays in float,
    and so does the adding of an attention mask.
    """
    float_nodes = {*float_nodes, *(node.name for node in spectrogram_nodes(graph, index))}
    float_nodes |= {index.producer[name].name for name in masked_tensors(index) if name in index.producer}
    rounded = {value.name for value in graph.input}
    chosen = set()
    for node in graph.node:
        read = activations_read(node, index)
        if node.name in float_nodes or not read or not index.is_float(node.output[0]):
            continue
        joins_rounded = node.op_type in ("Add", "Concat") and not rounded.isdisjoint(read)
        follows = rounded.issuperset(read) or joins_rounded
        cheap = node.op_type in CHEAP and follows and _has_tame_constants(node, index)
        if node.op_type in WEIGHTED or cheap:
            chosen.add(node.name)
            rounded.update(node.output)
    return chosen


def activations_read(node: NodeProto, index: Index) -> list[str]:
    """Names the float tensors that a node computes with, but for constants."""
    operands = node.input if node.op_type in WEIGHTED + COMBINING else node.input[:1]
    return [name for name in operands if name not in index.constants and index.is_float(name)]


def touched_by(nodes: Set[str], graph: GraphProto) -> list[str]:
    """Lists the float activations that these nodes read or write."""
    index = Index(graph)
    chosen = (node for node in graph.node if node.name in nodes)
    touched = (name for node in chosen for name in (*activations_read(node, index), *node.output))
    return list(dict.fromkeys(filter(index.is_float, touched)))


def is_fused(tensor: str, index: Index, scheme: QuantScheme, integer_nodes: Set[str]) -> bool:
    """Tells whether a tensor lies inside one layer of the chip, where it is never rounded."""
    writer = index.producer.get(tensor)
    readers = index.consumers[tensor]
    if writer is None or tensor in index.outputs or not all(node.name in integer_nodes for node in (writer, *readers)):
        return False
    then = _operator_reading(tensor, index)
    if then is None or not scheme.fuses(writer.op_type, then, grouped=attribute(writer, "group", 1) > 1):
        return False
    # A layer has one accumulator, so only the first of its operands that could stay there does.
    earlier = takewhile(lambda name: name != tensor, readers[0].input if then in COMBINING else ())
    return not any(is_fused(name, index, scheme, integer_nodes) for name in earlier)


def _operator_reading(tensor: str, index: Index) -> str | None:
    """Names the one operator that reads a tensor, if there is only one."""
    readers = index.consumers[tensor]
    products = [node for node in readers if node.op_type == "Mul"]
    if len(products) == 1 and (sigmoid := _sigmoid_of_silu(products[0], index)) is not None:
        return "SiLU" if all(node.name in (products[0].name, sigmoid.name) for node in readers) else None
    return readers[0].op_type if len(readers) == 1 and list(readers[0].input).count(tensor) == 1 else None


def _sigmoid_of_silu(product: NodeProto, index: Index) -> NodeProto | None:
    for x, multiplier in permutations(product.input):
        writer = index.producer.get(multiplier)
        is_sigmoid = writer is not None and writer.op_type == "Sigmoid" and writer.input[0] == x
        if is_sigmoid and index.only_consumer(multiplier) is not None:
            return writer
    return None


def keeps_range(node: NodeProto, shared_scale_ops: Container[str] = ()) -> bool:
    """Tells whether a node's output lies within its input's range, and so shares that scale."""
    if node.op_type == "Pad":
        return not any(node.input[2:3])
    return node.op_type in SELECTING or (node.op_type in shared_scale_ops and attribute(node, "mode") != b"cubic")


def _has_tame_constants(node: NodeProto, index: Index) -> bool:
    """Tells whether a node's constant operands are small enough to share a range with the data."""
    constants = [index.constant(name) for name in node.input] if node.op_type in COMBINING else []
    return all(values is None or (values.size and np.abs(values).max() < LARGEST_CONSTANT) for values in constants)
