"""Finds the outputs whose scores are independent of one another, because a sigmoid makes them."""

from onnx import GraphProto

from toolchain.onnx_graph.index import Index

# After these, scores are still those of the sigmoid. Models for sound often pool theirs over time.
KEEPING = (
    "Identity",
    "Cast",
    "QuantizeLinear",
    "DequantizeLinear",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "ReduceMean",
    "ReduceMax",
    "GlobalAveragePool",
    "GlobalMaxPool",
)


def outputs_of_sigmoids(graph: GraphProto) -> list[str]:
    """Returns the outputs that a sigmoid gives, however they are then reshaped, rounded or pooled."""
    index = Index(graph)

    def is_of_sigmoid(name: str) -> bool:
        node = index.producer.get(name)
        if node is None:
            return False
        if node.op_type in KEEPING:
            return is_of_sigmoid(node.input[0])
        return bool(node.op_type == "Sigmoid")

    return [value.name for value in graph.output if is_of_sigmoid(value.name)]
