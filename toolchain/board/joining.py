"""Hands the objects that one stage of a pipeline finds to the next. The gate and a bundle both go through `follow`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from toolchain.board.answers import Answer
from toolchain.board.crops import Crop, Join, crop_of, placed
from toolchain.board.interpreter import SHOWN


def follow(
    answers: list[Answer],
    joins: Mapping[str, Join],
    look: Callable[[str, Sequence[Crop]], Sequence[list[Answer]]],
    *,
    width: int,
    height: int,
) -> list[Answer]:
    """Adds to the first stage's answers what the later ones find, in the pixels of a frame of this size.

    `joins` has the later stages in order, by name. `look` gives a stage's answers for each of some crops.
    """
    found: dict[str, list[Answer]] = {}
    for stage, join in joins.items():
        objects = found.get(join.parent, answers)
        crops = _crops_of(objects, join, width, height)
        seen = dict(zip(crops, look(stage, list(crops.values()))))
        found[stage] = []
        for at, each in enumerate(objects):
            inner = [placed(answer, crops[at], width, height) for answer in seen.get(at, ())]
            cast("dict[str, Any]", each)[stage] = inner
            found[stage] += inner
    return answers


def least_score(stage: str, joins: Mapping[str, Join], wanted: float | None = None) -> float:
    """Gives the score from which a stage's objects count. None is handed on that is weaker than those of the gate."""
    handed_on = [join.min_score for join in joins.values() if join.parent == stage]
    if not handed_on:
        return SHOWN if wanted is None else wanted
    return max(min(handed_on), wanted or 0)


def _crops_of(objects: Sequence[Answer], join: Join, width: int, height: int) -> dict[int, Crop]:
    """Gives the crop of each object that the join takes, by the object's position. The best are taken first."""
    crops: dict[int, Crop] = {}
    for at in sorted(range(len(objects)), key=lambda at: -objects[at].get("score", 1)):
        if len(crops) == join.max_crops:
            break
        if not _is_wanted(objects[at], join):
            continue
        crop = crop_of(objects[at], join, width, height)
        if crop:
            crops[at] = crop
    return crops


def _is_wanted(answer: Answer, join: Join) -> bool:
    left, top, right, bottom = answer["box"]
    if join.classes is not None and answer.get("class_id", 0) not in join.classes:
        return False
    return answer.get("score", 1) >= join.min_score and min(right - left, bottom - top) >= join.min_size
