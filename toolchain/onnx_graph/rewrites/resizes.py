"""Rewrites each Resize in one form: with `scales` if its factors are whole, and otherwise with `sizes`.

The exception is a scale such as 1.7 on 16 rows. Its samples are placed by 1.7 and not by 27 / 16, so it is kept.
"""

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, instead_of, operand

PLACING = "coordinate_transformation_mode"
REPEATING = {"mode": b"nearest", PLACING: b"asymmetric", "nearest_mode": b"floor"}
# With whole factors, each of these repeats every pixel.
REPEATS = {
    (b"asymmetric", b"floor"),
    (b"tf_half_pixel_for_nn", b"floor"),
    (b"half_pixel", b"round_prefer_floor"),
    (b"half_pixel", b"round_prefer_ceil"),
}
SETTINGS_OF_MODE = {b"nearest": ("nearest_mode",), b"linear": (), b"cubic": ("cubic_coeff_a", "exclude_outside")}


def spell_out_resize(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Rewrites a Resize with its settings stated, and with `scales` or `sizes` as this module describes."""
    if node.op_type != "Resize":
        return None
    given = {"mode": b"nearest", PLACING: b"half_pixel", "nearest_mode": b"round_prefer_floor"} | attributes_of(node)
    before = np.array(graph.sizes(node.input[0]))
    after = np.array(graph.sizes(node.output[0]))
    scales = graph.constant(node.input[2]) if operand(node, 2) else np.zeros(0)
    unusual = given[PLACING] == b"tf_crop_and_resize" or given.get("keep_aspect_ratio_policy", b"stretch") != b"stretch"
    if unusual or scales is None or not len(before) == len(after) > 0:
        return None
    ratios = (after / before).astype(np.float32)
    placed = ratios.copy()  # the scales by which the samples are placed
    if scales.size and given[PLACING] != b"align_corners":
        placed[given.get("axes", slice(None))] = scales
    exact = np.allclose(placed, ratios, rtol=1e-6, atol=0)
    whole = exact and not (after % before).any()

    stated = {key: given[key] for key in ("mode", PLACING, *SETTINGS_OF_MODE[given["mode"]]) if key in given}
    if given.get("antialias") and (placed < 1).any():
        stated |= {key: given[key] for key in ("antialias", "exclude_outside") if key in given}
    if stated[PLACING] == b"pytorch_half_pixel" and (after[before > 1] > 1).all():
        stated[PLACING] = b"half_pixel"
    if stated[PLACING] == b"half_pixel_symmetric" and exact:
        stated[PLACING] = b"half_pixel"
    if whole and stated["mode"] == b"nearest" and (stated[PLACING], stated["nearest_mode"]) in REPEATS:
        stated = REPEATING

    # A nearest sample that falls between two pixels goes by the last bit of the scale.
    tied = stated["mode"] == b"nearest" and (placed != ratios).any()
    # 0.7 x 10 is 7 for the runtime, and 6 for shape inference.
    disputed = (before * placed.astype(np.float64)).astype(int) < after
    by_scale = whole or not exact or (tied and not disputed.any())
    used = [position for position, name in enumerate(node.input) if name]
    has_right_operands = used == [0, 2 if by_scale else 3]
    needs_larger_scales = by_scale and disputed.any()
    if stated == attributes_of(node) and has_right_operands and not needs_larger_scales:
        return None
    placed[disputed] = np.nextafter(placed[disputed], np.float32(np.inf))
    if by_scale:
        amounts = [graph.store(f"{node.name}/scales", placed)]
    else:
        amounts = ["", graph.store(f"{node.name}/sizes", after)]
    return [instead_of(node, "Resize", [node.input[0], "", *amounts], **stated)]


def join_repeats(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Joins two Resizes that repeat pixels into one. Keras repeats the rows, and then the columns."""
    earlier = graph.private_writer(node.input[0], "Resize") if node.op_type == "Resize" else None
    if earlier is None or any(attributes_of(each) != REPEATING for each in (earlier, node)):
        return None
    first = graph.constant(operand(earlier, 2))
    second = graph.constant(operand(node, 2))
    if first is None or second is None or (first % 1).any() or (second % 1).any():
        return None
    scales = graph.store(f"{node.name}/scales", first * second)
    return [instead_of(node, "Resize", [earlier.input[0], "", scales], **REPEATING)]
