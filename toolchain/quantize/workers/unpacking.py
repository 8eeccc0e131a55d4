"""Takes a QDQ graph apart again, for a compiler that wants a float graph and a table of ranges."""

from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from toolchain.onnx_graph.index import Index, attribute, copy_of, prune, redirect, replace_all, with_shapes
from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.selection import WEIGHTED

ROUNDING = ("QuantizeLinear", "DequantizeLinear")
CLAMPING = ("Relu", "Clip")  # applied to the accumulator, so the tensor before one is not rounded


@dataclass(frozen=True)
class Unpacked:
    floats: ModelProto  # with the rounded weights, and the tensors' names as the QDQ graph has them
    ranges: dict[str, Range]
    weights: dict[str, Grid]
    int8_nodes: frozenset[str]


def unpack(model: ModelProto) -> Unpacked:
    model = with_shapes(model)
    int8 = nodes_in_int8(model.graph)
    weights = _fold_weights(model.graph)
    ranges = _remove_pairs(model.graph)
    index = Index(model.graph)
    for node in model.graph.node:
        reader = index.only_consumer(node.output[0])
        if node.name in int8 and reader is not None and reader.op_type in CLAMPING and reader.output[0] in ranges:
            ranges.setdefault(node.output[0], ranges[reader.output[0]])
    del model.graph.value_info[:]
    prune(model.graph)
    return Unpacked(with_shapes(model), ranges, weights, int8)


def unrounded(int8: ModelProto) -> ModelProto:
    """With the same weights and the same clipping, but activations that are never rounded."""
    model, index = copy_of(int8), Index(int8.graph)
    for node in model.graph.node:
        if pair := _pair_ending_in(node, index):
            quantize, grid = pair
            ends = {
                f"{node.output[0]}/{end}": value for end, value in zip(("lowest", "highest"), grid.ends, strict=True)
            }
            model.graph.initializer.extend(
                numpy_helper.from_array(np.array(value.item(), np.float32), name) for name, value in ends.items()
            )
            node.CopyFrom(helper.make_node("Clip", [quantize.input[0], *ends], node.output, node.name))
    return model


def nodes_in_int8(graph: GraphProto) -> frozenset[str]:
    """The nodes of a QDQ graph that read only rounded values, and that multiply or have their results rounded."""
    index, found = Index(graph), set()
    rounded = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}

    def ends_rounded(name: str) -> bool:
        if (reader := index.only_consumer(name)) is None:
            return not index.consumers[name] and name not in index.outputs
        return reader.op_type == "QuantizeLinear" or (reader.op_type in CLAMPING and ends_rounded(reader.output[0]))

    for node in (node for node in graph.node if node.op_type not in ROUNDING):
        multiplies = node.op_type in WEIGHTED
        read = node.input[:2] if multiplies else [name for name in node.input if name not in index.constants]
        if all(name in rounded for name in read if index.is_float(name)):
            if all(map(ends_rounded, node.output)):
                rounded.update(node.output)
            if multiplies or node.output[0] in rounded:
                found.add(node.name)
    return frozenset(found)


def _fold_weights(graph: GraphProto) -> dict[str, Grid]:
    index, grids = Index(graph), {}
    for node in (node for node in graph.node if node.op_type == "DequantizeLinear"):
        integers = index.constant(node.input[0])
        if integers is not None and (grid := params_of(node, index, integers.dtype)):
            axis = attribute(node, "axis", 1) % max(integers.ndim, 1)
            along = [-1 if each == axis else 1 for each in range(integers.ndim)]
            values = (integers.astype(np.float64) - grid.zero_point.reshape(along)) * grid.scale.reshape(along)
            graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float32), node.output[0]))
            grids[node.output[0]] = grid
    replace_all(graph.node, [node for node in graph.node if node.output[0] not in grids])
    return grids


def _remove_pairs(graph: GraphProto) -> dict[str, Range]:
    index, ranges = Index(graph), dict[str, Range]()
    for node in graph.node:
        if not (pair := _pair_ending_in(node, index)):
            continue
        quantize, grid = pair
        before, after = quantize.input[0], node.output[0]
        writer = index.producer.get(before)
        is_private = index.only_consumer(before) is quantize and index.only_consumer(node.input[0]) is node
        if writer is not None and is_private and writer.op_type not in ROUNDING and not after.startswith(before):
            replace_all(writer.output, [after if name == before else name for name in writer.output])
            node.output[0], before = f"{after}/unused", after
            index.producer[after] = writer
        elif after in index.outputs:
            node.CopyFrom(helper.make_node("Identity", [before], [after], node.name))
        else:
            redirect(graph, after, before)
        low, high = grid.ends
        ranges.setdefault(before, (low.item(), high.item()))
    return ranges


def _pair_ending_in(node: NodeProto, index: Index) -> tuple[NodeProto, Grid] | None:
    """The Q before this DQ, and their one scale."""
    quantize = index.producer.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
    if quantize is None or quantize.op_type != "QuantizeLinear":
        return None
    grid = params_of(node, index, np.dtype(np.uint8))
    return (quantize, grid) if grid and grid.scale.size == 1 else None


def params_of(node: NodeProto, index: Index, usual: np.dtype[np.generic]) -> Grid | None:
    scale = index.constant(node.input[1])
    if scale is None:
        return None
    zero_point = index.constant(node.input[2]) if any(node.input[2:]) else np.zeros(scale.shape, usual)
    return None if zero_point is None else Grid(scale, zero_point)
