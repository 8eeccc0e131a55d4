"""The validation samples on which a variant and the float model disagree most."""

import base64
import heapq
import io
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from toolchain.contract import Contract
from toolchain.data.records import Array, Records, Tensors
from toolchain.engine.files import read_json, under
from toolchain.engine.worker import tracked
from toolchain.release.explain.differences import Difference, of_boxes, of_classes, of_masks, of_values
from toolchain.validate.compare.classes import Form
from toolchain.validate.compare.masks import resized, score_maps
from toolchain.validate.reader import Reader, through

CASES = 4
LONGEST_SIDE = 416
HIGHLIGHT = (255, 0, 170)


class Gallery:
    def __init__(
        self, exam: Mapping[str, Path], samples: Path | None, labels: list[str], task: str, decoder: str | None
    ) -> None:
        """Without `samples` there are no pictures."""
        self.pictures: list[str] = []  # JPEG files in base64, which cases name by their place here
        self._exam, self._samples, self._labels = exam, samples, labels
        contract = Contract.read(exam["contract.json"])
        self._reader = Reader(contract, under(exam, "code/"), task, decoder)
        self._image_input = next((each.name for each in contract.inputs if each.picture), None)
        self._names = [each["name"] for each in read_json(exam["index.json"])["samples"]]
        self._truths = read_json(exam["labels.json"])["labels"] if "labels.json" in exam else [None] * len(self._names)

    def worst(self, outputs: Path, tail: Path | None) -> list[dict[str, Any]]:
        rows = zip(self._references(), through(tail, Records(outputs)), self._truths, strict=True)
        compared = enumerate(self._compare(*row) for row in tracked(rows, "comparing samples", len(self._names)))
        ranked = heapq.nlargest(CASES, compared, key=lambda pair: pair[1].amount)
        worst = {row: difference for row, difference in ranked if difference.amount > 0}
        cases = {
            row: {"name": self._names[row], "summary": each.summary, **each.details} for row, each in worst.items()
        }
        if self._samples and self._image_input:
            for row, sample in enumerate(Records(self._samples)):
                if row in worst:
                    cases[row] |= self._picture(sample[self._image_input][0], worst[row].changed_pixels)
        return list(cases.values())

    def _references(self) -> Iterator[Tensors]:
        return through(self._exam.get("tail.onnx"), Records(self._exam["reference.bin"]))

    @cached_property
    def _form(self) -> Form:
        return Form.of(map(self._class_scores, self._references()))

    def _class_scores(self, outputs: Tensors) -> Array:
        scores, picture = self._reader.decode(outputs), self._reader.picture
        return score_maps(scores, picture) if picture and self._reader.task == "segmentation" else scores.ravel()

    def _compare(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        task, decode, picture = self._reader.task, self._reader.decode, self._reader.picture
        if task == "classification" and self._form is not Form.NUMBERS:
            return of_classes(decode(theirs), decode(ours), self._labels, truth)
        if self._reader.finds_boxes:
            return of_boxes(decode(theirs), decode(ours), self._labels)
        if task == "segmentation" and picture:
            maps = (self._form.answer(self._class_scores(each)) for each in (theirs, ours))
            return of_masks(*(resized(each, picture.width, picture.height) for each in maps))
        return of_values(theirs, ours)

    def _picture(self, pixels: Array, changed: Array | None) -> dict[str, Any]:
        """The pixels that the model saw, so that its boxes fit them as they are."""
        assert self._reader.picture
        rgb = np.array(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        rgb = rgb[..., ::-1] if self._reader.picture.color == "bgr" else rgb
        if changed is not None:
            rgb[changed] = HIGHLIGHT
        image = Image.fromarray(np.ascontiguousarray(rgb))
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        image.save(jpeg := io.BytesIO(), "JPEG", quality=78)
        if (encoded := base64.b64encode(jpeg.getvalue()).decode()) not in self.pictures:
            self.pictures.append(encoded)
        return {"picture": self.pictures.index(encoded), "width": rgb.shape[1], "height": rgb.shape[0]}
