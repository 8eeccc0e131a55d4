"""Spells out the window of each convolution and pool, with neither `auto_pad`, `ceil_mode` nor `output_shape`."""

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, instead_of

POOLS = ("MaxPool", "AveragePool")
IMPLICIT = ("auto_pad", "ceil_mode", "output_shape")


def spell_out_window(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Rewrites a convolution or a pool with its kernel, strides and padding spelt out."""
    if node.op_type not in ("Conv", "ConvTranspose", *POOLS):
        return None
    given = attributes_of(node)
    before = np.array(graph.sizes(node.input[0])[2:], int)
    after = np.array(graph.sizes(node.output[0])[2:], int)
    kernel = given.get("kernel_shape") or graph.sizes(node.input[1])[2:]
    if not len(before) == len(after) == len(kernel) > 0:
        return None
    ones = [1] * len(kernel)
    stated = {"kernel_shape": kernel, "strides": ones}
    if node.op_type not in POOLS:
        stated["dilations"] = ones
    stated |= {key: value for key, value in given.items() if key not in IMPLICIT}
    strides = np.array(stated["strides"])
    reach = (np.array(kernel) - 1) * stated.get("dilations", ones) + 1
    pads = np.reshape(given.get("pads", [0] * 2 * len(kernel)), (2, -1))
    rule = given.get("auto_pad", b"NOTSET")

    if node.op_type == "ConvTranspose":
        extra = np.array(given.get("output_padding", 0))
        surplus = (before - 1) * strides + reach + extra - after
        if rule.startswith(b"SAME") or "output_shape" in given:
            pads = _split_padding(surplus.clip(min=0), more_at_end=rule == b"SAME_UPPER")
        if (surplus < 0).any():
            stated["output_padding"] = (extra - surplus.clip(max=0)).tolist()
        overhang = np.zeros_like(before)
    else:
        lacking = ((after - 1) * strides + reach - before).clip(min=0)
        if rule.startswith(b"SAME"):
            pads = _split_padding(lacking, more_at_end=rule == b"SAME_UPPER")
        overhang = (lacking - pads.sum(0)).clip(min=0)  # of the last window that `ceil_mode` adds

    stated["pads"] = [*pads[0].tolist(), *(pads[1] + overhang).tolist()]
    if node.op_type in POOLS and (pads[1] + overhang >= kernel).any():
        return None  # only a dilated pool gets here, and no runtime takes padding as long as the kernel
    counts_pads = bool(given.get("count_include_pad") and pads.any())
    if node.op_type == "AveragePool":
        stated["count_include_pad"] = int(counts_pads)
    if stated == given:
        return None
    if not (counts_pads and overhang.any()):
        return [instead_of(node, node.op_type, node.input, **stated)]

    # The padding counts and the overhang does not. Count both, and make up for it in the last row and column.
    factors = np.ones(after)
    for axis, (side, beyond) in enumerate(zip(kernel, overhang, strict=True)):
        dilation = stated.get("dilations", ones)[axis]
        taps_beyond = -(-beyond // dilation)  # rounded up
        np.moveaxis(factors, axis, 0)[-1] *= side / (side - taps_beyond)
    pool = graph.step(node, "whole", node.op_type, node.input, **stated)
    corrections = graph.store(f"{pool.name}/edges", factors[None, None])
    return [pool, instead_of(node, "Mul", [pool.output[0], corrections])]


def _split_padding(total: Array, *, more_at_end: bool) -> Array:
    """Returns the padding before and after each axis, given its total."""
    less = total // 2
    return np.array([less, total - less] if more_at_end else [total - less, less])
