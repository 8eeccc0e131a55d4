"""What a model says of one sample. Places are in its image's own pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.board.frames import Frame
from toolchain.board.hints import TypedDict
from toolchain.board.placement import Framing, place

if TYPE_CHECKING:  # Python 3.7 lacks it
    from typing import Literal

SEEN = 0.3  # the confidence from which a keypoint is shown
SHOWN_VALUES = 6  # of an array, in a terminal


class Answer(TypedDict, total=False):
    """One class, object or line of text. It has the keys that its task gives.

    In a pipeline, an object also has a list of each later stage's answers, under that stage's name.
    """

    label: str
    class_id: int
    score: float
    box: list[float]  # left, top, right, bottom
    corners: list[list[float]]  # four of x, y
    keypoints: list[list[float]]  # x, y, confidence
    mask: Array  # of booleans, as high and wide as the image
    text: str
    output: str  # the name of one whose meaning is unknown
    values: Array
    image: Array  # height x width x 3 bytes in RGB
    matte: Array  # floats from 0 to 1, as high and wide as the image
    depth: Array  # the same, in the model's own units
    truncated: bool  # the model saw only the start of its text


class Span(TypedDict):
    """What a model says of one window of a recording."""

    start: float  # in seconds
    end: float
    answers: list[Answer]


PICTURES: tuple[Literal["image", "matte", "depth"], ...] = ("image", "matte", "depth")


class Scene(NamedTuple):
    """An image, and how a model saw it."""

    width: int
    height: int
    picture: Framing
    labels: Sequence[str] = ()
    settings: Settings = Settings()
    frame: Frame | None = None  # its pixels, only where the answer is made from them

    def named(self, number: float) -> Answer:
        """Starts an answer with the number and the name of a class."""
        at = int(number)
        label = self.labels[at] if 0 <= at < len(self.labels) else f"class {at}"
        return Answer(label=label, class_id=at)

    def in_image(self, points: Array) -> Array:
        """Maps points from the input's pixels to the image's. The last axis has x and y, once or several times."""
        scale, shift = self._mapping(points)
        return np.asarray((points - shift) / scale)

    def in_input(self, points: Array) -> Array:
        """Maps points from the image's pixels to the input's."""
        scale, shift = self._mapping(points)
        return np.asarray(points * scale + shift)

    def boxes_in_image(self, rows: Array) -> Array:
        """Maps the box at the start of each row to the image's pixels, and clips it to the image."""
        boxes = np.maximum(self.in_image(rows[:, :4]), 0)
        return np.asarray(np.minimum(boxes, [self.width, self.height] * 2))

    def grid_positions(self, down: int, across: int) -> tuple[Array, Array]:
        """Returns where the middle of each of the image's rows and columns lies on a grid that covers the input."""
        where = place(self.width, self.height, self.picture)
        picture = self.picture
        rows = (where.top + (np.arange(self.height) + 0.5) * where.height / self.height) * down / picture.height
        columns = (where.left + (np.arange(self.width) + 0.5) * where.width / self.width) * across / picture.width
        return rows, columns

    def _mapping(self, points: Array) -> tuple[list[float], list[int]]:
        where = place(self.width, self.height, self.picture)
        pairs = points.shape[-1] // 2
        scale = [where.width / self.width, where.height / self.height]
        shift = [where.left, where.top]
        return scale * pairs, shift * pairs


def as_truncated(answers: Sequence[Answer]) -> list[Answer]:
    """Marks the answers for a text that was too long for the model."""
    return [{**each, "truncated": True} for each in answers]


def nested(answer: Answer) -> dict[str, list[Answer]]:
    """Gives what the later stages of a pipeline found in an object, by their names."""
    lists = {key: value for key, value in answer.items() if isinstance(value, list)}
    return {key: value for key, value in lists.items() if all(isinstance(each, dict) for each in value)}


def without_nested(answer: Answer) -> Answer:
    """Returns an answer without what later stages found in it."""
    stages = nested(answer)
    return cast(Answer, {key: value for key, value in answer.items() if key not in stages})


def in_words(answer: Answer) -> str:
    """Gives one line for a terminal, and below it an indented one for each answer of a later stage."""
    lines = [_own_words(without_nested(answer))]
    for stage, answers in nested(answer).items():
        for each in answers:
            lines += f"{stage}: {in_words(each)}".split("\n")
    return "\n    ".join(lines)


def _own_words(answer: Answer) -> str:
    words = [answer[key] for key in ("label", "output") if key in answer]
    if "text" in answer:
        words.append(repr(answer["text"]))
    if "score" in answer:
        words.append(f"{answer['score']:.2f}")
    if "corners" in answer:
        words.append("corners " + " ".join(f"{x:.0f},{y:.0f}" for x, y in answer["corners"]))
    elif "box" in answer:
        words.append("box {:.0f},{:.0f} to {:.0f},{:.0f}".format(*answer["box"]))
    if "keypoints" in answer:
        places = [f"{x:.0f},{y:.0f}" if confidence >= SEEN else "-" for x, y, confidence in answer["keypoints"]]
        words.append("keypoints " + " ".join(places))
    if "mask" in answer:
        words.append(f"mask of {np.count_nonzero(answer['mask']):,} pixels")
    for key in PICTURES:
        if key in answer:
            words.append(f"{key} of {answer[key].shape[1]} x {answer[key].shape[0]}")
    if "values" in answer:
        flat = answer["values"].ravel()
        shown = " ".join(f"{value:.4g}" for value in flat[:SHOWN_VALUES].tolist())
        if flat.size > SHOWN_VALUES:
            shown += " ..."
        words.append(f"{list(answer['values'].shape)}: {shown}")
    if answer.get("truncated"):
        words.append("(the text was cut to fit)")
    return "".join(each if each.isprintable() else "?" for each in "  ".join(words))


def as_json(answer: Answer) -> dict[str, object]:
    """Gives plain values. A mask becomes COCO's run lengths: down the columns, starting with a run outside it."""
    later = {stage: list(map(as_json, answers)) for stage, answers in nested(answer).items()}
    return {**_own_json(without_nested(answer)), **later}


def span_as_json(span: Span) -> dict[str, object]:
    return {"start": span["start"], "end": span["end"], "answers": list(map(as_json, span["answers"]))}


def _own_json(answer: Answer) -> dict[str, object]:
    plain: dict[str, object] = dict(answer)
    if "values" in answer:
        plain["values"] = answer["values"].tolist()
    for key in PICTURES:
        if key in answer:  # its pixels are for `--draw`
            plain[key] = {"width": answer[key].shape[1], "height": answer[key].shape[0]}
    if "mask" in answer:
        flat = answer["mask"].ravel(order="F")
        changes = np.flatnonzero(np.diff(flat, prepend=False))
        run_lengths = np.diff([0, *changes, flat.size])
        plain["mask"] = {"size": list(answer["mask"].shape), "counts": run_lengths.tolist()}
    return plain
