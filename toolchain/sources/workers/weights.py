"""Repairs the weights of a source that is already quantized."""

from onnx import GraphProto

from toolchain.onnx_graph.index import Index, prune


def unshare_weights(graph: GraphProto) -> None:
    """Gives each DequantizeLinear of weights its own copy of any constant that it shares.

    onnxruntime turns each layer's int8 weights into uint8, and fails where two layers share a zero point.
    """
    index = Index(graph)
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or node.input[0] not in index.constants:
            continue
        for position, name in enumerate(node.input):
            if name in index.constants and len(index.consumers[name]) > 1:
                own = graph.initializer.add()
                own.CopyFrom(index.constants[name])
                own.name = f"{node.output[0]}/operand{position}"
                node.input[position] = own.name
    prune(graph)
