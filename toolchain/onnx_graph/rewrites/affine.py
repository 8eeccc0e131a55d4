"""Folds scales and shifts by constants, BatchNormalization among them, into the layer beside them."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of, merged, operand

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
SCALING = (*ARITHMETIC, "Neg", "BatchNormalization")
LAYERS = ("Conv", "ConvTranspose", "Gemm")
LARGEST_SHIFT = 1e4  # beyond this it is a mask, which would leave a layer's output no steps for the data


@dataclass(frozen=True)
class Affine:
    """The function source * factor + shift, where both constants broadcast to the source's shape."""

    source: str
    factor: Array
    shift: Array

    def along(self, axis: int, shape: list[int]) -> tuple[Array, Array] | None:
        """Returns the factor and the shift as vectors along an axis, or None if they vary along another."""
        wanted = [size if at == axis % len(shape) else 1 for at, size in enumerate(shape)]
        try:
            return np.broadcast_to(self.factor, wanted).ravel(), np.broadcast_to(self.shift, wanted).ravel()
        except ValueError:
            return None


def affine_of(node: NodeProto | None, graph: Editor) -> Affine | None:
    """Describes a node as a scale and a shift of one tensor by constants, if that is what it computes."""
    if node is None or node.op_type not in SCALING or len(node.output) > 1:
        return None
    computed = [name for name in node.input if name not in graph.constants]
    shape = graph.sizes(node.output[0])
    if len(computed) != 1 or not graph.is_float(computed[0]) or not shape or graph.sizes(computed[0]) != shape:
        return None
    constants = [values.astype(np.float64) for name in node.input if (values := graph.constant(name)) is not None]
    x = computed[0]
    first = x == node.input[0]
    one = np.ones(())
    zero = np.zeros(())
    if not all(np.isfinite(each).all() for each in constants):
        return None
    match node.op_type, constants:
        case "Add", [k]:
            return Affine(source=x, factor=one, shift=k)
        case "Sub", [k]:
            return Affine(source=x, factor=one, shift=-k) if first else Affine(source=x, factor=-one, shift=k)
        case "Neg", []:
            return Affine(source=x, factor=-one, shift=zero)
        case "Mul", [k]:
            return Affine(source=x, factor=k, shift=zero)
        case "Div", [k] if first and k.all():
            return Affine(source=x, factor=1 / k, shift=zero)
        case "BatchNormalization", [scale, bias, mean, variance] if first:
            factor = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
            spread = [-1] + [1] * len(shape[2:])
            shift = bias - mean * factor
            return Affine(source=x, factor=factor.reshape(spread), shift=shift.reshape(spread))
    return None


def fold_into_earlier_layer(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Folds a scale or a shift into the weights and the bias of the layer before it."""
    if (affine := affine_of(node, graph)) is None or np.abs(affine.shift).max() > LARGEST_SHIFT:
        return None
    shape = graph.sizes(affine.source)
    reshape = graph.private_writer(affine.source, "Reshape")
    if reshape is None:
        layer = graph.private_writer(affine.source, *LAYERS)
    elif graph.sizes(reshape.input[0])[1:] == shape[-1:]:  # a dense layer over more than rows
        layer = graph.private_writer(reshape.input[0], "Gemm")
    else:
        return None
    if layer is None:
        return None
    vectors = affine.along(1 if reshape is None else -1, shape)
    if vectors is None or (parameters := _parameters(layer, graph)) is None:
        return None
    factor, shift = vectors
    weights, bias = parameters
    if layer.op_type == "ConvTranspose":  # inputs x outputs of a group x kernel
        groups = attribute(layer, "group", 1)
        spread = factor.reshape(groups, -1).repeat(len(weights) // groups, axis=0)
    else:
        spread = factor[:, None]
    kernel_axes = (1,) * (weights.ndim - 2)
    weights = weights * spread.reshape(spread.shape + kernel_axes)
    constants = _store_parameters(layer, weights, bias * factor + shift, graph)
    folded = merged(layer, node, [layer.input[0], *constants])
    if reshape is None:
        return [folded]
    folded.output[0] = graph.fresh(f"{node.output[0]}/rows")
    return [folded, merged(reshape, node, [folded.output[0], reshape.input[1]])]


def fold_into_later_layer(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Folds a scale and a shift into the convolution after them.

    PaddlePaddle's networks have a learnt pair after each activation.
    """
    if node.op_type != "Conv":
        return None
    affine = chain_ending_in(graph.private_writer(node.input[0], *SCALING), graph)
    if affine is None or not _stands_alone(affine, graph):
        return None
    parameters = _parameters(node, graph)
    if parameters is None:
        return None
    vectors = affine.along(1, graph.sizes(affine.source))
    if vectors is None:
        return None
    weights, bias = parameters
    input_factors, input_shifts = vectors
    if np.ptp(input_factors) and weights.shape[1] > 1:
        return None  # the weights of one output share a scale in int8, so unequal factors would cost precision

    groups = attribute(node, "group", 1)
    outputs_per_group = len(weights) // groups
    kernel_axes = (1,) * (weights.ndim - 2)
    factor = input_factors.reshape(groups, -1, *kernel_axes).repeat(outputs_per_group, axis=0)
    shift = input_shifts.reshape(groups, -1, *kernel_axes).repeat(outputs_per_group, axis=0)
    may_pad = any(attribute(node, "pads", [1]))
    if not shift.any() or not may_pad:
        bias = bias + (weights * shift).reshape(len(weights), -1).sum(1)
        constants = _store_parameters(node, weights * factor, bias, graph)
        return [merged(node, node, [affine.source, *constants])]

    # The padding must not be shifted, so only the factor folds.
    if (factor == 1).all() or np.ptp(factor) or np.abs(shift).max() >= LARGEST_SHIFT * np.abs(factor).max():
        return None
    shifts = graph.store(f"{node.name}/shift", affine.shift / affine.factor)
    shifted = graph.step(node, "shifted", "Add", [affine.source, shifts])
    bias = np.broadcast_to(bias, len(weights))
    constants = _store_parameters(node, weights * factor, bias, graph)
    return [shifted, merged(node, node, [shifted.output[0], *constants])]


def batch_norm_as_layer(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Turns a batch norm that follows no layer into a depthwise convolution, which every accelerator has in int8."""
    affine = affine_of(node, graph) if node.op_type == "BatchNormalization" else None
    if affine is None or graph.is_rounded(node):
        return None
    shape = graph.sizes(affine.source)
    if len(shape) not in (3, 4):
        factor = graph.store(f"{node.name}/factor", affine.factor)
        scaled = graph.step(node, "scaled", "Mul", [affine.source, factor])
        shift = graph.store(f"{node.name}/shift", affine.shift)
        return [scaled, instead_of(node, "Add", [scaled.output[0], shift])]
    constants = _store_parameters(node, affine.factor[:, None], affine.shift.ravel(), graph)
    return [instead_of(node, "Conv", [affine.source, *constants], group=shape[1])]


def chain_ending_in(node: NodeProto | None, graph: Editor) -> Affine | None:
    """Returns this scale or shift, joined with those in a row before it that nothing else reads."""
    last = affine_of(node, graph)
    if last is None:
        return None
    earlier = chain_ending_in(graph.private_writer(last.source, *SCALING), graph)
    if earlier is None:
        return last
    return Affine(
        source=earlier.source,
        factor=earlier.factor * last.factor,
        shift=earlier.shift * last.factor + last.shift,
    )


def _stands_alone(affine: Affine, graph: Editor) -> bool:
    """Says whether a scale or shift may be folded away from what comes before it.

    It may not if it ends a GELU or a normalisation, which compilers know only whole, or a quantized layer.
    """
    while (earlier := affine_of(graph.producer.get(affine.source), graph)) is not None:
        affine = earlier
    return graph.writer(affine.source, "Mul", "Div", "Reshape", "DequantizeLinear") is None


def _parameters(layer: NodeProto, graph: Editor) -> tuple[Array, Array] | None:
    """Returns a layer's weights and bias, if they are constants in the canonical form."""
    weights = graph.constant(layer.input[1])
    bias = graph.constant(layer.input[2]) if operand(layer, 2) else np.zeros(1)
    if weights is None or bias is None or bias.ndim != 1:
        return None
    if layer.op_type == "Gemm" and (attribute(layer, "transB") != 1 or attribute(layer, "beta", 1) != 1):
        return None
    return weights, bias


def _store_parameters(layer: NodeProto, weights: Array, bias: Array, graph: Editor) -> list[str]:
    return [graph.store(f"{layer.name}/weights", weights), graph.store(f"{layer.name}/bias", bias)]
