"""Rewrites a Focus stem, whose strided slices NPUs leave to the CPU, as the convolution that it amounts to."""

from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.onnx_graph.rewrites.editor import Editor, merged
from toolchain.onnx_graph.rewrites.strides import WINDOW, is_plain


class Phase(NamedTuple):
    """Every second row and column of a tensor, starting at `row` and `column`."""

    source: str
    row: int
    column: int


def fold_focus(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces four phases of an image, joined and convolved, by one convolution with twice the kernel and stride."""
    join = graph.private_writer(node.input[0], "Concat") if is_plain(node) else None
    if join is None or attribute(join, "axis") % 4 != 1:
        return None
    phases = [phase for name in join.input if (phase := _phase(name, graph))]
    weights = graph.constant(node.input[1])
    if len(phases) != len(join.input) or len({phase.source for phase in phases}) != 1 or weights is None:
        return None
    source = phases[0].source
    outputs, _, height, width = weights.shape
    parts = np.split(weights, len(phases), axis=1)
    folded = np.zeros((outputs, parts[0].shape[1], 2 * height, 2 * width), weights.dtype)
    for part, each in zip(parts, phases, strict=True):
        folded[:, :, each.row :: 2, each.column :: 2] += part
    doubled = {name: [2 * size for size in attribute(node, name)] for name in WINDOW}
    stored = graph.store(f"{node.output[0]}/focus", folded)
    return [merged(node, node, [source, stored, *node.input[2:]], **doubled)]


def _phase(name: str, index: Index) -> Phase | None:
    """Returns the phase that a tensor holds, if one or two Slices take it from an image."""
    starts: dict[int, int] = {}
    while len(starts) < 2 and (node := index.producer.get(name)) is not None:
        taken = _every_second(node, index)
        if not taken or taken.keys() & starts.keys():
            return None
        starts = starts | taken
        name = node.input[0]
    if starts.keys() != {2, 3} or len(index.shape(name)) != 4:
        return None
    return Phase(source=name, row=starts[2], column=starts[3])


def _every_second(node: NodeProto, index: Index) -> dict[int, int] | None:
    """Returns where a Slice starts on each axis, if it takes every second value of an even number, to the end."""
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
