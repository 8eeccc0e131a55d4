"""Leaves a graph with no Q/DQ but those of 8 bits, which are all that the compilers and opset 19 read."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, attribute, downstream, giving, prune, replace_all, with_shapes
from toolchain.onnx_graph.runtime import Session

USUAL = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32)  # the last is for biases
SIXTEEN_BITS = (TensorProto.INT16, TensorProto.UINT16)
ROUNDING = ("QuantizeLinear", "DequantizeLinear")


def keep_only_eight_bits(model: ModelProto) -> None:
    """Turns weights of another width into floats, and the rounding of an activation to 16 bits into a clamp.

    Such a rounding is finer than float16's, so the model is then quantized as a float one is.
    """
    graph = model.graph
    if not any(node.op_type in ROUNDING for node in graph.node):
        return
    index = Index(with_shapes(model).graph)
    computed = downstream(graph, (value.name for value in graph.input))
    unusual = [node for node in graph.node if node.op_type == "DequantizeLinear" and not _is_usual(node, index)]
    weights = [node.output[0] for node in unusual if node.output[0] not in computed]
    values = Session(giving(model, weights), optimize=False)({}) if weights else {}

    for node in unusual:
        if node.output[0] in computed:
            _replace_by_clamp(node, model, index)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
    replace_all(graph.node, [node for node in graph.node if node.output[0] not in values])
    if unusual:
        prune(graph)
    for node in graph.node:
        if node.op_type in ROUNDING and node.domain == "com.microsoft":  # For 8 bits it is the standard operator.
            node.domain = ""


def _is_usual(dequantize: NodeProto, index: Index) -> bool:
    return _integer_type(dequantize, index) in USUAL and not attribute(dequantize, "block_size")


def _integer_type(dequantize: NodeProto, index: Index) -> int:
    """Returns the type that a node reads, from its integers or its zero point, whichever has a known type."""
    for name in (dequantize.input[0], *dequantize.input[2:]):
        if name in index.constants:
            return int(index.constants[name].data_type)
        if name in index.values and index.values[name].type.tensor_type.elem_type:
            return int(index.values[name].type.tensor_type.elem_type)
    return int(TensorProto.UINT8)


def _replace_by_clamp(dequantize: NodeProto, model: ModelProto, index: Index) -> None:
    """Replaces a rounding by a Clip to its range. That must stay, since quantizers drop a ReLU whose work it does."""
    kind = _integer_type(dequantize, index)
    quantize = index.producer.get(dequantize.input[0])
    scale = _constant(dequantize.input[1], index)
    zero_point = _constant(dequantize.input[2], index) if any(dequantize.input[2:]) else np.zeros(())
    if kind not in SIXTEEN_BITS or quantize is None or quantize.op_type != "QuantizeLinear":
        raise _unsupported(dequantize, kind)
    if scale is None or zero_point is None or scale.size != 1:
        raise _unsupported(dequantize, kind)

    limits = np.iinfo(helper.tensor_dtype_to_np_dtype(kind))
    inputs = [quantize.input[0]]
    for end, limit in (("lowest", limits.min), ("highest", limits.max)):
        real = np.array((limit - int(zero_point.item())) * scale.item(), np.float32)
        name = f"{dequantize.output[0]}/{end}"
        model.graph.initializer.append(numpy_helper.from_array(real, name))
        inputs.append(name)
    dequantize.CopyFrom(helper.make_node("Clip", inputs, dequantize.output, dequantize.name))


def _unsupported(dequantize: NodeProto, kind: int) -> BuildError:
    return BuildError(
        f"The node {dequantize.name or dequantize.output[0]!r} reads {TensorProto.DataType.Name(kind).lower()} "
        "activations. edgekiln imports those of 8 bits, and those of 16 that lie between a QuantizeLinear and "
        "its DequantizeLinear with one scale.",
        "Name the float model, or quantize its activations to 8 bits.",
    )


def _constant(name: str, index: Index) -> Array | None:
    """Returns the value of an initializer or of a Constant node."""
    writer = index.producer.get(name)
    if writer is None or writer.op_type != "Constant":
        return index.constant(name)
    value = attribute(writer, "value")
    return None if value is None else numpy_helper.to_array(value)
