"""Finds where a compiled file's outputs hold their boxes and scores, so that C can read them without the tail.

A layout is taken only if it gives the very answers of predict.py on validation samples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple, cast

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import Settings, sigmoid, softmax
from toolchain.board.entries import DecodingEntry
from toolchain.board.interpreter import SHOWN, Interpreter
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.detection.board.suppression import Candidates, suppressed
from toolchain.kinds.detection.families import YOLOV5_ANCHORS
from toolchain.kinds.detection.layouts import Grid as Cells
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.contract import Picture
from toolchain.records.packed import Packed

PROVED_ON, LOOKED_AT = 12, 64  # samples that have an answer, among so many
BEST_CLASSES = 5
LEVEL_STRIDES = (4, 8, 16, 32, 64)
BINS = 16
MOST_CANDIDATES = 3000  # more show that the columns are no scores, and would take long to suppress


class Columns(NamedTuple):
    output: int = 0
    start: int = 0
    down: int = 0
    across: int = 0

    def after(self, columns: int) -> "Columns":
        return self._replace(start=self.start + columns * self.across)


class Level(NamedTuple):
    candidates: int = 1
    columns: int = 1
    stride: int = 1
    anchor: tuple[float, float] = (0, 0)
    box: Columns = Columns()
    objectness: Columns = Columns()
    classes: Columns = Columns()


class Layout(NamedTuple):
    """As model.h.in explains it."""

    levels: list[Level]
    classes: int
    coding: str = "NO_BOX"
    bins: int = 1
    has_objectness: bool = False
    are_logits: bool = False
    is_softmax: bool = False
    multi_label: bool = True
    least_score: float = 0
    shown_score: float = 0
    max_overlap: float = 1
    max_answers: int = BEST_CLASSES


NOTHING = Layout([Level()], 0)
Part = tuple[Columns, int]  # with its width
Grid = tuple[Level, list[Part]]


def find_layout(model: Packed) -> Layout | None:
    entry, image, decoding = model.entry, model.entry.inputs[0].image, model.entry.decoding
    if not (image and decoding and decoding.answers and model.outputs) or decoding.own_decoder:
        return None
    picture = Picture(image.width, image.height, image.color, "stretch", 1, "bilinear", False, "center", 0)
    written, samples = cast(DecodingEntry, decoding.to_json()), list(islice(TensorFile(model.outputs), LOOKED_AT))
    interpret, settings = Interpreter(written, picture, ()), Settings(**written["settings"])
    finals = run_tail(model.files.get(entry.host_tail or ""), samples)
    answered = (
        (each, interpret(final, image.width, image.height)) for each, final in zip(samples, finals, strict=True)
    )
    cases = list(islice(((each, answers) for each, answers in answered if answers), PROVED_ON))
    if not cases or not {"score", "class_id"} <= cases[0][1][0].keys() or "corners" in cases[0][1][0]:
        return None
    shapes = [list(each.shape) for each in samples[0].values()]
    layouts = _of_boxes(shapes, picture, settings) if "box" in cases[0][1][0] else _of_classes(shapes, settings)
    return next((each for each in layouts if all(_gives(each, *case, picture) for case in cases)), None)


def _of_classes(shapes: list[list[int]], settings: Settings) -> Iterator[Layout]:
    plain = Layout([Level(classes=Columns(across=1))], int(np.prod(shapes[0])))
    yield from (plain, plain._replace(is_softmax=True))
    several = plain._replace(least_score=settings.min_score, shown_score=SHOWN, max_answers=plain.classes)
    yield from (several, several._replace(are_logits=True))


def _of_boxes(shapes: list[list[int]], picture: Picture, settings: Settings) -> Iterator[Layout]:
    """A model that needs no suppression is tried first without any, which would fail at once for another."""
    limits = {"least_score": settings.min_score, "shown_score": SHOWN, "max_answers": settings.max_boxes}
    for grids in _groupings(shapes, picture):
        for layout, are_logits in product(_roles(grids, settings), (False, True)):
            for overlap, multi_label in ((1.0, True), (settings.max_overlap, settings.multi_label), (0.7, False)):
                yield layout._replace(are_logits=are_logits, max_overlap=overlap, multi_label=multi_label, **limits)  # type: ignore[arg-type]


def _groupings(shapes: list[list[int]], picture: Picture) -> Iterator[list[Grid]]:
    """For each stride, the parts of the outputs that have a row for each of its cells."""
    sizes = {stride: Cells.over(picture.width, picture.height, stride)[:2] for stride in LEVEL_STRIDES}
    levels = {stride: Level(down * across, across, stride) for stride, (down, across) in sizes.items()}
    maps: defaultdict[Level, list[Part]] = defaultdict(list)
    for (stride, level), (output, shape) in product(levels.items(), enumerate(shapes)):
        if tuple(shape[2:]) == sizes[stride] or shape[2:] == [level.candidates]:
            maps[level].append((Columns(output, 0, 1, level.candidates), shape[1]))
    coarsest = [width for _, width in list(maps.values())[-1]] if maps else None
    if len(alike := [each for each in maps.items() if [width for _, width in each[1]] == coarsest]) > 1:
        yield alike

    tables = [(output, *shape[1:]) for output, shape in enumerate(shapes) if len(shape) == 3]
    for rows in {max(first, second) for _, first, second in tables}:
        parts = [
            (Columns(output, 0, 1, rows), first) if second == rows else (Columns(output, 0, second, 1), second)
            for output, first, second in tables
            if rows in (first, second)
        ]
        yield [(Level(rows), parts)]
        for run in (LEVEL_STRIDES[1:4], LEVEL_STRIDES[1:], LEVEL_STRIDES[:4]):
            *starts, end = np.cumsum([0, *(levels[stride].candidates for stride in run)]).tolist()
            if end == rows:
                yield [
                    (levels[stride], [(each._replace(start=start * each.down), width) for each, width in parts])
                    for stride, start in zip(run, starts, strict=True)
                ]


def _roles(grids: list[Grid], settings: Settings) -> Iterator[Layout]:
    """Each way in which the parts could be a box, objectness and classes."""
    widths, anchors = [width for _, width in grids[0][1]], settings.anchors or YOLOV5_ANCHORS
    codings = [("CENTRED", 1), ("CORNERS", 1)] if len(grids) == 1 else [("SIDES", BINS), ("SIDES", 1), ("OFFSETS", 1)]
    for (coding, bins), at, has_objectness in product(codings, range(len(widths)), (False, True)):
        rest = [(at, 4 * bins), *((other, 0) for other in range(len(widths)) if other != at)]
        rest = [(part, first) for part, first in rest if widths[part] > first] if widths[at] >= 4 * bins else []
        for (part, first), objectness in product(rest, rest if has_objectness else [(0, 0)]):
            first += has_objectness and objectness == (part, first)
            if 0 < (classes := settings.classes or widths[part] - first) <= widths[part] - first:
                picked = ((at, 0), objectness, (part, first))
                levels = [Level(*level[:4], *(parts[n][0].after(skip) for n, skip in picked)) for level, parts in grids]
                yield Layout(levels, classes, coding, bins, has_objectness)

    width, spare = divmod(widths[0], len(anchors[0]) // 2)
    if len(grids) == len(anchors) and width > 5 and not spare:
        levels = [
            Level(*level[:3], pair, *(parts[0][0].after(number * width + skip) for skip in (0, 4, 5)))
            for (level, parts), sizes in zip(grids, anchors, strict=True)
            for number, pair in enumerate(zip(sizes[::2], sizes[1::2], strict=True))
        ]
        yield Layout(levels, settings.classes or width - 5, "ANCHORED", has_objectness=True)


def _gives(layout: Layout, outputs: Tensors, answers: Sequence[Answer], picture: Picture) -> bool:
    """Reads the outputs as predict.c does."""
    flat = [each.ravel() for each in outputs.values()]
    with np.errstate(all="ignore"):
        parts = (np.vstack(each) for each in zip(*(_read(layout, level, flat) for level in layout.levels), strict=True))
        settings = Settings(
            max(layout.least_score, layout.shown_score), layout.max_overlap, layout.max_answers, layout.multi_label
        )
        candidates = Candidates(*parts)
        if (candidates.scores >= settings.min_score).sum() > MOST_CANDIDATES and layout.coding != "NO_BOX":
            return False
        rows = suppressed(candidates.ranked(settings), settings)
    ours = np.hstack([rows[:, :4].clip(0, [picture.width, picture.height] * 2), rows[:, 4:6]])
    theirs = np.array([[*each.get("box", [0] * 4), each["score"], each["class_id"]] for each in answers])
    return ours.shape == theirs.shape and bool(
        (np.abs(ours[:, None] - theirs) < [0.05] * 4 + [1e-3] * 2).all(2).any(0).all()
    )


def _read(layout: Layout, level: Level, flat: list[Array]) -> Candidates:
    at = np.arange(level.candidates)[:, None]

    def values(columns: Columns, count: int) -> Array:
        return np.asarray(flat[columns.output][columns.start + at * columns.down + np.arange(count) * columns.across])

    def chances(scores: Array) -> Array:
        return softmax(scores) if layout.is_softmax else sigmoid(scores) if layout.are_logits else scores

    scores = chances(values(level.classes, layout.classes))
    scores = scores * chances(values(level.objectness, 1)) if layout.has_objectness else scores
    box = values(level.box, 4 * layout.bins)
    box = softmax(box.reshape(-1, 4, layout.bins)) @ np.arange(layout.bins) if layout.bins > 1 else box
    cell, near, far = np.hstack([at % level.columns, at // level.columns]), box[:, :2], box[:, 2:]
    centre, size = {
        "NO_BOX": (0 * near, 0 * far),
        "CENTRED": (near, far),
        "CORNERS": ((near + far) / 2, far - near),
        "OFFSETS": ((cell + near) * level.stride, np.exp(far) * level.stride),
        "SIDES": ((cell + 0.5 + (far - near) / 2) * level.stride, (near + far) * level.stride),
        "ANCHORED": ((cell + 2 * chances(near) - 0.5) * level.stride, (2 * chances(far)) ** 2 * level.anchor),
    }[layout.coding]
    return Candidates(np.hstack([centre, size]), scores, scores[:, :0])
