"""Follows integers from a QuantizeLinear to the DequantizeLinear nodes that read them."""

from onnx import NodeProto

from toolchain.onnx_graph.index import Index

MOVING = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Slice", "Split")


def readers_until_dequantized(name: str, index: Index) -> list[NodeProto] | None:
    """Returns the nodes that move or dequantize these integers.

    Returns None if a node computes with them, or if they are an output.
    """
    if name in index.outputs:
        return None
    found = list(index.consumers[name])
    for reader in index.consumers[name]:
        if reader.op_type == "DequantizeLinear":
            continue
        if reader.op_type not in MOVING:
            return None
        for moved in reader.output:
            further = readers_until_dequantized(moved, index)
            if further is None:
                return None
            found += further
    return found
