"""The validation samples on which a variant and the float model disagree most."""

import base64
import heapq
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.pieces import by_sample
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.engine.worker import tracked
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.explanation import Disagreement
from toolchain.records.files import REFERENCE, read_class_names
from toolchain.release.requests import Explain
from toolchain.release.workers.explain.timelines import worst_recordings
from toolchain.validate.workers.fed_pixels import pixels_of
from toolchain.validate.workers.padding import without_padding
from toolchain.validate.workers.recordings import Recording, recordings_of
from toolchain.validate.workers.stored import read_outputs

CASES = 4
LONGEST_SIDE = 416
HIGHLIGHT = (255, 0, 170)


class Compared(NamedTuple):
    row: int
    theirs: Tensors
    ours: Tensors
    difference: Difference


class Gallery:
    """The worst samples of each variant of a model. They share its `pictures`, which are JPEG files in base64."""

    def __init__(self, request: Explain) -> None:
        self.pictures: list[str] = []
        data = request.data
        self._samples = request.samples if request.pictures else None
        self._reader = reader_for(data.contract, under(data, data.CODE), request.reading)
        self._data = data
        self._references = partial(self._read, data[REFERENCE], data.tail)
        names = read_class_names(request.labels)
        self._compare: Differences = request.difference.load()(self._reader, self._references(), names)
        self._names = [each.name for each in DatasetIndex.load(data).samples]
        labels = Labels.find(data)
        self._truths = labels.labels if labels else [None] * len(self._names)
        self._has_spans = bool(labels and labels.spans)
        self._recordings = recordings_of(data)
        if self._recordings:
            self._names = [title for each in self._recordings for title in each.titles()]
            self._truths = [None if self._has_spans else each.label for each in self._recordings for _ in each.rows]

    def worst(self, outputs: Path, tail: Path | None) -> list[Disagreement]:
        """Returns the samples on which a variant's outputs are furthest from the float model's, the worst first."""
        if self._recordings and self._is_drawn_over_time(self._recordings):
            ours = self._read(outputs, tail)
            return worst_recordings(
                self._recordings,
                self._references(),
                ours,
                compare=self._compare,
                has_spans=self._has_spans,
                count=CASES,
            )
        rows = zip(self._references(), self._read(outputs, tail), self._truths, strict=True)
        compared = (
            Compared(row=row, theirs=theirs, ours=ours, difference=self._compare(theirs, ours, truth))
            for row, (theirs, ours, truth) in enumerate(tracked(rows, "comparing samples", len(self._names)))
        )
        ranked = heapq.nlargest(CASES, compared, key=lambda each: each.difference.amount)
        worst = {each.row: each for each in ranked if each.difference.amount > 0}
        cases = {row: replace(each.difference.shown, name=self._names[row]) for row, each in worst.items()}
        if self._samples and self._reader.picture:
            stored = TensorFile(self._samples)
            for row, sample in enumerate(by_sample(stored, stored.cuts)):
                if row in worst:
                    rgb = self._picture(worst[row], pixels_of(sample, self._reader.contract))
                    cases[row] = replace(cases[row], picture=self._kept(rgb), width=rgb.shape[1], height=rgb.shape[0])
        return list(cases.values())

    def _is_drawn_over_time(self, recordings: list[Recording]) -> bool:
        """Tells whether there are scores to follow. Frames are shown as pictures, and single windows as samples."""
        has_one_shape = all(None not in each.shape for each in self._reader.contract.outputs)
        return has_one_shape and not self._reader.picture and any(len(each.rows) > 1 for each in recordings)

    def _read(self, outputs: Path, tail: Path | None) -> Iterator[Tensors]:
        return without_padding(read_outputs(outputs, tail, self._reader, like=self._data[REFERENCE]), self._data)

    def _picture(self, case: Compared, runs: list[Array]) -> Array:
        """Gives the task's own picture, or else the pixels that the model saw, which its boxes fit as they are."""
        own = self._compare.picture(case.theirs, case.ours, runs)
        if own is not None:
            return own
        pixels = np.vstack(runs)  # a line's windows stand one below another
        rgb = np.array(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        if case.difference.changed_pixels is not None:
            rgb[case.difference.changed_pixels] = HIGHLIGHT
        return rgb

    def _kept(self, rgb: Array) -> int:
        """Adds a picture to those of the page, and gives its number."""
        image = Image.fromarray(np.ascontiguousarray(rgb))
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=78)
        encoded = base64.b64encode(jpeg.getvalue()).decode()
        if encoded not in self.pictures:
            self.pictures.append(encoded)
        return self.pictures.index(encoded)
