"""Finds where a Resize takes its samples, and which of TFLite's ways, if any, takes the same."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute


class Sampling(NamedTuple):
    """TensorFlow's two settings for where a resize takes its samples."""

    align_corners: bool
    half_pixel_centers: bool


SAMPLINGS = (
    Sampling(align_corners=False, half_pixel_centers=False),
    Sampling(align_corners=False, half_pixel_centers=True),
    Sampling(align_corners=True, half_pixel_centers=False),
)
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
    """Returns, for each axis, the input's position that each output value comes from.

    Returns None unless the Resize is nearest or linear.
    """
    before = [size or 1 for size in index.shape(node.input[0])]
    after = [size or 1 for size in index.shape(node.output[0])]
    rule = attribute(node, "coordinate_transformation_mode", b"half_pixel").decode()
    scales = np.divide(after, before, dtype=np.float32)
    given = index.constant(node.input[2]) if len(node.input) > 2 else None
    if given is not None and given.size:
        # A scale of 1.7 on 16 rows places the samples by 1.7, and not by 27 / 16.
        scales[attribute(node, "axes", slice(None))] = given
    blurs = attribute(node, "antialias") and scales.min() < 1
    stretches = attribute(node, "keep_aspect_ratio_policy", b"stretch") == b"stretch"
    if attribute(node, "mode") == b"cubic" or rule == "tf_crop_and_resize" or blurs or not stretches:
        return None
    rounding = ROUNDINGS[attribute(node, "nearest_mode", b"round_prefer_floor") if is_nearest(node) else None]
    return [
        np.arange(old) if scale == 1 else rounding(_positions(rule, old, new, scale)).clip(0, old - 1)
        for old, new, scale in zip(before, after, scales, strict=True)
    ]


def tflite_sampling(node: NodeProto, index: Index) -> Sampling | None:
    """Finds the settings with which TFLite takes the same samples as a Resize, if there are any.

    The node must resize an image's rows and columns, whether its channels come first or last.
    """
    before = [size or 1 for size in index.shape(node.input[0])]
    wanted = sampled_at(node, index)
    if wanted is None or len(before) != 4:
        return None
    same = [np.array_equal(at, np.arange(size)) for at, size in zip(wanted, before, strict=True)]
    keeps_batch = same[0]
    keeps_channels = same[1] or same[3]
    if not keeps_batch or not keeps_channels:
        return None

    def matches(sampling: Sampling) -> bool:
        found = (_in_tflite(sampling, old, len(at), is_nearest(node)) for old, at in zip(before, wanted, strict=True))
        return all(np.allclose(ours, theirs, rtol=0, atol=1e-3) for ours, theirs in zip(found, wanted, strict=True))

    return next(filter(matches, SAMPLINGS), None)


def runs_of(positions: Sequence[int] | Array) -> list[range]:
    """Divides positions into stretches of neighbours, each of which is one slice."""
    parts = np.split(np.asarray(positions, int), np.flatnonzero(np.diff(positions) != 1) + 1)
    return [range(part[0], part[-1] + 1) for part in parts]


def _positions(rule: str, old: int, new: int, scale: np.float32) -> Array:
    """Returns where a rule places the samples along one axis.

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


def _in_tflite(sampling: Sampling, old: int, new: int, nearest: bool) -> Array:
    step = (old - 1) / (new - 1) if sampling.align_corners and new > 1 else old / new
    shift = 0.5 if sampling.half_pixel_centers else 0.0
    at = (np.arange(new) + shift) * step
    if nearest:
        rounding = 0.5 if sampling.align_corners else 0.0
        at = np.floor(at + rounding + 1e-9)
    else:
        at = at - shift
    return np.asarray(at.clip(0, old - 1))
