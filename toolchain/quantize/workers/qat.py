"""Finishes a graph from quantization-aware training, keeping every scale that it has.

Such a graph rounds its activations, but its weights arrive as floats that lie on a grid, and its input and
pooling layers have no scales at all.
"""

from collections.abc import Mapping
from pathlib import Path

from onnx import GraphProto

from toolchain.data.workers.feed import pixel_ranges
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.files import read_parts
from toolchain.onnx_graph.heads import SELECTING
from toolchain.onnx_graph.index import Index
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.quantize.requests import CompleteQat
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.selection import activations_read, int8_nodes, is_fused
from toolchain.quantize.workers.weights import Weights, nearest
from toolchain.records.scheme import QuantScheme

# Their outputs lie within their inputs' range, and the reverse is a fair rule for those that clamp or select.
BOUNDED = (*SELECTING, "AveragePool", "GlobalAveragePool", "ReduceMean", "Concat", "Resize", "Pad", "Relu", "Clip")


def complete(out: Path, request: CompleteQat) -> str:
    """Writes the model in QDQ form. A node whose tensors have no range stays in float."""
    source, tail = read_parts(request.model)
    trained = Exportable(source, scheme=request.scheme)
    floats = with_short_strides(trained.floats, request.scheme.longest_stride)
    graph = floats.graph
    ranges = _spread_out(pixel_ranges(request.model.contract) | trained.ranges, graph)

    float_nodes: set[str] = set()
    while unscaled := _unscaled(graph, request.scheme, float_nodes, ranges):
        float_nodes |= unscaled
    encodings = Encodings.plain(graph, ranges, scheme=request.scheme, float_nodes=float_nodes)
    candidate = Candidate(floats=floats, encodings=encodings, tail=tail)
    candidate = candidate.with_weights(_trained_weights(graph, request.scheme))
    if float_mac_share(candidate.quantized()) == 1:
        raise BuildError(
            f"The model is only partly quantized: {abbreviate(sorted(float_nodes))} lack scales.",
            "Name the float model, and a `calibration` set.",
        )
    return f"its own scales, {save(out, candidate, request.model.contract)}"


def _spread_out(ranges: dict[str, Range], graph: GraphProto) -> dict[str, Range]:
    """Adds the ranges that follow from the known ones, first downstream and then upstream."""
    index = Index(graph)
    for node in graph.node:
        read = activations_read(node, index)
        if node.op_type in BOUNDED and read and ranges.keys() >= set(read):
            low = min(ranges[name][0] for name in read)
            high = max(ranges[name][1] for name in read)
            ranges = dict.fromkeys(node.output, (low, high)) | ranges
    for node in reversed(graph.node):
        if node.op_type in (*SELECTING, "Concat") and node.output[0] in ranges:
            ranges = dict.fromkeys(activations_read(node, index), ranges[node.output[0]]) | ranges
    return ranges


def _trained_weights(graph: GraphProto, scheme: QuantScheme) -> dict[str, Weights]:
    """Keeps the grid of each layer whose weights lie on one."""
    index = Index(graph)
    found = {}
    for name, layer in layers_of(graph, index).items():
        if grid := Grid.under(layer.weights(index)):
            found[name] = nearest(layer, index, scheme, grid=grid)
    return found


def _unscaled(graph: GraphProto, scheme: QuantScheme, float_nodes: set[str], ranges: Mapping[str, Range]) -> set[str]:
    """Names the integer nodes that would round a tensor that has no range."""
    index = Index(graph)
    int8 = int8_nodes(graph, index, float_nodes)
    found = set()
    for node in graph.node:
        if node.name not in int8:
            continue
        tensors = [*activations_read(node, index), *filter(index.is_float, node.output)]
        if any(name not in ranges and not is_fused(name, index, scheme, int8) for name in tensors):
            found.add(node.name)
    return found
