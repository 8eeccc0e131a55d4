"""Applies the activation of a narrow transposed convolution before its pixels are spread, and not after.

A mask's last layer may have one channel, which a chip pads to dozens before it looks up a sigmoid for each. Where the
kernel equals the stride, a 1 x 1 convolution gives each block of pixels as channels, and DepthToSpace spreads them.
"""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import operand
from toolchain.onnx_graph.speedups.channels import NARROW, is_elementwise, layer_behind, redo_elementwise
from toolchain.onnx_graph.speedups.convolution import Convolution
from toolchain.onnx_graph.speedups.draft import Change, Draft


def enlarge_last(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes the change for the layer whose activation ends with `node`."""
    result = node.output[0]
    if not is_elementwise(node, graph) or graph.channels(result) > NARROW:
        return
    steps = layer_behind(result, graph)
    if not steps or not _writes_blocks(steps[0], graph):
        return
    layer, *activation = steps
    weights = np.asarray(graph.constant(layer.input[1]))
    bias = graph.constant(operand(layer, 2))
    inputs, outputs, side, _ = weights.shape
    order = np.tile(np.arange(outputs), side * side)

    change = Change(f"spread the pixels of {layer.name} after its activation", graph)
    blocks = {step.output[0]: change.fresh(f"{step.output[0]}/blocks") for step in steps}
    change.sources = {new: old for old, new in blocks.items()}
    pointwise = Convolution(
        weights=weights.transpose(2, 3, 1, 0).reshape(-1, inputs, 1, 1),
        bias=None if bias is None else bias[order],
    )
    made = pointwise.add_to(change, layer.input[0], blocks[layer.output[0]])
    made.name = layer.name
    made.doc_string = layer.doc_string
    for step in activation:
        redo_elementwise(step, maps=blocks, order=order, change=change, graph=graph)
    change.add("DepthToSpace", [blocks[result]], result, blocksize=side, mode="DCR")
    yield change


def _writes_blocks(node: NodeProto, graph: Draft) -> bool:
    """Says whether this turns each pixel into a square of its own."""
    if node.op_type != "ConvTranspose" or node.domain or attribute(node, "group", 1) != 1:
        return False
    if not graph.is_map(node.input[0]) or not all(name in graph.constants for name in node.input[1:] if name):
        return False
    side = graph.sizes(node.input[1])[2]
    if graph.sizes(node.input[1])[3] != side or attribute(node, "strides") != [side, side]:
        return False
    if any(attribute(node, "pads", ())) or set(attribute(node, "dilations", [1])) != {1}:
        return False
    return graph.sizes(node.output[0])[2:] == [side * size for size in graph.sizes(node.input[0])[2:]]
