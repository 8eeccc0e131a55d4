"""Rewrites bounds by constants as one Relu or one Clip."""

import math

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.index import replace_all
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of, operand

BOUNDING = ("Relu", "Clip", "Max", "Min")
UNBOUNDED = 1e38  # exporters write the largest float for a bound that is left out


def bounds_of(node: NodeProto | None, graph: Editor) -> tuple[str, float, float] | None:
    """Returns the tensor that a node bounds, with the lowest and the highest value that it lets through."""
    if node is None or node.op_type not in BOUNDING or not graph.is_float(node.output[0]):
        return None
    x = node.input[0]
    low: float | None = -math.inf
    high: float | None = math.inf
    if node.op_type == "Relu":
        low = 0.0
    elif node.op_type == "Clip":
        if operand(node, 1):
            low = graph.scalar(node.input[1])
        if operand(node, 2):
            high = graph.scalar(node.input[2])
    else:
        x, *others = sorted(node.input, key=lambda name: name in graph.constants)
        if len(others) != 1 or graph.shape(x) != graph.shape(node.output[0]):
            return None
        if node.op_type == "Min":
            high = graph.scalar(others[0])
        else:
            low = graph.scalar(others[0])
    if low is None or high is None:
        return None
    low = low if low > -UNBOUNDED else -math.inf
    high = high if high < UNBOUNDED else math.inf
    return x, low, high


def join_bounds(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a bounding node, and any just before it, by one Relu or one Clip."""
    if (bounds := bounds_of(node, graph)) is None:
        return None
    x, low, high = bounds
    if earlier := bounds_of(graph.private_writer(x, *BOUNDING), graph):
        x, earlier_low, earlier_high = earlier
        low = max(low, earlier_low)
        high = min(high, earlier_high)
    op = "Relu" if (low, high) == (0, math.inf) else "Clip"
    if low >= high or (op, x) == (node.op_type, node.input[0]):
        return None
    if op == "Relu":
        return [instead_of(node, op, [x])]
    ends = [graph.store(f"{node.name}/bound", end) if math.isfinite(end) else "" for end in (low, high)]
    if not math.isfinite(high):
        ends.pop()
    return [instead_of(node, op, [x, *ends])]


def add_lower_bounds(model: ModelProto, lowest: float) -> None:
    """Gives each Clip without a lower bound this one, for a chip that needs it."""
    graph = Editor(model.graph)
    for node in model.graph.node:
        if node.op_type != "Clip":
            continue
        given = graph.scalar(node.input[1]) if operand(node, 1) else -math.inf
        is_float = graph.is_float(node.output[0]) or graph.is_float(operand(node, 2))
        if is_float and given is not None and given <= -UNBOUNDED:
            bound = graph.store(f"{node.name}/lowest", float(lowest))
            replace_all(node.input, [node.input[0], bound, *node.input[2:]])
