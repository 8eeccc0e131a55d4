"""Hard-sigmoid and hard-swish are one node each, however their sums, clips and products were ordered."""

import math

from onnx import NodeProto

from toolchain.graphs.index import attribute
from toolchain.graphs.rewrites.affine import affine_of
from toolchain.graphs.rewrites.clips import bounds_of
from toolchain.graphs.rewrites.editor import Editor, instead_of

CLOSE = 1e-4  # a sixth is also written 0.16667


def hard_sigmoid(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    if node.op_type not in ("Clip", "Mul", "Div", "Add"):
        return None
    clipped, factor, shift = _line(node.output[0], graph)
    ramp = _ramp(clipped, graph) if graph.writer(clipped, "Clip") is not None else None
    if ramp is None:
        return None
    x, slope, offset, low, high = ramp
    unit = math.isclose(low * factor + shift, 0, abs_tol=CLOSE) and _close(high * factor + shift, 1)
    if not unit or (slope * factor, offset * factor + shift) == (1, 0) or slope * factor <= 0:
        return None
    return [instead_of(node, "HardSigmoid", [x], alpha=slope / (high - low), beta=(offset - low) / (high - low))]


def hard_swish(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    if node.op_type not in ("Mul", "Div"):
        return None
    product, outer, shift = _line(node.output[0], graph)
    if shift or (both := graph.writer(product, "Mul")) is None:
        return None
    for sides in (both.input, reversed(both.input)):
        (x, factor, moved), (gate, gain, lifted) = (_line(name, graph) for name in sides)
        if (ramp := _ramp(gate, graph)) is None or lifted:
            continue
        source, slope, offset, low, high = ramp
        # Both sides may have been traced past the tensor that is gated, to what that was scaled and shifted from.
        for gated in _steps_back(next(name for name in both.input if _line(name, graph)[0] == x), graph):
            _, a, b = _line(gated, graph)
            is_gate = source == x and low == 0 and _close(slope / high, a / 6) and _close(offset / high, b / 6 + 0.5)
            whole = outer * gain * high
            if is_gate and _close(factor * whole, a) and _close(moved * whole, b):
                return [instead_of(node, "HardSwish", [gated])]
    return None


def _steps_back(name: str, graph: Editor) -> list[str]:
    """A tensor, and each one that it is computed from by single constants alone."""
    affine = affine_of(graph.producer.get(name), graph)
    single = affine is not None and affine.factor.size == affine.shift.size == 1
    return [name, *(_steps_back(affine.source, graph) if affine and single else ())]


def _line(name: str, graph: Editor) -> tuple[str, float, float]:
    """A tensor as source * factor + shift, from as far back as that holds."""
    steps, factor, shift = _steps_back(name, graph), 1.0, 0.0
    for step in steps[:-1]:
        affine = affine_of(graph.producer[step], graph)
        assert affine is not None
        factor, shift = factor * affine.factor.item(), shift + factor * affine.shift.item()
    return steps[-1], factor, shift


def _ramp(name: str, graph: Editor) -> tuple[str, float, float, float, float] | None:
    """A tensor as clip(source * slope + offset, low, high)."""
    if (gate := graph.writer(name, "HardSigmoid")) is not None:
        x, factor, shift = _line(gate.input[0], graph)
        alpha, beta = attribute(gate, "alpha", 0.2), attribute(gate, "beta", 0.5)
        return x, factor * alpha, shift * alpha + beta, 0, 1
    bounds = bounds_of(graph.writer(name, "Clip"), graph)
    if bounds is None or not 0 < bounds[2] - bounds[1] < math.inf:
        return None
    return *_line(bounds[0], graph), *bounds[1:]


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=CLOSE, abs_tol=1e-9)
