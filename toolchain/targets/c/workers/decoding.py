"""Chooses the C library's decoder for a model, and tells it the gate's settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolchain.board.decoding import Settings
from toolchain.kinds.classification.board.answers import BEST
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.board.suppression import MOST_CANDIDATES
from toolchain.kinds.pose.board.pose_head import PoseHead
from toolchain.records.codec import Json
from toolchain.records.reading import Decoding
from toolchain.targets.c.workers.head import described_head
from toolchain.targets.c.workers.pose_head import described_pose_head
from toolchain.targets.c.workers.syntax import Code, enumerator, pointer

Shapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class CDecoding:
    """An `ek_decoding`."""

    gives: str  # for the card, such as "the boxes"
    function: str
    description: Json  # the members that only this function reads
    has_boxes: bool
    max_candidates: int
    max_answers: int
    keypoint_count: int = 0
    mask_weight_count: int = 0
    scratch_floats: int = 0

    @property
    def answer_floats(self) -> int:
        return 3 * self.keypoint_count + self.mask_weight_count

    def described(self) -> Json:
        return {
            "decode": Code(self.function),
            **self.description,
            "max_candidates": self.max_candidates,
            "max_answers": self.max_answers,
            "keypoint_count": self.keypoint_count,
            "mask_weight_count": self.mask_weight_count,
            "scratch_floats": self.scratch_floats,
        }


def c_decoding(task: str, decoding: Decoding, results: Shapes) -> CDecoding | None:
    """Returns the library's decoder for a model, or None if it has none. `results` are its inputs, in order."""
    if decoding.own_decoder or not decoding.answers:
        return None
    settings = Settings(**decoding.settings)  # type: ignore[arg-type]
    if head := decoding.direct_head or decoding.head:
        return _of_objects(Head.from_json(head), settings, results)
    if settings.pose_head:
        return _of_one_pose(PoseHead.from_json(settings.pose_head), settings, results)
    if task in ("classification", "multilabel"):
        return _of_classes(task, settings, count=math.prod(next(iter(results.values()))))
    return None


def _of_classes(task: str, settings: Settings, count: int) -> CDecoding:
    classes = {"form": enumerator("form", settings.form or "logits"), "count": count}
    if task == "classification":
        function = "ek_decode_best_classes"
        most = BEST
    else:
        function = "ek_decode_present_classes"
        most = count
    return CDecoding(
        gives="the classes",
        function=function,
        description={"classes": pointer("ek_classes", classes), "min_score": settings.min_score},
        has_boxes=False,
        max_candidates=most,
        max_answers=most,
    )


def _of_one_pose(head: PoseHead, settings: Settings, results: Shapes) -> CDecoding:
    return CDecoding(
        gives="the pose",
        function="ek_decode_pose",
        description={
            "pose_head": pointer("ek_pose_head", described_pose_head(head, list(results))),
            "min_score": settings.min_score,
        },
        has_boxes=True,
        max_candidates=1,
        max_answers=1,
        keypoint_count=head.keypoints,
    )


def _of_objects(head: Head, settings: Settings, results: Shapes) -> CDecoding:
    level = head.levels[0]
    candidates = sum(each.rows * each.columns * len(each.anchors) for each in head.levels)
    if settings.multi_label:
        candidates *= head.classes or 1
    candidates = min(candidates, MOST_CANDIDATES)
    if head.suppression == "none":
        candidates = min(candidates, settings.max_boxes)

    keypoint_count = level.keypoints.columns // head.keypoints.values if level.keypoints and head.keypoints else 0
    gives = "the rotated boxes" if head.angle else "the boxes"
    if keypoint_count:
        gives += " with their keypoints"
    if head.prototypes:
        gives += " with their masks"
    return CDecoding(
        gives=gives,
        function="ek_decode_objects",
        description={
            "head": pointer("ek_head", described_head(head, list(results))),
            "min_score": settings.min_score,
            "max_overlap": settings.max_overlap,
            "multi_label": settings.multi_label,
        },
        has_boxes=True,
        max_candidates=candidates,
        max_answers=min(candidates, settings.max_boxes),
        keypoint_count=keypoint_count,
        mask_weight_count=head.prototypes.channels if head.prototypes else 0,
        scratch_floats=2 * head.prototypes.columns if head.prototypes else 0,
    )
