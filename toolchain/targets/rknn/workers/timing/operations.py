"""Reads a graph as the toolkit does: several nodes may be one operator, and some reshapes are none."""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.targets.rknn.rates.hardware import ATOM_BYTES
from toolchain.targets.rknn.rates.layer import Shape

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "QuantizeLinear", "DequantizeLinear")
ATTENTION = "exSDPAttention"
SHUFFLE = "ChannelShuffle"
OWN_NAMES = {
    "Softmax": "exSoftmax13",
    "LogSoftmax": "exSoftmax13",
    "LayerNormalization": "exNorm",
    "InstanceNormalization": "exNorm",
    "Gelu": "exGelu",
    "Mish": "exMish",
    **dict.fromkeys(RESHAPING, "Reshape"),
}
_NORMALIZING = ("ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div")
# Functions of one tensor that exporters spell out. Each node reads the one before it. The longer spelling comes first.
IDIOMS = (
    ("exSwish", ("Sigmoid", "Mul")),
    ("HardSwish", ("HardSigmoid", "Mul")),
    ("exMish", ("Softplus", "Tanh", "Mul")),
    ("exGelu", ("Div", "Erf", "Add", "Mul", "Mul")),
    ("exGelu", ("Mul", "Erf", "Add", "Mul", "Mul")),
    ("exNorm", (*_NORMALIZING, "Mul", "Add")),
    ("exNorm", _NORMALIZING),
)
AROUND_ATTENTION = ("Transpose", "Mul", "Div")  # the layer takes these in, on its operands and on its scores


@dataclass(kw_only=True)
class Operation:
    """One operator of the toolkit's, which may stand for several nodes."""

    op: str
    node: NodeProto  # its first, or its only one
    is_integer: bool
    reads: list[str]  # without constants
    writes: list[str]


class Shapes:
    """The graph's shapes, each read once. An unknown size counts as 1."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._known: dict[str, Shape] = {}

    def declared(self, name: str) -> Shape:
        if name not in self._known:
            self._known[name] = tuple(size or 1 for size in self._index.shape(name))
        return self._known[name]

    def on_npu(self, name: str) -> Shape:
        """Gives the NCHW shape in which the NPU holds a tensor of any rank."""
        shape = self.declared(name)
        if len(shape) == 4 and shape[1] < ATOM_BYTES and self._is_regrouped(name):
            return (shape[0] * shape[1], shape[2], 1, shape[3])
        if len(shape) >= 4:
            return (math.prod(shape[:-3]), *shape[-3:])
        if len(shape) == 3:  # channels by anchors, or tokens by channels
            return (shape[0], min(shape[1:]), 1, max(shape[1:]))
        return (1, math.prod(shape[-1:]), 1, math.prod(shape[:-1]))

    def _is_regrouped(self, name: str) -> bool:
        """Says whether its second axis counts heads or groups, as after a reshape, and so needs no padding."""
        node = self._index.producer.get(name)
        if node is not None and node.op_type in ("Split", "Slice"):
            return self._is_regrouped(node.input[0])
        return node is not None and node.op_type in ("Reshape", "MatMul")


def operations_of(
    graph: GraphProto, index: Index, shapes: Shapes, integer_nodes: Set[str]
) -> tuple[list[Operation], list[str]]:
    """Lists the operations in the order in which they can run, and the tensors that are the graph's outputs."""
    groups = {nodes[-1].output[0]: (op, nodes) for op, nodes in _groups(graph, index)}
    grouped = {node.output[0] for _, nodes in groups.values() for node in nodes}
    operations = []
    same_as: dict[str, str] = {}
    for node in graph.node:
        result = node.output[0]
        if result in groups:
            op, nodes = groups[result]
        elif result in grouped:
            continue
        else:
            op = OWN_NAMES.get(node.op_type, node.op_type)
            nodes = [node]
        operation = _operation(op, nodes, index, integer_nodes)
        if not operation.reads:
            continue
        is_view = op == "Reshape" and _moves_nothing(shapes.declared(operation.reads[0]), shapes.declared(result))
        operation.reads = [same_as.get(name, name) for name in operation.reads]
        if is_view:
            same_as[result] = operation.reads[0]
        else:
            operations.append(operation)
    return operations, [same_as.get(value.name, value.name) for value in graph.output]


def _operation(op: str, nodes: list[NodeProto], index: Index, integer_nodes: Set[str]) -> Operation:
    first = nodes[0]
    if len(nodes) == 1:
        reads = [name for name in first.input if name and name not in index.constants]
        is_integer = first.name in integer_nodes
        return Operation(op=op, node=first, is_integer=is_integer, reads=reads, writes=list(first.output))
    made = [name for node in nodes for name in node.output]
    read = dict.fromkeys(name for node in nodes for name in node.input)
    deciding = [first] if op == ATTENTION else nodes  # attention's softmax is in float, whatever its operands are
    return Operation(
        op=op,
        node=first,
        is_integer=all(node.name in integer_nodes for node in deciding),
        reads=[name for name in read if name and name not in made and name not in index.constants],
        writes=made if op == "Split" else [nodes[-1].output[0]],
    )


def _moves_nothing(before: Shape, after: Shape) -> bool:
    """Says whether a reshape leaves each value where it is in the NPU's memory."""
    if [size for size in before if size > 1] == [size for size in after if size > 1]:
        return True
    return len(before) <= 3 and len(after) <= 3 and before[-1:] == after[-1:]  # the same tokens, in other rows


def _groups(graph: GraphProto, index: Index) -> Iterator[tuple[str, list[NodeProto]]]:
    """Finds the runs of nodes that become one operator. No node is in two of them."""
    starts = {kinds[0] for _, kinds in IDIOMS} | {"MatMul", "Slice", "Reshape"}
    taken: set[str] = set()
    for node in graph.node:
        if node.op_type not in starts or node.output[0] in taken:
            continue
        for op, nodes in _candidates(node, index):
            results = {each.output[0] for each in nodes}
            if nodes and taken.isdisjoint(results):
                taken |= results
                yield op, nodes
                break


def _candidates(node: NodeProto, index: Index) -> Iterator[tuple[str, list[NodeProto]]]:
    if node.op_type == "MatMul":
        yield ATTENTION, _attention_from(node, index)
    elif node.op_type == "Slice":
        yield "Split", _slices_beside(node, index)
    elif node.op_type == "Reshape":
        yield SHUFFLE, _shuffle_from(node, index)
    for op, kinds in IDIOMS:
        if kinds[0] == node.op_type:
            yield op, _idiom_from(node, kinds, index)


def _idiom_from(first: NodeProto, kinds: tuple[str, ...], index: Index) -> list[NodeProto]:
    """Gives the nodes of that idiom, or none if this node does not start it."""
    if first.op_type == "HardSigmoid" and not math.isclose(attribute(first, "alpha", 0.2), 1 / 6, rel_tol=1e-3):
        return []
    nodes = [first]
    for kind in kinds[1:]:
        following = [node for node in index.consumers[nodes[-1].output[0]] if node.op_type == kind]
        if not following:
            return []
        nodes.append(following[0])
    results = [node.output[0] for node in nodes]
    sources = [name for node in nodes for name in node.input if name not in results and name not in index.constants]
    if len(sources) != 2 or sources[0] != sources[1]:  # each of them reads its tensor twice
        return []
    for name in results[:-1]:
        if name in index.outputs or any(reader.output[0] not in results for reader in index.consumers[name]):
            return []
    return nodes


def _slices_beside(node: NodeProto, index: Index) -> list[NodeProto]:
    readers = index.consumers[node.input[0]]
    return readers if len(readers) > 1 and all(reader.op_type == "Slice" for reader in readers) else []


def _shuffle_from(first: NodeProto, index: Index) -> list[NodeProto]:
    """Gives the three nodes that reorder a map's channels, or none."""
    swap = index.only_consumer(first.output[0])
    if swap is None or swap.op_type != "Transpose" or attribute(swap, "perm") != [0, 2, 1, 3, 4]:
        return []
    last = index.only_consumer(swap.output[0])
    if last is None or last.op_type != "Reshape" or index.shape(last.output[0]) != index.shape(first.input[0]):
        return []
    return [first, swap, last]


def _attention_from(scores: NodeProto, index: Index) -> list[NodeProto]:
    """Gives the nodes of softmax(Q K) V, or none. The first is the product of Q and K, and the last is the end."""
    between = []
    node = index.only_consumer(scores.output[0])
    while node is not None and node.op_type in (*AROUND_ATTENTION, "Add", "Softmax"):
        between.append(node)
        node = index.only_consumer(node.output[0])
    if node is None or node.op_type != "MatMul" or not any(each.op_type == "Softmax" for each in between):
        return []
    if any(name in index.constants for name in (*scores.input, *node.input)):
        return []
    values = [name for name in node.input if name != between[-1].output[0]]
    before = [each for name in (*scores.input, *values) for each in _preparing(name, index)]
    reader = index.only_consumer(node.output[0])
    after = [reader] if reader is not None and reader.op_type == "Transpose" else []
    return [scores, *before, *between, node, *after]


def _preparing(name: str, index: Index) -> Iterator[NodeProto]:
    """Finds the nodes that only scale or transpose an operand of attention."""
    while (node := index.producer.get(name)) and node.op_type in AROUND_ATTENTION and index.only_consumer(name):
        variables = [each for each in node.input if each not in index.constants]
        if len(variables) != 1:
            return
        yield node
        name = variables[0]
