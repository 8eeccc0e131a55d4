"""Describes a detector's head to the C library, in the terms that Python reads too."""

from collections.abc import Sequence

from toolchain.kinds.detection.board.head import Head, Level, Place
from toolchain.records.codec import Json
from toolchain.targets.c.workers.syntax import Code, array, enumerator


def described_head(head: Head, results: Sequence[str]) -> Json:
    """Returns the members of an `ek_head`. `results` names the tensors that it reads, in order."""
    described: dict[str, object] = {
        "level_count": len(head.levels),
        "levels": array("ek_level", [_level(each, results) for each in head.levels]),
        "box": {
            **head.box._asdict(),
            "coding": enumerator("box", head.box.coding),
            "activation": activation(head.box.activation),
        },
        "score": {
            "activation": activation(head.score.activation),
            "background": enumerator("background", head.score.background),
            "objectness_activation": activation(head.score.objectness_activation),
            "root": head.score.root,
        },
        "suppression": enumerator("suppression", head.suppression),
    }
    if head.keypoints:
        described["keypoints"] = {
            **head.keypoints._asdict(),
            "coding": enumerator("keypoints", head.keypoints.coding),
            "activation": activation(head.keypoints.activation),
        }
    if head.angle:
        described["angle"] = {**head.angle._asdict(), "activation": activation(head.angle.activation)}
    if head.prototypes:
        described["prototypes"] = {**head.prototypes._asdict(), "output": results.index(head.prototypes.output)}
    if head.count_output:
        described["has_count"] = True
        described["count_output"] = results.index(head.count_output)
    return described


def activation(name: str) -> Code:
    return enumerator("no_activation" if name == "none" else name)


def _level(level: Level, results: Sequence[str]) -> Json:
    def part(place: Place | None) -> Json | None:
        return {**place._asdict(), "output": results.index(place.output)} if place else None

    return {
        "rows": level.rows,
        "columns": level.columns,
        "stride": level.stride,
        "anchor_count": len(level.anchors),
        "anchors": array("ek_point", level.anchors),
        "box": part(level.box),
        "scores": part(level.scores),
        "objectness": part(level.objectness),
        "class_id": part(level.class_id),
        "keypoints": part(level.keypoints),
        "mask_weights": part(level.mask_weights),
        "angle": part(level.angle),
    }
