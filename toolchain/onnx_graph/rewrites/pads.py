"""Moves padding into the convolution or pool that reads it. A Pad that remains lists every axis, and only adds."""

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of, merged, operand

LOWEST = -1e30  # stands for minus infinity
ORDER_KEEPING = ("MaxPool", "AveragePool", "Concat", "Transpose", "Reshape")


def spell_out_pad(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Rewrites a Pad so that it lists every axis, with a Slice for what it crops."""
    if node.op_type != "Pad":
        return None
    amounts = graph.constant(node.input[1])
    shape = graph.sizes(node.input[0])
    axes = graph.constant(node.input[3]) if operand(node, 3) else np.arange(len(shape))
    if amounts is None or axes is None or not shape:
        return None
    pads = np.zeros((2, len(shape)), np.int64)
    pads[:, axes] = amounts.reshape(2, -1)
    mode = attribute(node, "mode", b"constant")
    x = node.input[0]
    fill = []  # the optional operand, which is left out if it is 0
    if operand(node, 2) and graph.scalar(node.input[2]) != 0:
        fill.append(operand(node, 2))
    made = []
    if pads.min() < 0 and mode == b"constant" and not graph.is_rounded(node):
        bounds = {
            "starts": (-pads[0]).clip(min=0),
            "ends": shape + pads[1].clip(max=0),
            "axes": np.arange(len(shape)),
        }
        inputs = [x, *(graph.store(f"{node.name}/{key}", values) for key, values in bounds.items())]
        if pads.max() <= 0:
            return [instead_of(node, "Slice", inputs)]
        made = [graph.step(node, "cropped", "Slice", inputs)]
        x = made[0].output[0]
        pads = pads.clip(min=0)
    elif list(node.input[2:]) == fill:
        return None
    stored = graph.store(f"{node.name}/pads", pads.ravel())
    return [*made, instead_of(node, "Pad", [x, stored, *fill], mode=mode)]


def absorb_pad(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Moves a Pad into the convolution or the pool that reads it, where that gives the same values."""
    own = attribute(node, "pads", []) if node.op_type in ("Conv", "MaxPool", "AveragePool") else []
    pad = graph.writer(node.input[0], "Pad") if own and len(node.output) == 1 else None
    if pad is None or attribute(pad, "mode", b"constant") != b"constant" or operand(pad, 3):
        return None
    amounts = graph.constant(pad.input[1])
    value = graph.scalar(pad.input[2]) if operand(pad, 2) else 0
    if amounts is None or value is None or amounts.min() < 0:
        return None
    amounts = amounts.reshape(2, -1)  # before and after each axis
    if amounts[:, :2].any():  # it pads the batch or the channels
        return None
    pads = amounts[:, 2:] + np.reshape(own, (2, -1))
    changes = {"pads": pads.ravel().tolist()}
    if node.op_type == "MaxPool":  # which ignores its own padding
        same = value <= LOWEST or (value <= 0 and _is_never_negative(pad.input[0], graph))
    elif node.op_type == "AveragePool":
        same = value == 0 and (not any(own) or attribute(node, "count_include_pad"))
        changes |= {"count_include_pad": 1}
    else:
        same = value == 0
    fits = node.op_type == "Conv" or (pads < attribute(node, "kernel_shape")).all()
    if not (same and fits) or attribute(node, "ceil_mode"):
        return None
    return [merged(node, node, [pad.input[0], *node.input[1:]], **changes)]


def _is_never_negative(name: str, graph: Editor) -> bool:
    if (clip := graph.writer(name, "Clip")) is not None:
        low = graph.scalar(operand(clip, 1))
        return low is not None and low >= 0
    if (node := graph.writer(name, *ORDER_KEEPING)) is not None:
        return all(_is_never_negative(each, graph) for each in node.input if graph.is_float(each))
    return graph.writer(name, "Relu", "Sigmoid", "HardSigmoid") is not None
