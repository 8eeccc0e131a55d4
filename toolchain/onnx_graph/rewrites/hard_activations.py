"""Rewrites hard-sigmoid and hard-swish as one node each, however their sums, clips and products were ordered."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.affine import affine_of
from toolchain.onnx_graph.rewrites.clips import bounds_of
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of

CLOSE = 1e-4  # a sixth is also written 0.16667


class Line(NamedTuple):
    """The function source * factor + shift."""

    source: str
    factor: float = 1
    shift: float = 0


class Ramp(NamedTuple):
    """The function clip(line, 0, 1) * height + floor."""

    line: Line
    height: float
    floor: float


def hard_sigmoid(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a Clip and the scales and shifts around it by a HardSigmoid, where they amount to one."""
    clip, outer = _before_constants(node, graph)
    ramp = _ramp(clip, graph) if clip is not None and clip.op_type == "Clip" else None
    if ramp is None:
        return None
    is_plain_clip = outer.factor == 1 and outer.shift == 0 and ramp.line.source == node.input[0]
    if is_plain_clip:
        return None
    starts_at_zero = abs(ramp.floor * outer.factor + outer.shift) < CLOSE
    rises_by_one = _close(ramp.height * outer.factor, 1)
    if not (starts_at_zero and rises_by_one):
        return None
    return [instead_of(node, "HardSigmoid", [ramp.line.source], alpha=ramp.line.factor, beta=ramp.line.shift)]


def hard_swish(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a tensor times its own hard sigmoid by a HardSwish."""
    product, outer = _before_constants(node, graph)
    if product is None or product.op_type != "Mul" or outer.shift:
        return None
    for value, multiplier in (product.input, reversed(product.input)):
        after_ramp = _line(multiplier, graph)
        ramp = _ramp(graph.producer.get(after_ramp.source), graph)
        if ramp is None or ramp.floor or after_ramp.shift:
            continue
        # The multiplied tensor may itself be scaled and shifted from another, so try each on the way back.
        for x, factor, shift in _lines(value, graph):
            own = _line(x, graph)
            is_sixth = _close(ramp.line.factor, own.factor / 6) and _close(ramp.line.shift, own.shift / 6 + 0.5)
            gain = factor * after_ramp.factor * ramp.height * outer.factor
            if own.source == ramp.line.source and is_sixth and _close(gain, 1) and not shift:
                return [instead_of(node, "HardSwish", [x])]
    return None


def _ramp(node: NodeProto | None, graph: Editor) -> Ramp | None:
    """Describes a HardSigmoid, or a node that bounds on both sides, as a ramp."""
    if node is not None and node.op_type == "HardSigmoid":
        x, factor, shift = _line(node.input[0], graph)
        alpha = attribute(node, "alpha", 0.2)
        beta = attribute(node, "beta", 0.5)
        return Ramp(Line(x, factor=factor * alpha, shift=shift * alpha + beta), height=1, floor=0)
    bounds = bounds_of(node, graph)
    if bounds is None:
        return None
    bounded, low, high = bounds
    height = high - low
    if not 0 < height < math.inf:
        return None
    x, factor, shift = _line(bounded, graph)
    return Ramp(Line(x, factor=factor / height, shift=(shift - low) / height), height=height, floor=low)


def _before_constants(node: NodeProto, graph: Editor) -> tuple[NodeProto | None, Line]:
    """Returns the last node that does more than scale and shift, and what is done to its output up to this one."""
    if (own := _step(node, graph)) is None:
        return node, Line(node.output[0])
    line = _through(own, _line(own.source, graph))
    return graph.producer.get(line.source), line


def _line(name: str, graph: Editor) -> Line:
    """Describes a tensor in terms of the earliest one that it is only scaled and shifted from."""
    return list(_lines(name, graph))[-1]


def _lines(name: str, graph: Editor) -> Iterator[Line]:
    """Yields a tensor in terms of itself, and then of each one that it is computed from by single constants alone."""
    line = Line(name)
    yield line
    while step := _step(graph.producer.get(line.source), graph):
        line = _through(line, step)
        yield line


def _step(node: NodeProto | None, graph: Editor) -> Line | None:
    """Describes one node as a line, if it scales or shifts by a single number."""
    affine = affine_of(node, graph)
    if affine is None or affine.factor.size > 1 or affine.shift.size > 1:
        return None
    return Line(affine.source, factor=affine.factor.item(), shift=affine.shift.item())


def _through(outer: Line, inner: Line) -> Line:
    """Returns the line that applies `inner` and then `outer`."""
    return Line(inner.source, factor=outer.factor * inner.factor, shift=outer.shift + outer.factor * inner.shift)


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=CLOSE, abs_tol=1e-9)
