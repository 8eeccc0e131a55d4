"""Paints answers on their image."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import numpy as np

from toolchain.board.answers import SEEN, Answer, nested, without_nested
from toolchain.board.arrays import Array
from toolchain.board.imaging import ImageLibrary
from toolchain.board.skeletons import limbs

GOLDEN = 0.618  # of the colour wheel, between one class and the next
MESH = 200  # more keypoints than this would hide the picture, unless they are small
PAPER = (255, 255, 255)
NARROWEST = 240  # pixels, for a caption to fit
GAP = 6  # pixels between two panels


class Canvas:
    """A copy of an image in RGB, on which answers are painted."""

    def __init__(self, image: Array, library: ImageLibrary) -> None:
        margin = max(0, NARROWEST - image.shape[1])
        self.pixels = np.pad(image, ((0, 0), (0, margin), (0, 0)), "constant", constant_values=255)
        self._library = library
        self._pen = max(1, round(max(image.shape[:2]) / 320))
        self._line_height = 8 + 6 * self._pen

    def paint(self, answers: Sequence[Answer]) -> None:
        """Paints answers, of which the best come first and end up on top.

        Those without a place are listed below the image. An answer that is a picture takes the image's place.
        """
        picture = picture_among(answers)
        if picture is not None:
            self.pixels = picture
            return
        for answer in reversed(answers):
            self._paint_with_later_stages(answer, depth=0)
        for answer in answers:
            if "box" not in answer:
                self.add_line(_caption(answer))

    def add_line(self, text: str, *, above: bool = False) -> None:
        """Adds a line of text below the image, or above it."""
        strip = np.full((self._line_height, self.pixels.shape[1], 3), PAPER, np.uint8)
        if above:
            top = 0
            self.pixels = np.vstack([strip, self.pixels])
        else:
            top = len(self.pixels)
            self.pixels = np.vstack([self.pixels, strip])
        self._write(text, left=0, top=top, paper=np.array(PAPER))

    def _paint_with_later_stages(self, answer: Answer, depth: int) -> None:
        """Paints an object and what later stages found in it. Their text or class for all of it is its caption."""
        own = without_nested(answer)
        later = [answers for answers in nested(answer).values() if answers]
        said = [_caption(best) for best, *_ in later if _is_about_the_whole(best)]
        hue = GOLDEN * (own.get("class_id", 0) + depth) % 1
        colour = np.multiply(colorsys.hsv_to_rgb(hue, 0.7, 1), 255)
        self._paint(own, colour, caption=", ".join(said) or _caption(own))
        for answers in later:
            for each in reversed(answers):
                self._paint_with_later_stages(each, depth + 1)

    def _paint(self, answer: Answer, colour: Array, caption: str) -> None:
        is_background = "box" not in answer and answer.get("class_id") == 0  # of a map of classes
        if "mask" in answer and not is_background:
            inside = np.nonzero(answer["mask"])
            self.pixels[inside] = (self.pixels[inside] + colour) / 2
        if "box" not in answer:
            return
        left, top, right, bottom = answer["box"]
        corners = np.array(answer.get("corners", [[left, top], [right, top], [right, bottom], [left, bottom]]))
        for start, end in zip(corners, np.roll(corners, 1, 0)):
            self._line(start, end, colour)
        self._paint_keypoints(np.reshape(answer.get("keypoints", []), (-1, 3)), colour)
        self._write(caption, left=int(left), top=max(0, int(top) - self._line_height), paper=colour)

    def _paint_keypoints(self, keypoints: Array, colour: Array) -> None:
        places = keypoints[:, :2]
        is_seen = keypoints[:, 2] >= SEEN
        for start, end in limbs(len(keypoints)):
            if is_seen[start] and is_seen[end]:
                self._line(places[start], places[end], colour)
        size = self._pen if len(keypoints) > MESH else 3 * self._pen
        self._dots(places[is_seen], size, np.array(PAPER))

    def _line(self, start: Array, end: Array, colour: Array) -> None:
        steps = min(int(np.abs(end - start).max()) + 2, 2 * sum(self.pixels.shape))
        self._dots(np.linspace(start, end, steps), self._pen, colour)

    def _dots(self, points: Array, size: int, colour: Array) -> None:
        offsets = np.indices((size, size)).reshape(2, -1).T - size // 2
        x, y = (points.astype(int)[:, None] + offsets).reshape(-1, 2).T
        inside = (x >= 0) & (y >= 0) & (x < self.pixels.shape[1]) & (y < self.pixels.shape[0])
        self.pixels[y[inside], x[inside]] = colour

    def _write(self, text: str, *, left: int, top: int, paper: Array) -> None:
        ink = self._library.lettering(text, self._line_height)
        left = max(0, min(left, self.pixels.shape[1] - ink.shape[1]))
        patch = self.pixels[top : top + len(ink), left : left + ink.shape[1]]
        patch[:] = paper * (1 - ink[: patch.shape[0], : patch.shape[1], None] / 255)


def picture_among(answers: Sequence[Answer]) -> Array | None:
    """Gives the output of a model that gives a picture, in RGB. A depth goes from black at its least to white."""
    answer = without_nested(answers[0]) if answers else Answer()
    if "image" in answer:
        return answer["image"]
    if "matte" in answer:
        brightness = answer["matte"]
    elif "depth" in answer:
        brightness = (answer["depth"] - answer["depth"].min()) / (np.ptp(answer["depth"]) or 1)
    else:
        return None
    return np.dstack([np.rint(255 * brightness).astype(np.uint8)] * 3)


def side_by_side(panels: Sequence[Array]) -> Array:
    """Sets RGB pictures in a row on white paper."""
    height = max(map(len, panels))
    padded = [
        np.pad(each, ((0, height - len(each)), (0, GAP), (0, 0)), "constant", constant_values=255) for each in panels
    ]
    return np.hstack(padded)[:, :-GAP]


def _is_about_the_whole(answer: Answer) -> bool:
    """Tells whether an answer is the text or the class of a whole image, and not an object in it."""
    return "box" not in answer and ("text" in answer or "score" in answer)


def _caption(answer: Answer) -> str:
    if "values" in answer:  # the picture must not be taken for this output
        return f"input; not drawn: {answer.get('output', '')}"[:80]
    name = answer.get("text", answer.get("label", "")).partition("\n")[0][:80]
    return f"{name} {answer['score']:.2f}" if "score" in answer else name
