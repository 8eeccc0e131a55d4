"""What an engineer would write by hand around one YOLOv8 or YOLO11, with OpenCV and numpy, to be as quick as possible.

It knows the model's layout, takes only 1080p frames in BGR, reuses its buffers, and checks nothing. It shares no code
with edgekiln.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

WIDTH = 1920
HEIGHT = 1080
MIN_SCORE = 0.25
MIN_LOGIT = math.log(MIN_SCORE / (1 - MIN_SCORE))
MAX_OVERLAP = 0.7
BINS = np.arange(16, dtype=np.float32)


class Found(NamedTuple):
    boxes: np.ndarray  # left, top, width and height
    scores: np.ndarray
    classes: np.ndarray
    extra: np.ndarray  # keypoints or mask weights


class Lean:
    """`run` is the network. `outputs` are the shapes of what it gives."""

    def __init__(self, run, outputs, *, side, classes, extra, task, takes_floats):
        self._run = run
        self._side = side
        self._classes = classes
        self._extra = extra
        self._task = task
        self._takes_floats = takes_floats
        self._at = {tuple(shape[1:]): at for at, shape in enumerate(outputs)}
        self._is_cut = (64, side // 8, side // 8) in self._at

        self._scale = side / WIDTH
        self._small = np.empty((round(HEIGHT * self._scale), side, 3), np.uint8)
        self._top = (side - len(self._small)) // 2
        self._pixels = np.full((side, side, 3), 114, np.uint8)
        self._planes = np.empty((3, side, side), np.uint8)
        self._floats = np.empty((3, side, side), np.float32)

    def __call__(self, frame):
        cv2.resize(frame, (self._side, self._small.shape[0]), dst=self._small)
        cv2.cvtColor(self._small, cv2.COLOR_BGR2RGB, dst=self._pixels[self._top : self._side - self._top])
        pixels = self._pixels
        if self._takes_floats:  # this is quicker than cv2.dnn.blobFromImage
            cv2.split(self._pixels, list(self._planes))
            pixels = np.multiply(self._planes, np.float32(1 / 255), out=self._floats)

        outputs = self._run(pixels[None])

        found = self._from_maps(outputs) if self._is_cut else self._from_table(outputs)
        if found is None:
            return []
        kept = cv2.dnn.NMSBoxesBatched(found.boxes, found.scores, found.classes, 0, MAX_OVERLAP)
        boxes = found.boxes[kept]
        boxes[:, 2:] += boxes[:, :2]
        boxes = ((boxes - [0, self._top, 0, self._top]) / self._scale).clip(0, [WIDTH, HEIGHT, WIDTH, HEIGHT])
        rows = zip(found.classes[kept].tolist(), found.scores[kept].tolist(), boxes.tolist(), strict=True)
        answers = [{"class_id": label, "score": score, "box": box} for label, score, box in rows]

        if self._task == "pose":
            points = found.extra[kept].reshape(len(kept), -1, 3)
            points[..., :2] = (points[..., :2] - [0, self._top]) / self._scale
            for answer, each in zip(answers, points.tolist(), strict=True):
                answer["keypoints"] = each
        if self._task == "instance_segmentation":
            prototypes = outputs[self._at[self._extra, self._side // 4, self._side // 4]][0]
            for answer, weights in zip(answers, found.extra[kept], strict=True):
                answer["mask"] = np.zeros((HEIGHT, WIDTH), bool)
                _paint(answer, weights, prototypes, zoom=round(4 / self._scale), margin=round(self._top / self._scale))
        return answers

    def _from_table(self, outputs):
        """The model has decoded its boxes itself."""
        table = outputs[0][0]
        scores = table[4 : 4 + self._classes]
        classes, cells = np.divmod(np.flatnonzero(scores >= MIN_SCORE), scores.shape[1])
        if not len(cells):
            return None
        boxes = table[:4, cells].T
        boxes[:, :2] -= boxes[:, 2:] / 2
        return Found(boxes, scores[classes, cells], classes, table[4 + self._classes :, cells].T)

    def _from_maps(self, outputs):
        """The head is cut off, and each stride has a map of bins, one of logits, and any of extra values."""
        levels = []
        for stride in (8, 16, 32):
            side = self._side // stride
            logits = outputs[self._at[self._classes, side, side]].ravel()
            passing = np.flatnonzero(logits >= MIN_LOGIT)
            if len(passing):
                classes, cells = np.divmod(passing, side * side)
                bins = outputs[self._at[64, side, side]].reshape(64, -1)[:, cells]
                extra = (
                    outputs[self._at[self._extra, side, side]].reshape(-1, side * side)[:, cells]
                    if self._extra
                    else bins[:0]
                )
                places = np.stack([cells % side, cells // side, np.full(len(cells), stride)])
                levels.append((logits[passing], classes, bins, extra, places))
        if not levels:
            return None
        logits, classes, bins, extra, places = (np.concatenate(each, axis=-1).T for each in zip(*levels, strict=True))
        cells = places[:, :2]
        strides = places[:, 2:]

        odds = np.exp(bins.reshape(-1, 4, 16))
        sides = odds @ BINS / odds.sum(2)
        boxes = np.hstack([cells + 0.5 - sides[:, :2], sides[:, :2] + sides[:, 2:]]) * strides
        if self._task == "pose":
            extra = extra.reshape(len(extra), -1, 3)
            extra[..., :2] = (2 * extra[..., :2] + cells[:, None]) * strides[:, None]
            extra[..., 2] = 1 / (1 + np.exp(-extra[..., 2]))
        return Found(boxes, 1 / (1 + np.exp(-logits)), classes, extra)


def _paint(answer, weights, prototypes, zoom, margin):
    """Fills in a mask inside its box. A cell of the prototypes must be a whole number of pixels, which is `zoom`."""
    left, top, right, bottom = map(round, answer["box"])
    y = top + margin
    column = max(left // zoom - 1, 0)
    row = max(y // zoom - 1, 0)
    window = prototypes[:, row : (y + bottom - top) // zoom + 2, column : right // zoom + 2]
    logits = (weights @ window.reshape(len(window), -1)).reshape(window.shape[1:])
    large = cv2.resize(logits, None, fx=zoom, fy=zoom)[y - row * zoom :, left - column * zoom :]
    np.greater(large[: bottom - top, : right - left], 0, out=answer["mask"][top:bottom, left:right])
