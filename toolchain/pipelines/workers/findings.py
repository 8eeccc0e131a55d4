"""What a last stage says of each object in a picture, in a form in which two pipelines can be paired."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.board.answers import Answer, nested
from toolchain.board.arrays import Array
from toolchain.board.crops import Join, outline_of
from toolchain.board.joining import least_score
from toolchain.pipelines.workers.likeness import extent_of

MARGINAL = 0.1  # above the least score. Such an object is as likely to be missed by one sound build as by another
SAME_OBJECT = 0.5  # intersection over union


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One answer that has a place of its own, or else all the answers about one object."""

    place: Answer
    answers: list[Answer]
    is_marginal: bool  # it hangs on a score that is only just enough

    @property
    def outline(self) -> Array:
        return outline_of(self.place)


def last_stages(joins: Mapping[str, Join]) -> list[str]:
    """Lists the stages that hand nothing on."""
    parents = {join.parent for join in joins.values()}
    return [stage for stage in joins if stage not in parents]


def findings_of(answers: list[Answer], stage: str, joins: Mapping[str, Join]) -> list[Finding]:
    """Returns what one stage says of each object, from a picture's nested answers."""
    findings = []
    for holder, is_marginal in _holders(answers, stage, joins):
        inner = nested(holder)[stage]
        if inner and "box" not in inner[0]:
            findings.append(Finding(place=holder, answers=inner, is_marginal=is_marginal))
            continue
        for each in inner:
            is_weak = _is_marginal(each, least_score(stage, joins))
            findings.append(Finding(place=each, answers=[each], is_marginal=is_marginal or is_weak))
    return findings


def paired(ours: Sequence[Finding], theirs: Sequence[Finding]) -> dict[int, int]:
    """Returns for each of their findings the position of ours about the same object. The closest are paired first."""
    if not ours or not theirs:
        return {}
    wanted = np.array([extent_of(each.place) for each in theirs])[:, None]
    given = np.array([extent_of(each.place) for each in ours])[None]
    shared = (np.minimum(wanted, given)[..., 2:] - np.maximum(wanted, given)[..., :2]).clip(min=0).prod(2)
    areas = (wanted[..., 2:] - wanted[..., :2]).prod(2) + (given[..., 2:] - given[..., :2]).prod(2)
    overlaps = np.where((wanted == given).all(2), 1, shared / (areas - shared).clip(min=1e-9))
    # One box may be given for two classes. Those of one class then belong together.
    is_alike = np.array(
        [[one.place.get("class_id") == other.place.get("class_id") for other in ours] for one in theirs]
    )
    candidates = np.argwhere(overlaps >= SAME_OBJECT).tolist()
    pairs: dict[int, int] = {}
    for row, column in sorted(candidates, key=lambda at: (not is_alike[*at], -overlaps[*at])):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def _holders(answers: list[Answer], stage: str, joins: Mapping[str, Join]) -> Iterator[tuple[Answer, bool]]:
    """Yields each object that has a list of this stage's answers, and whether it or one around it is marginal."""
    join = joins[stage]
    if join.parent not in joins:
        for each in answers:
            yield each, _is_marginal(each, join.min_score)
        return
    for outer, is_marginal in _holders(answers, join.parent, joins):
        for each in nested(outer)[join.parent]:
            yield each, is_marginal or _is_marginal(each, join.min_score)


def _is_marginal(answer: Answer, least: float) -> bool:
    return answer.get("score", 1.0) < min(least + MARGINAL, (least + 1) / 2)
