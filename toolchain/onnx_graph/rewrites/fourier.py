"""Gives an STFT the signal that ONNX prescribes, without which no shape after it can be inferred."""

from onnx import NodeProto

from toolchain.onnx_graph.rewrites.editor import Editor, merged


def add_stft_axis(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Adds the last axis, of real and imaginary parts, that PyTorch leaves off an STFT's signal."""
    shape = graph.sizes(node.input[0]) if node.op_type == "STFT" else []
    if len(shape) != 2:
        return None
    signal = graph.step(node, "signal", "Reshape", [node.input[0], graph.store(f"{node.name}/shape", [*shape, 1])])
    return [signal, merged(node, node, [signal.output[0], *node.input[1:]])]
