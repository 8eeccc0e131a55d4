"""Rewrites an activation with a slope below zero as a LeakyRelu, or a PRelu if each channel has its own."""

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.rewrites.affine import affine_of
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of


def leaky_relu(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces any spelling of an activation with a slope below zero by a LeakyRelu or a PRelu."""
    if node.op_type not in ("PRelu", "Max", "Add", "Sub") or len(node.input) != 2:
        return None
    first, second = node.input
    found = _sloped(node.op_type, first, second, graph)
    if found is None and node.op_type in ("Max", "Add"):
        found = _sloped(node.op_type, second, first, graph)
    if found is None:
        return None
    x, slopes = found
    if slopes.size == 1:
        return [instead_of(node, "LeakyRelu", [x], alpha=float(slopes.item()))]
    if node.op_type == "PRelu" and len(slopes) > 1:
        return None
    first_long_axis = np.flatnonzero(np.array(slopes.shape) > 1)[0]
    slopes = slopes.reshape(slopes.shape[first_long_axis:])
    return [instead_of(node, "PRelu", [x, graph.store(f"{node.name}/slopes", slopes)])]


def _sloped(op: str, first: str, second: str, graph: Editor) -> tuple[str, Array] | None:
    """Returns x and the slopes of PRelu(x, a), max(x, a * x), or relu(x) plus a multiple of x's negative part."""
    if op == "PRelu":
        slopes = graph.constant(second)
        return None if slopes is None else (first, slopes)
    if (scaled := _scaled(second, graph)) is None:
        return None
    source, factor = scaled
    if op == "Max":
        return scaled if source == first and (factor <= 1).all() else None
    positive = graph.writer(first, "Relu")
    if positive is None:
        return None
    x = positive.input[0]
    if further := _scaled(source, graph):  # as in a * (x - abs(x)) * 0.5
        source, further_factor = further
        factor = factor * further_factor
    multiple = _multiple_of_negative_part(source, x, graph)
    if multiple is None:
        return None
    return x, factor * (multiple if op == "Add" else -multiple)


def _multiple_of_negative_part(name: str, x: str, graph: Editor) -> float | None:
    """Returns how many times min(x, 0) a tensor is: -1 for relu(-x), and 2 for x - abs(x)."""
    if (relu := graph.writer(name, "Relu")) and (scaled := _scaled(relu.input[0], graph)):
        source, factor = scaled
        return -1 if source == x and (factor == -1).all() else None
    if (difference := graph.writer(name, "Sub")) and (magnitude := graph.writer(difference.input[1], "Abs")):
        return 2 if difference.input[0] == magnitude.input[0] == x else None
    return None


def _scaled(name: str, graph: Editor) -> tuple[str, Array] | None:
    """Returns the source and the factor of a tensor that is another times a constant."""
    affine = affine_of(graph.producer.get(name), graph)
    return (affine.source, affine.factor) if affine and not affine.shift.any() else None
