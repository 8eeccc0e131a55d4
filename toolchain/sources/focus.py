"""Rewrites a Focus stem, whose strided slices NPUs leave to the CPU, as the convolution that it amounts to."""

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from toolchain.graphs.index import Index, attribute, prune, replace_all
from toolchain.sources.strides import is_plain

Phase = tuple[str, int, int]  # a tensor, and the row and column from which every second one is taken


def fold_focus(graph: GraphProto) -> None:
    """Four phases of an image, joined and then convolved, equal one convolution with twice the kernel and stride."""
    index = Index(graph)
    for join in graph.node:
        conv = index.only_consumer(join.output[0])
        if (
            join.op_type != "Concat"
            or attribute(join, "axis") != 1
            or conv is None
            or conv.op_type != "Conv"
            or not is_plain(conv)
        ):
            continue
        phases = [phase for name in join.input if (phase := _phase(name, index))]
        weights = index.constant(conv.input[1])
        if len(phases) != len(join.input) or len({source for source, _, _ in phases}) != 1 or weights is None:
            continue
        source, (outputs, _, height, width) = phases[0][0], weights.shape
        parts = np.split(weights, len(phases), axis=1)
        folded = np.zeros((outputs, parts[0].shape[1], 2 * height, 2 * width), weights.dtype)
        for part, (_, row, column) in zip(parts, phases, strict=True):
            folded[:, :, row::2, column::2] += part
        conv.input[0], conv.input[1] = source, f"{conv.output[0]}/focus"
        graph.initializer.append(numpy_helper.from_array(folded, conv.input[1]))
        usual = {"kernel_shape": [height, width], "strides": [1, 1], "pads": [0] * 4}
        doubled = {name: [2 * size for size in attribute(conv, name, default)] for name, default in usual.items()}
        replace_all(conv.attribute, [helper.make_attribute(name, sizes) for name, sizes in doubled.items()])
    prune(graph)


def _phase(name: str, index: Index) -> Phase | None:
    starts: dict[int, int] = {}
    while len(starts) < 2 and (node := index.producer.get(name)) is not None:
        taken = _every_second(node, index)
        if not taken or taken.keys() & starts.keys():
            return None
        starts, name = starts | taken, node.input[0]
    return (name, starts[2], starts[3]) if starts.keys() == {2, 3} and len(index.shape(name)) == 4 else None


def _every_second(node: NodeProto, index: Index) -> dict[int, int] | None:
    """Where a Slice starts on each of its axes, if it takes every second value of an even number, to the end."""
    operands = [values for name in node.input[1:] if (values := index.constant(name)) is not None]
    shape = index.shape(node.input[0]) if node.op_type == "Slice" else []
    if len(operands) != 4 or len(shape) != 4:
        return None
    slices = [(start, end, axis % 4, step) for start, end, axis, step in np.stack(operands, 1).tolist()]
    for start, end, axis, step in slices:
        size = shape[axis] or 1
        if start not in (0, 1) or step != 2 or end < size or size % 2:
            return None
    return {axis: start for start, _, axis, _ in slices}
