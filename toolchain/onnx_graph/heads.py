"""Finds the end of a network, where values are no longer features but scores, logits and coordinates."""

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.cost import MULTIPLYING
from toolchain.onnx_graph.index import Index

SELECTING = (
    "MaxPool",
    "GlobalMaxPool",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Identity",
    "Slice",
    "Split",
    "Gather",
    "Tile",
    "Expand",
    "DepthToSpace",
    "SpaceToDepth",
)
# A larger operand never gives a smaller result, or never a larger one. Clipping it would cap the result.
MONOTONE = (
    *SELECTING,
    "Concat",
    "Pad",
    "Resize",
    "Cast",
    "Where",
    "GatherElements",
    "GatherND",
    "ScatterND",
    "TopK",
    "ArgMax",
    "ArgMin",
    "Sigmoid",
    "HardSigmoid",
    "Tanh",
    "Softmax",
    "LogSoftmax",
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Clip",
    "Softplus",
    "Exp",
    "Log",
    "Sqrt",
    "Pow",
    "Neg",
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Max",
    "Min",
    "ReduceMax",
    "ReduceMin",
)


def answers(graph: GraphProto) -> set[str]:
    """Returns the outputs, the inputs of softmaxes and what leads straight to them: tensors that must not be clipped.

    In these, the rare large value is the very one that matters.
    """
    index = Index(graph)
    found = index.outputs | {name for node in graph.node if node.op_type == "Softmax" for name in node.input}
    for node in reversed(graph.node):
        if not found.isdisjoint(node.output) and (node.op_type in MONOTONE or _is_expectation(node, index)):
            found.update(node.input)
    return found


def decoding(graph: GraphProto) -> list[NodeProto]:
    """Returns the nodes after the last layers, such as those that turn distances into boxes.

    The list is empty if they only move values.
    """
    index = Index(graph)
    layers = (node for node in graph.node if node.op_type in MULTIPLYING and not _is_expectation(node, index))
    # A segmenter's prototypes end in a SiLU, which costs an accelerator little and a host more than all the decoding.
    activations = (node for node in graph.node if _is_silu(node, index))
    features = index.upstream(node.output[0] for node in (*layers, *activations))
    nodes = [node for node in graph.node if features.isdisjoint(node.output)]
    computes = any(node.op_type in ("Add", "Sub", "Mul", "Div", *MULTIPLYING) for node in nodes)
    return nodes if features and computes else []


def _is_silu(node: NodeProto, index: Index) -> bool:
    """Says whether a node multiplies a tensor by that tensor's own sigmoid."""
    if node.op_type != "Mul":
        return False
    factors = [index.producer[name] for name in node.input if name in index.producer]
    return any(each.op_type == "Sigmoid" and each.input[0] in node.input for each in factors)


def _is_expectation(node: NodeProto, index: Index) -> bool:
    """Says whether a node is a weighted sum over a softmax, as YOLO reads each side of a box from its distribution."""
    if node.op_type not in MULTIPLYING:
        return False
    source = index.producer.get(node.input[0])
    while source is not None and source.op_type in SELECTING:
        source = index.producer.get(source.input[0])
    if source is None or source.op_type != "Softmax":
        return False
    is_one_row = sum(size != 1 for size in index.shape(node.input[1])) == 1
    return node.input[1] in index.constants and is_one_row
