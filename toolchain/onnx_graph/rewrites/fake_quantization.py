"""Rewrites what quantization-aware training leaves in an export as plain QDQ: a layer, a clamp, and one rounding."""

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.affine import LARGEST_SHIFT, LAYERS, Affine, affine_of, chain_ending_in
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, instead_of, merged, operand


def clamp_before_rounding(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Moves a Clip of integers ahead of their QuantizeLinear. Exporters write one for fewer than 8 bits."""
    quantize = graph.writer(node.input[0], "QuantizeLinear") if node.op_type == "Clip" else None
    if quantize is None or (scale := graph.scalar(quantize.input[1])) is None or scale <= 0:
        return None
    zero_point = graph.constant(quantize.input[2]) if operand(quantize, 2) else np.zeros((), np.uint8)
    if zero_point is None:
        return None
    limits = np.iinfo(zero_point.dtype)
    bounds = []
    for position, limit in ((1, limits.min), (2, limits.max)):
        given = graph.constant(node.input[position]) if operand(node, position) else np.array(limit)
        if given is None:
            return None
        bounds.append(int(given.item()))

    if bounds == [limits.min, limits.max]:
        return [instead_of(node, "QuantizeLinear", quantize.input, **attributes_of(quantize))]
    ends = [graph.store(f"{node.name}/bound", (bound - int(zero_point.item())) * scale) for bound in bounds]
    clamp = graph.step(node, "clamp", "Clip", [quantize.input[0], *ends])
    rounding = instead_of(node, "QuantizeLinear", [clamp.output[0], *quantize.input[1:]], **attributes_of(quantize))
    return [clamp, rounding]


def fold_into_quantized_layer(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Folds the batch norm, scales and shifts between a layer and its rounding into its weights' scales and bias."""
    affine = chain_ending_in(node, graph)
    if affine is None or affine_of(graph.only_consumer(node.output[0]), graph) is not None:
        return None  # the last node of a chain folds them all, since factors that cancel should flip no weight
    layer = graph.private_writer(affine.source, *LAYERS)
    weights = graph.writer(layer.input[1], "DequantizeLinear") if layer is not None else None
    if layer is None or weights is None or not _is_foldable(affine, layer):
        return None
    vectors = affine.along(1, graph.sizes(affine.source))
    bias = _bias_of(layer, graph)
    if vectors is None or bias is None:
        return None

    factor, shift = vectors
    scaled = _scaled_weights(weights, layer, factor, graph)
    if scaled is None:
        return None
    folded_bias = graph.store(f"{layer.name}/bias", bias * factor + shift)
    return [scaled, merged(layer, node, [layer.input[0], scaled.output[0], folded_bias])]


def _is_foldable(affine: Affine, layer: NodeProto) -> bool:
    if np.abs(affine.shift).max() > LARGEST_SHIFT:
        return False
    if layer.op_type == "Gemm":
        return bool(attribute(layer, "transB") == 1 and attribute(layer, "beta", 1) == 1)
    return bool(layer.op_type == "Conv" or attribute(layer, "group", 1) == 1)


def _bias_of(layer: NodeProto, graph: Editor) -> Array | None:
    """Returns a layer's bias as real values, if it is a constant vector."""
    if not operand(layer, 2):
        return np.zeros(1)
    stored = graph.writer(layer.input[2], "DequantizeLinear")
    if stored is None:
        bias = graph.constant(layer.input[2])
    elif parts := _parts_of(stored, graph):
        integers, scale, zero_point = parts
        bias = (integers.astype(np.float64) - zero_point) * scale
    else:
        return None
    return bias if bias is not None and bias.ndim == 1 else None


def _scaled_weights(weights: NodeProto, layer: NodeProto, factor: Array, graph: Editor) -> NodeProto | None:
    """Makes a DequantizeLinear that gives the weights of each output channel times its factor."""
    if (parts := _parts_of(weights, graph)) is None:
        return None
    integers, scale, zero_point = parts
    axis = 1 if layer.op_type == "ConvTranspose" else 0
    if scale.size > 1 and attribute(weights, "axis", 1) % integers.ndim != axis:
        return None
    if (factor <= 0).any():  # a scale must be positive, so the integers take the sign
        if integers.dtype != np.int8 or zero_point.any():
            return None
        signs = np.sign(factor).reshape([-1 if each == axis else 1 for each in range(integers.ndim)])
        integers = np.minimum(integers * signs, 127).astype(np.int8)  # which moves a weight of -128 by one step

    magnitudes = np.where(factor == 0, 1, np.abs(factor))
    per_channel = scale.size > 1 or not np.allclose(magnitudes, magnitudes[0], rtol=1e-5, atol=0)
    scale = scale.ravel() * magnitudes if per_channel else np.asarray(scale.item() * magnitudes[0])
    zero_point = np.broadcast_to(zero_point.squeeze(), scale.shape)
    inputs = [
        graph.store(f"{layer.name}/weights/int", integers),
        graph.store(f"{layer.name}/weights/scale", scale),
        graph.store(f"{layer.name}/weights/zero_point", zero_point),
    ]
    return graph.step(layer, "weights", "DequantizeLinear", inputs, axis=axis if per_channel else None)


def _parts_of(stored: NodeProto, graph: Editor) -> tuple[Array, Array, Array] | None:
    """Returns the integers, the scale and the zero point of a DequantizeLinear, if all are constants."""
    integers = graph.constant(stored.input[0])
    scale = graph.constant(stored.input[1])
    if integers is None or scale is None:
        return None
    zero_point = graph.constant(stored.input[2]) if operand(stored, 2) else np.zeros((), integers.dtype)
    return None if zero_point is None else (integers, scale, zero_point)
