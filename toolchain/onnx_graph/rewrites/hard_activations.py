"""Hard-sigmoid and hard-swish are one node each, however their sums, clips and products were ordered."""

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
    """Describes source * factor + shift."""

    source: str
    factor: float = 1
    shift: float = 0


class Ramp(NamedTuple):
    """Describes clip(line, 0, 1) * height + floor."""

    line: Line
    height: float
    floor: float


def hard_sigmoid(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a Clip and the scales and shifts around it by a HardSigmoid, where they amount to one."""
    clip, outer = _before_constants(node, graph)
    ramp = _ramp(clip, graph) if clip is not None and clip.op_type == "Clip" else None
    if ramp is None or (outer[1:] == (1, 0) and ramp.line.source == node.input[0]):  # a plain Clip
        return None
    if not (_close(ramp.height * outer.factor, 1) and abs(ramp.floor * outer.factor + outer.shift) < CLOSE):
        return None
    return [instead_of(node, "HardSigmoid", [ramp.line.source], alpha=ramp.line.factor, beta=ramp.line.shift)]


def hard_swish(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a tensor times its own hard sigmoid by a HardSwish."""
    product, outer = _before_constants(node, graph)
    if product is None or product.op_type != "Mul" or outer.shift:
        return None
    for value, multiplier in (product.input, reversed(product.input)):
        lifted = _line(multiplier, graph)
        if (ramp := _ramp(graph.producer.get(lifted.source), graph)) is None or ramp.floor or lifted.shift:
            continue
        # The multiplied tensor may itself be scaled and shifted from another, so try each on the way back.
        for x, factor, shift in _lines(value, graph):
            own = _line(x, graph)
            is_sixth = _close(ramp.line.factor, own.factor / 6) and _close(ramp.line.shift, own.shift / 6 + 0.5)
            gain = factor * lifted.factor * ramp.height * outer.factor
            if own.source == ramp.line.source and is_sixth and _close(gain, 1) and not shift:
                return [instead_of(node, "HardSwish", [x])]
    return None


def _ramp(node: NodeProto | None, graph: Editor) -> Ramp | None:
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
    return list(_lines(name, graph))[-1]


def _lines(name: str, graph: Editor) -> Iterator[Line]:
    """Yields a tensor in terms of itself, and then of each one that it is computed from by single constants alone."""
    line = Line(name)
    yield line
    while step := _step(graph.producer.get(line.source), graph):
        line = _through(line, step)
        yield line


def _step(node: NodeProto | None, graph: Editor) -> Line | None:
    affine = affine_of(node, graph)
    if affine is None or affine.factor.size > 1 or affine.shift.size > 1:
        return None
    return Line(affine.source, factor=affine.factor.item(), shift=affine.shift.item())


def _through(outer: Line, inner: Line) -> Line:
    return Line(inner.source, factor=outer.factor * inner.factor, shift=outer.shift + outer.factor * inner.shift)


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=CLOSE, abs_tol=1e-9)
