"""Where a Resize takes its samples, and which of TFLite's ways, if any, takes the same."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute


class Placing(NamedTuple):
    """Says where a resize takes its samples, by the two settings of TensorFlow's."""

    align_corners: bool
    half_pixel_centers: bool


PLACINGS = (Placing(False, False), Placing(False, True), Placing(True, False))
ROUNDINGS: dict[bytes | None, Callable[[Array], Array]] = {
    None: lambda at: at,
    b"floor": np.floor,
    b"ceil": np.ceil,
    b"round_prefer_floor": lambda at: np.ceil(at - 0.5),
    b"round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


def is_nearest(node: NodeProto) -> bool:
    return bool(attribute(node, "mode", b"nearest") == b"nearest")


def sampled_at(node: NodeProto, index: Index) -> list[Array] | None:
    """Return, for each axis, the input's position that each output value comes from.

    Returns None unless the Resize is nearest or linear.
    """
    before, after = ([size or 1 for size in index.shape(name)] for name in (node.input[0], node.output[0]))
    rule = attribute(node, "coordinate_transformation_mode", b"half_pixel").decode()
    scales = np.divide(after, before, dtype=np.float32)
    given = index.constant(node.input[2]) if len(node.input) > 2 else None
    if given is not None and given.size:
        scales[attribute(node, "axes", slice(None))] = given  # 1.7 on 16 rows places them by 1.7, and not by 27 / 16
    blurs = attribute(node, "antialias") and scales.min() < 1
    stretches = attribute(node, "keep_aspect_ratio_policy", b"stretch") == b"stretch"
    if attribute(node, "mode") == b"cubic" or rule == "tf_crop_and_resize" or blurs or not stretches:
        return None
    rounding = ROUNDINGS[attribute(node, "nearest_mode", b"round_prefer_floor") if is_nearest(node) else None]
    return [
        np.arange(old) if scale == 1 else rounding(_positions(rule, old, new, scale)).clip(0, old - 1)
        for old, new, scale in zip(before, after, scales, strict=True)
    ]


def tflite_placing(node: NodeProto, index: Index) -> Placing | None:
    """Find the settings with which TFLite takes the same samples as a Resize, if there are any.

    The node must resize an image's rows and columns, whether its channels come first or last.
    """
    before = [size or 1 for size in index.shape(node.input[0])]
    wanted = sampled_at(node, index)
    if wanted is None or len(before) != 4:
        return None
    same = [np.array_equal(at, np.arange(size)) for at, size in zip(wanted, before, strict=True)]
    if not (same[0] and (same[1] or same[3])):
        return None

    def matches(placing: Placing) -> bool:
        found = (_in_tflite(placing, old, len(at), is_nearest(node)) for old, at in zip(before, wanted, strict=True))
        return all(np.allclose(ours, theirs, rtol=0, atol=1e-3) for ours, theirs in zip(found, wanted, strict=True))

    return next(filter(matches, PLACINGS), None)


def runs_of(positions: Sequence[int] | Array) -> list[range]:
    """Divide positions into stretches of neighbours, each of which is one slice."""
    parts = np.split(np.asarray(positions, int), np.flatnonzero(np.diff(positions) != 1) + 1)
    return [range(part[0], part[-1] + 1) for part in parts]


def _positions(rule: str, old: int, new: int, scale: np.float32) -> Array:
    """Return where a rule places the samples along one axis.

    They are in single precision, as onnxruntime has them, since a tie goes by the last bit.
    """
    at = np.arange(new, dtype=np.float32)
    centred = (at + 0.5) / scale - 0.5
    by_rule: dict[str, Array] = {
        "asymmetric": at / scale,
        "align_corners": at * (old - 1) / max(new - 1, 1),
        "tf_half_pixel_for_nn": (at + 0.5) / scale,
        "pytorch_half_pixel": centred if new > 1 else np.zeros_like(centred),
        "half_pixel_symmetric": centred + old / 2 * (1 - new / (old * scale)),
    }
    return by_rule.get(rule, centred)


def _in_tflite(placing: Placing, old: int, new: int, nearest: bool) -> Array:
    step = (old - 1) / (new - 1) if placing.align_corners and new > 1 else old / new
    shift = 0.5 if placing.half_pixel_centers else 0.0
    at = (np.arange(new) + shift) * step
    if nearest:
        rounding = 0.5 if placing.align_corners else 0.0
        at = np.floor(at + rounding + 1e-9)
    else:
        at = at - shift
    return np.asarray(at.clip(0, old - 1))
