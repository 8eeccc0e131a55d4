"""Finishes a graph from quantization-aware training, keeping every scale that it has.

Such a graph rounds its activations, but its weights arrive as floats that lie on a grid, and its input and
pooling layers have no scales at all.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto

from toolchain.contract import Contract
from toolchain.data.feed import pixel_ranges
from toolchain.errors import BuildError, some
from toolchain.graphs.cost import float_mac_share
from toolchain.graphs.index import Index, prune, redirect, with_shapes
from toolchain.quantize.coverage import SELECTING, activations_read, int8_nodes, is_fused
from toolchain.quantize.qdq import Grid, Range, Recipe, write_qdq

# Their outputs lie within their inputs' range, and the reverse is a fair rule for those that clamp or select.
BOUNDED = (*SELECTING, "AveragePool", "GlobalAveragePool", "ReduceMean", "Concat", "Resize", "Pad", "Relu", "Clip")


def complete(out: Path, model: Mapping[str, Path]) -> str:
    source = onnx.load_model_from_string(model["model.onnx"].read_bytes())
    ranges = pixel_ranges(Contract.read(model["contract.json"])) | take_ranges(source.graph)
    floats = with_shapes(source)
    graph, index = floats.graph, Index(floats.graph)
    for node in graph.node:
        read = activations_read(node, index)
        if node.op_type in BOUNDED and read and ranges.keys() >= set(read):
            span = min(ranges[name][0] for name in read), max(ranges[name][1] for name in read)
            ranges = dict.fromkeys(node.output, span) | ranges
    for node in reversed(graph.node):
        if node.op_type in (*SELECTING, "Concat") and node.output[0] in ranges:
            ranges = dict.fromkeys(activations_read(node, index), ranges[node.output[0]]) | ranges

    float_nodes: set[str] = set()
    while unscaled := _unscaled(graph, index, float_nodes, ranges):
        float_nodes |= unscaled
    quantized = write_qdq(floats, Recipe(ranges, frozenset(float_nodes), keep_grids=True))
    if float_mac_share(quantized) == 1:
        raise BuildError(
            f"The model is only partly quantized: {some(sorted(float_nodes))} lack scales.",
            "Name the float model, and a `calibration` set.",
        )
    (out / "model.onnx").write_bytes(quantized.SerializeToString())
    for name in model.keys() - {"model.onnx"}:
        (out / name).write_bytes(model[name].read_bytes())
    return f"its own scales, {1 - float_mac_share(quantized):.1%} of multiply-adds in int8"


def take_ranges(graph: GraphProto) -> dict[str, Range]:
    """Removes each Q/DQ pair, and gives the range that it stood for."""
    index, ranges = Index(graph), {}
    for node in [node for node in graph.node if node.op_type == "DequantizeLinear"]:
        quantize, scale = index.producer.get(node.input[0]), index.constant(node.input[1])
        zero_point = index.constant(node.input[2]) if len(node.input) > 2 else np.array(0, np.uint8)
        if quantize is None or quantize.op_type != "QuantizeLinear" or scale is None or zero_point is None:
            continue
        name = quantize.input[0]
        if scale.size == 1:
            low, high = Grid(scale, zero_point).ends
            ranges[name] = ranges[node.output[0]] = (low.item(), high.item())
        if node.output[0] in index.outputs:
            node.CopyFrom(onnx.helper.make_node("Identity", [name], node.output, node.name))
        else:
            redirect(graph, node.output[0], name)
    prune(graph)
    return ranges


def _unscaled(graph: GraphProto, index: Index, float_nodes: set[str], ranges: Mapping[str, Range]) -> set[str]:
    int8 = int8_nodes(graph, index, float_nodes)
    return {
        node.name
        for node in graph.node
        if node.name in int8
        for name in (*activations_read(node, index), *filter(index.is_float, node.output))
        if name not in ranges and not is_fused(name, index, int8)
    }
