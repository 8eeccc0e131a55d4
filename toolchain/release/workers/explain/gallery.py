"""The validation samples on which a variant and the float model disagree most."""

import base64
import heapq
import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array
from toolchain.data.workers.pieces import by_sample
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.engine.worker import tracked
from toolchain.kinds.workers.difference import Differences
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.explanation import Disagreement
from toolchain.records.files import REFERENCE, read_class_names
from toolchain.release.requests import Explain
from toolchain.validate.workers.stored import read_outputs

CASES = 4
LONGEST_SIDE = 416
HIGHLIGHT = (255, 0, 170)


class Gallery:
    def __init__(self, request: Explain) -> None:
        self.pictures: list[str] = []
        data, self._samples = request.data, request.samples if request.pictures else None
        self._reader = reader_for(data.contract, under(data, data.CODE), request.reading)
        self._read = partial(read_outputs, reader=self._reader, like=data[REFERENCE])
        self._references = partial(self._read, data[REFERENCE], data.tail)
        names = read_class_names(request.labels)
        self._compare: Differences = request.difference.load()(self._reader, self._references(), names)
        self._names = [each.name for each in DatasetIndex.load(data).samples]
        self._truths = labels.labels if (labels := Labels.find(data)) else [None] * len(self._names)

    def worst(self, outputs: Path, tail: Path | None) -> list[Disagreement]:
        rows = zip(self._references(), self._read(outputs, tail), self._truths, strict=True)
        compared = enumerate(self._compare(*row) for row in tracked(rows, "comparing samples", len(self._names)))
        ranked = heapq.nlargest(CASES, compared, key=lambda pair: pair[1].amount)
        worst = {row: difference for row, difference in ranked if difference.amount > 0}
        cases = {row: replace(each.shown, name=self._names[row]) for row, each in worst.items()}
        image = next((each.name for each in self._reader.contract.inputs if each.picture), None)
        if self._samples and image:
            stored = TensorFile(self._samples)
            for row, sample in enumerate(by_sample(stored, stored.cuts)):
                if row in worst:
                    pixels = np.vstack(list(sample[image]))  # a line's windows stand one below another
                    number = self._picture(pixels, worst[row].changed_pixels)
                    cases[row] = replace(cases[row], picture=number, width=pixels.shape[1], height=pixels.shape[0])
        return list(cases.values())

    def _picture(self, pixels: Array, changed: Array | None) -> int:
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
        return self.pictures.index(encoded)
