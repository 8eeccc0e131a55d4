"""Runs the float model on the user's images. Every decoder that is tried shares these runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.pieces import cut
from toolchain.board.preprocess import to_pixels
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.images import decode
from toolchain.data.workers.pieces import Pieces
from toolchain.kinds.workers.views import PLAIN, Views, Warp
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Input, Picture
from toolchain.records.dataset import Sample
from toolchain.starter.requests import Try

HELD_IMAGES = 64
LONGEST_SIDE = 2048  # at which a photograph is held
HELD_VALUES = 2 * 10**8  # of outputs, and again of framed pixels


class Runs:
    """The float model's outputs for each image and preprocessing, of which the latest are kept."""

    def __init__(self, request: Try, samples: Sequence[Sample], *, input_values: int, output_values: int) -> None:
        self._files = request.image
        self._samples = samples
        self._keeps_size = request.possible_tasks[0].gives_picture  # a tile must lie where it does in its target
        self._network = Session(request.model.onnx)
        self._tail = Session(request.model.tail) if request.model.tail else None
        self._image = lru_cache(HELD_IMAGES)(self._read)
        self._framed = lru_cache(HELD_VALUES // input_values)(self._frame)
        self._outputs = lru_cache(HELD_VALUES // output_values)(self._warp_and_run)
        self._pieces = lru_cache(HELD_IMAGES)(self._cut_and_run)
        self._specs: list[Input] = []  # an input holds a list, so the caches know it by its place here

    def views(self, spec: Input, rows: Sequence[int]) -> Views:
        """Returns these images and the model's outputs for them, when it is fed as `spec` says."""
        if spec not in self._specs:
            self._specs.append(spec)
        return Views(
            rows=rows,
            pixels_of=partial(self._pixels, spec),
            outputs_of=partial(self._outputs, self._specs.index(spec)),
            whole_of=partial(self._whole, self._specs.index(spec)),
            run=partial(self._run, spec),
        )

    def _whole(self, place: int, row: int) -> Tensors:
        picture = self._specs[place].picture
        assert picture
        return self._outputs(place, row, PLAIN) if picture.overlap is None else self._pieces(place, row)

    def _cut_and_run(self, place: int, row: int) -> Pieces:
        spec = self._specs[place]
        assert spec.picture
        image = self._image(row)
        pieces = cut(image, spec.picture)
        runs = [self._run(spec, each) for each in pieces] if len(pieces) > 1 else [self._outputs(place, row, PLAIN)]
        return Pieces(runs, (image.shape[1], image.shape[0]))

    def _warp_and_run(self, place: int, row: int, warp: Warp) -> Tensors:
        spec = self._specs[place]
        assert spec.picture
        return self._run(spec, warp.applied(self._pixels(spec, row), fill=spec.picture.pad))

    def _run(self, spec: Input, pixels: Array) -> Tensors:
        outputs = self._network({spec.name: normalised(pixels[None], spec)})
        return self._tail(outputs) if self._tail else outputs

    def _pixels(self, spec: Input, row: int) -> Array:
        assert spec.picture
        if spec.picture.color == "bgr":
            return self._framed(replace(spec.picture, color="rgb"), row)[..., ::-1]
        return self._framed(spec.picture, row)

    def _frame(self, picture: Picture, row: int) -> Array:
        return to_pixels(self._image(row), picture)

    def _read(self, row: int) -> Array:
        sample = self._samples[row]
        image = decode(self._files[sample.file], sample.name, sample.bits or 16)
        if not self._keeps_size:
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        return np.asarray(image)
