"""Brings a model to an opset that the quantizer and every compiler read."""

import math

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper

from toolchain.errors import BuildError, summarise
from toolchain.onnx_graph.index import Index, attribute, opset_of, replace_all

OLDEST = 13  # Scales for each channel need this one.
NEWEST = 19  # The rewrites know the operators as they are up to this one.
IR_VERSION = 9
RENAMED_MODES = {b"linear": b"bilinear", b"cubic": b"bicubic"}  # GridSample, before opset 20


def to_supported_opset(model: ModelProto) -> ModelProto:
    """Returns the model at the nearest supported opset. It may be the same object, changed."""
    opset = opset_of(model)
    if opset < OLDEST:
        try:
            model = onnx.version_converter.convert_version(model, OLDEST)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise BuildError(
                f"The model cannot be raised from opset {opset} to {OLDEST}: {summarise(error)}",
                f"Export it again at opset {OLDEST} to {NEWEST}.",
            ) from None
    elif opset > NEWEST:
        # onnx's converter lacks most steps down. Few operators changed, and the probe proves the result.
        nodes = []
        for node in model.graph.node:
            nodes += _lowered(node, model, opset)
        replace_all(model.graph.node, nodes)
    domains = {node.domain for node in model.graph.node} - {"", "ai.onnx"}
    others = [each for each in model.opset_import if each.domain in domains]
    standard = helper.make_opsetid("", min(max(opset, OLDEST), NEWEST))
    replace_all(model.opset_import, [standard, *others])
    model.ir_version = IR_VERSION
    return model


def _lowered(node: NodeProto, model: ModelProto, opset: int) -> list[NodeProto]:
    """Returns the nodes that do at the newest supported opset what this one does at `opset`."""
    if node.domain not in ("", "ai.onnx"):
        return [node]
    if node.op_type == "Gelu":
        return _gelu(node, model)
    if node.op_type == "DFT" and (axis := _axis_of_dft(node, model)) is not None:
        lowered = helper.make_node("DFT", node.input[:2], node.output, name=node.name, axis=axis)
        lowered.attribute.extend(node.attribute)
        return [lowered]
    refusal = BuildError(
        f"The node {node.name or node.output[0]!r} ({node.op_type}, opset {opset}) has no equal in opset {NEWEST}, "
        "the newest that edgekiln imports.",
        f"Export the model at opset {NEWEST} or lower.",
    )
    try:
        old = onnx.defs.get_schema(node.op_type, NEWEST)
        new = onnx.defs.get_schema(node.op_type, opset)
    except onnx.defs.SchemaError:
        raise refusal from None
    for each in node.attribute:
        if each.name not in old.attributes:
            default = new.attributes[each.name].default_value
            if not default.type or helper.get_attribute_value(default) != helper.get_attribute_value(each):
                raise refusal
        elif node.op_type == "GridSample" and each.name == "mode":
            each.s = RENAMED_MODES.get(each.s, each.s)
    if len(node.input) > old.max_input or node.op_type == "GroupNormalization":
        raise refusal
    replace_all(node.attribute, [each for each in node.attribute if each.name in old.attributes])
    return [node]


def _axis_of_dft(node: NodeProto, model: ModelProto) -> int | None:
    """Returns the axis that a DFT takes as an input since opset 20, or None if the graph computes it."""
    if len(node.input) < 3 or not node.input[2]:
        return -2
    index = Index(model.graph)
    stored = index.constants.get(node.input[2])
    writer = index.producer.get(node.input[2])
    if writer is not None and writer.op_type == "Constant":
        stored = attribute(writer, "value")
    return None if stored is None else int(numpy_helper.to_array(stored).item())


def _gelu(node: NodeProto, model: ModelProto) -> list[NodeProto]:
    """Returns a Gelu spelt out as PyTorch exports it, which compilers recognise."""
    nodes: list[NodeProto] = []

    def apply(op: str, *operands: str | float) -> str:
        result = f"{node.output[0]}/{len(nodes)}"
        inputs = []
        for operand in operands:
            if isinstance(operand, str):
                inputs.append(operand)
            else:
                constant = numpy_helper.from_array(np.array(operand, np.float32), f"{result}/k")
                model.graph.initializer.append(constant)
                inputs.append(constant.name)
        nodes.append(helper.make_node(op, inputs, [result], result))
        return result

    x = node.input[0]
    if attribute(node, "approximate") == b"tanh":
        cube = apply("Mul", x, apply("Mul", x, x))
        polynomial = apply("Add", x, apply("Mul", cube, 0.044715))
        curve = apply("Tanh", apply("Mul", polynomial, math.sqrt(2 / math.pi)))
    else:
        curve = apply("Erf", apply("Div", x, math.sqrt(2)))
    doubled = apply("Mul", x, apply("Add", curve, 1.0))
    apply("Mul", doubled, 0.5)
    nodes[-1].output[0] = node.output[0]
    return nodes
