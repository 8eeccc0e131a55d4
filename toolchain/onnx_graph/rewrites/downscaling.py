"""Brings values that would pass float16 into its range, where the graph can compute the same with smaller ones.

Every factor is a power of two, so that scaling rounds nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.cost import MULTIPLYING
from toolchain.onnx_graph.heads import SELECTING
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.peaks import FLOAT16_SAFE, Peaks
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, merged, rewritten

SMALLEST_FLOAT16 = 2.0**-24

WITH_EPSILON = ("LayerNormalization", "InstanceNormalization", "GroupNormalization")
WITHOUT_EPSILON = ("LpNormalization", "MeanVarianceNormalization")
AVERAGING = ("ReduceMean", "ReduceSum", "GlobalAveragePool", "AveragePool")


def has_squares(model: ModelProto) -> bool:
    """Says whether a model has a norm or a normalisation, without which `scale_down_squares` changes nothing."""
    operators = (*WITH_EPSILON, *WITHOUT_EPSILON, "ReduceL2", "Sqrt", "Pow")
    return any(node.op_type in operators for node in model.graph.node)


def scale_down_squares(model: ModelProto, nodes: Iterable[NodeProto], peaks: Peaks) -> ModelProto:
    """Scales the input of each norm or normalisation among these nodes whose squares come near the limit.

    `model` must have its shapes inferred, and may be changed.
    """
    squares = _Squares({node.name: peaks.of_node(node) for node in nodes})
    # A division by a root goes first, or the root would be scaled back between the two, where compilers fuse them.
    model = rewritten(model, [squares.in_normalisation, squares.in_division])
    return rewritten(model, [squares.in_root, squares.in_norm])


def scale_down_operands(model: ModelProto, peaks: Peaks) -> ModelProto:
    """Scales the large operands of products down and their results up, for a target that sums in float32.

    `model` must have its shapes inferred, and may be changed.
    """
    waiting = {node.name for node in model.graph.node if node.op_type in MULTIPLYING}

    def rewrite(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
        if node.name not in waiting:
            return None
        waiting.remove(node.name)
        left = _factor_for(peaks.tensors.get(node.input[0], 0.0))
        right = _factor_for(peaks.tensors.get(node.input[1], 0.0))
        if left * right == 1:
            return None
        made = []
        inputs = list(node.input)
        factors = [left, right, left * right]  # the last is the bias's, if there is one
        for position, factor in enumerate(factors[: len(inputs)]):
            if factor == 1 or not inputs[position]:
                continue
            if (values := graph.constant(inputs[position])) is not None:
                inputs[position] = graph.store(f"{node.name}/operand{position}", values * factor)
            else:
                made.append(_times(node, role=f"smaller{position}", name=inputs[position], factor=factor, graph=graph))
                inputs[position] = made[-1].output[0]
        return [*made, *_scaled_back(node, inputs, left * right, graph)]

    return rewritten(model, [rewrite])


@dataclass(frozen=True)
class _Root:
    """The square root of a mean or a sum of squares, spelt out."""

    source: str
    nodes: list[NodeProto]  # from the square to the root


class _Squares:
    """The rewrites that scale squares down. Each forgets the peaks of what it scales, so nothing is scaled twice."""

    def __init__(self, peaks: dict[str, float]) -> None:
        self._peaks = peaks

    def in_normalisation(self, node: NodeProto, graph: Editor) -> list[NodeProto] | None:
        """Scales down the input of a normalisation operator, and its epsilon to match."""
        if node.op_type not in (*WITH_EPSILON, *WITHOUT_EPSILON) or any(node.output[1:]):
            return None
        if (factor := self._take_factor([node])) == 1:
            return None
        smaller = _times(node, role="smaller", name=node.input[0], factor=factor, graph=graph)
        changes = {}
        if node.op_type in WITH_EPSILON:
            changes["epsilon"] = _scaled_epsilon(attribute(node, "epsilon", 1e-5), factor)
        return [smaller, merged(node, node, [smaller.output[0], *node.input[1:]], **changes)]

    def in_division(self, node: NodeProto, graph: Editor) -> list[NodeProto] | None:
        """Scales down a tensor that is divided by its own norm. The result is the same at any scale."""
        if node.op_type != "Div":
            return None
        root = _root_ending_in(graph.private_writer(node.input[1], "Sqrt", "Pow"), graph)
        if root is None or root.source != node.input[0]:
            return None
        if (factor := self._take_factor(root.nodes)) == 1:
            return None
        made = _scaled_root(root, factor, graph)
        return [*made, merged(node, node, [made[0].output[0], made[-1].output[0]])]

    def in_root(self, node: NodeProto, graph: Editor) -> list[NodeProto] | None:
        """Scales down the source of a root of squares, and scales the root back up."""
        root = _root_ending_in(node, graph)
        if root is None or (factor := self._take_factor(root.nodes)) == 1:
            return None
        *made, last = _scaled_root(root, factor, graph)
        return [*made, *_scaled_back(node, list(last.input), factor, graph)]

    def in_norm(self, node: NodeProto, graph: Editor) -> list[NodeProto] | None:
        """Scales down the input of a ReduceL2, and scales its result back up."""
        if node.op_type != "ReduceL2" or (factor := self._take_factor([node])) == 1:
            return None
        smaller = _times(node, role="smaller", name=node.input[0], factor=factor, graph=graph)
        return [smaller, *_scaled_back(node, [smaller.output[0], *node.input[1:]], factor, graph)]

    def _take_factor(self, nodes: list[NodeProto]) -> float:
        """Returns the factor for the values that these nodes square, and forgets their peaks."""
        square = max(self._peaks.pop(node.name, 0.0) for node in nodes)
        return _factor_for(math.sqrt(square), math.sqrt(FLOAT16_SAFE))


def _root_ending_in(last: NodeProto | None, graph: Editor) -> _Root | None:
    """Returns the root of squares that ends in this node, if there is one."""
    if last is None or not (last.op_type == "Sqrt" or _is_power(last, 0.5, graph)):
        return None
    nodes = [last]
    name = last.input[0]
    while (node := graph.private_writer(name, *AVERAGING, *SELECTING, "Add", "Clip", "Mul", "Div", "Pow")) is not None:
        nodes.insert(0, node)
        if _is_power(node, 2, graph) or (node.op_type == "Mul" and node.input[0] == node.input[1]):
            return _Root(node.input[0], nodes)
        computed = [each for each in node.input if each and each not in graph.constants]
        if len(computed) != 1 or not _passes_a_factor_on(node, graph):
            return None
        (name,) = computed
    return None


def _is_power(node: NodeProto, exponent: float, graph: Editor) -> bool:
    values = graph.constant(node.input[1]) if node.op_type == "Pow" else None
    return values is not None and values.size == 1 and values.item() == exponent


def _passes_a_factor_on(node: NodeProto, graph: Editor) -> bool:
    """Says whether a node's result scales as its one computed input does, once any epsilon is scaled too."""
    if node.op_type in ("Add", "Clip"):
        return all(graph.scalar(name) is not None for name in node.input if name in graph.constants)
    if node.op_type == "Mul":
        return True
    return node.op_type != "Pow" and len(node.output) == 1 and node.input[0] not in graph.constants


def _scaled_root(root: _Root, factor: float, graph: Editor) -> list[NodeProto]:
    """Returns a node that scales the root's source, and then a copy of each node that works on that."""
    made = [_times(root.nodes[0], role="smaller", name=root.source, factor=factor, graph=graph)]
    for node in root.nodes:
        inputs = []
        for name in node.input:
            epsilon = graph.scalar(name) if node.op_type in ("Add", "Clip") else None
            if epsilon is not None:
                scaled = np.full(graph.sizes(name), _scaled_epsilon(epsilon, factor))
                inputs.append(graph.store(f"{node.name}/epsilon", scaled))
            elif name and name not in graph.constants:
                inputs.append(made[-1].output[0])
            else:
                inputs.append(name)
        made.append(graph.step(node, "scaled", node.op_type, inputs, **attributes_of(node)))
    return made


def _scaled_epsilon(epsilon: float, factor: float) -> float:
    """Scales an epsilon as the squares beside it are scaled.

    One that float16 could hold does not become 0, which a constant input would be divided by.
    """
    scaled = epsilon * factor**2
    return max(scaled, SMALLEST_FLOAT16) if epsilon >= SMALLEST_FLOAT16 else scaled


def _scaled_back(node: NodeProto, inputs: list[str], factor: float, graph: Editor) -> list[NodeProto]:
    """Returns the node on inputs that make its result smaller by this factor, and the Mul that undoes that."""
    smaller = merged(node, node, inputs)
    smaller.output[0] = graph.fresh(f"{node.output[0]}/scaled")
    restored = _times(node, role="restored", name=smaller.output[0], factor=1 / factor, graph=graph)
    restored.output[0] = node.output[0]
    return [smaller, restored]


def _times(beside: NodeProto, role: str, name: str, factor: float, graph: Editor) -> NodeProto:
    return graph.step(beside, role, "Mul", [name, graph.store(f"{beside.name}/{role}/factor", factor)])


def _factor_for(peak: float, limit: float = FLOAT16_SAFE) -> float:
    """Returns the largest power of two, up to 1, that brings the peak within the limit."""
    if peak <= limit:
        return 1.0
    return 2.0 ** -math.ceil(math.log2(peak / limit))
