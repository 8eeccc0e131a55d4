"""Describes to the C library how a later stage of a pipeline is given its crops."""

from itertools import chain

from toolchain.records.codec import Json
from toolchain.records.pipeline import Join
from toolchain.targets.c.workers.syntax import array, double, enumerator


def described_join(join: Join) -> Json:
    """Returns the members of an `ek_join`."""
    template = join.template or []
    return {
        "min_score": join.min_score,
        "max_crops": join.max_crops,
        "shape": enumerator("shape", join.crop),
        "width": join.width,
        "height": join.height,
        "takes_any_class": join.classes is None,
        "class_count": len(join.classes or ()),
        "classes": array("int", join.classes or ()),
        "min_size": join.min_size,
        "margin": double(join.margin),
        "shift": [double(each) for each in join.shift],
        "keep_aspect": join.keep_aspect,
        "keypoint_count": len(join.keypoints or ()),
        "keypoints": array("int", join.keypoints or ()),
        "angle": double(join.angle),
        "template_count": len(template),
        "template_points": array("double", [double(each) for each in chain(*template)]),
        "repeats_edge": join.border == "edge",
        "is_text": join.is_text,
    }
