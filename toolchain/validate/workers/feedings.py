"""The likely ways to feed an image to a model, and the float model's outputs under each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.pieces import cut
from toolchain.config.presets import PRESETS, SCALES
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.images import decode
from toolchain.data.workers.pieces import Pieces, by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.records.contract import Color, Input, Picture
from toolchain.records.files import MODEL, EvalFiles
from toolchain.validate.requests import DoubtFloatModel
from toolchain.validate.workers.evaluator import Evaluator

OTHER_ORDER: dict[Color, Color] = {"rgb": "bgr", "bgr": "rgb"}
REMEMBERED = 48  # images in another framing, which rivals that differ only in their values share
WIDE = 2  # times its height, for an input to take a line of text


@dataclass(frozen=True, kw_only=True, eq=False)
class Feeding:
    """An image input, after some changes to the model's `input` table."""

    spec: Input
    changes: tuple[str, ...] = ()  # as they are written in TOML

    @property
    def picture(self) -> Picture:
        assert self.spec.picture
        return self.spec.picture

    def changed(self, words: str, spec: Input) -> "Feeding":
        """Returns the feeding after one more change, which `words` write in TOML."""
        return Feeding(spec=spec, changes=(*self.changes, words))

    def __str__(self) -> str:
        return f"`{', '.join(self.changes)}` in its `input` table"


def other_order(feeding: Feeding) -> Feeding | None:
    """Returns the feeding with red and blue swapped, or None for a gray input."""
    order = OTHER_ORDER.get(feeding.picture.color)
    if order is None:
        return None
    spec = replace(feeding.spec, picture=replace(feeding.picture, color=order))
    return feeding.changed(f'color = "{order}"', spec)


def other_values(feeding: Feeding) -> list[Feeding]:
    """Returns each other usual scale and colour order, in the same framing. The smallest changes come first."""
    scaled = list(_other_scales(feeding))
    return _in_other_order([feeding]) + scaled + _in_other_order(scaled)


def other_framings(feeding: Feeding, *, may_crop: bool) -> list[Feeding]:
    """Returns each other usual way to resize an image."""
    now = feeding.picture
    pictures = [replace(now, resize="stretch"), replace(now, resize="letterbox")]
    if may_crop:
        pictures.append(replace(now, resize="crop"))
    if now.width >= WIDE * now.height:
        pictures.append(replace(now, resize="line"))
    return [
        feeding.changed(f'resize = "{each.resize}"', replace(feeding.spec, picture=each))
        for each in pictures
        if each != now
    ]


def _in_other_order(feedings: list[Feeding]) -> list[Feeding]:
    return [swapped for each in feedings if (swapped := other_order(each))]


def _other_scales(feeding: Feeding) -> Iterator[Feeding]:
    channels = feeding.picture.channels
    for name in SCALES:
        preset = PRESETS[name]
        assert preset.scale is not None and preset.mean is not None and preset.std is not None
        if np.size(preset.mean) > channels:
            continue
        mean = tuple(np.broadcast_to(preset.mean, channels).tolist())
        std = tuple(np.broadcast_to(preset.std, channels).tolist())
        spec = replace(feeding.spec, scale=preset.scale, mean=mean, std=std)
        if not np.allclose(_black_and_white(spec), _black_and_white(feeding.spec), rtol=0.02, atol=0.01):
            mean_as_written = np.array(preset.mean).tolist()
            std_as_written = np.array(preset.std).tolist()
            yield feeding.changed(f"scale = {preset.scale:.9g}, mean = {mean_as_written}, std = {std_as_written}", spec)


def _black_and_white(spec: Input) -> Array:
    return np.array([(pixel * spec.scale - np.array(spec.mean)) / spec.std for pixel in (0, 255)])


class FloatModel:
    """Runs the float model again on validation samples, which may be fed otherwise than the contract says."""

    def __init__(self, request: DoubtFloatModel, evaluator: Evaluator) -> None:
        self._request = request
        self._evaluator = evaluator
        self._inputs = evaluator.contract.inputs
        self.declared = Feeding(spec=next(each for each in self._inputs if each.picture))
        self._framed = lru_cache(REMEMBERED)(self._frame)

    @staticmethod
    def can_run(request: DoubtFloatModel, evaluator: Evaluator) -> bool:
        """Tells whether the model has an image input, and a source that has an ONNX form."""
        return MODEL in request.model and evaluator.contract.picture is not None

    def likely_changes(self) -> list[Feeding]:
        """Returns the feedings that change the declared values, or the framing and perhaps the colour order."""
        framed = self._framings(self.declared)
        return other_values(self.declared) + framed + _in_other_order(framed)

    def all_changes(self) -> list[Feeding]:
        """Returns every scale and colour order, in every framing."""
        framed = self._framings(self.declared)
        framed_and_scaled = [other for each in framed for other in other_values(each)]
        return other_values(self.declared) + framed + framed_and_scaled

    def refinements(self, feeding: Feeding) -> list[Feeding]:
        """Returns this feeding, and those that also change what it has left as declared."""
        if feeding.picture.resize == self.declared.picture.resize:
            return [feeding, *self._framings(feeding)]
        if feeding.picture.color == self.declared.picture.color:
            return [feeding, *other_values(feeding)]
        return [feeding, *_other_scales(feeding)]

    def reader(self, feeding: Feeding) -> OutputReader:
        """Returns a reader for the outputs that this feeding gives."""
        inputs = [feeding.spec if each.name == feeding.spec.name else each for each in self._inputs]
        code = under(self._request.data, self._request.data.CODE)
        return reader_for(replace(self._evaluator.contract, inputs=inputs), code, self._request.scoring.reading)

    def samples(self, rows: Sequence[int]) -> dict[int, Tensors]:
        """Returns the stored samples of these rows."""
        wanted = set(rows)
        stored = TensorFile(self._request.samples)
        return {row: each for row, each in enumerate(by_sample(stored, stored.cuts)) if row in wanted}

    def outputs(self, samples: dict[int, Tensors], feeding: Feeding) -> Iterator[Tensors]:
        """Yields the whole model's outputs for these samples, in their order."""
        runs = {row: self._runs(row, sample, feeding) for row, sample in samples.items()}
        feed = (self._fed(run, feeding) for each in runs.values() for run in each)
        outputs = run_tail(self._request.model.tail, self._session.outputs_for(feed))
        for row, sample in samples.items():
            own = list(islice(outputs, len(runs[row])))
            yield Pieces(own, sample.size) if isinstance(sample, Pieces) else own[0]

    @cached_property
    def _session(self) -> Session:
        return Session(self._request.model[MODEL])

    def _framings(self, feeding: Feeding) -> list[Feeding]:
        # The pixels that a task's answers are held against are stored in one framing only.
        if not self._request.images or EvalFiles.PIXELS in self._request.data:
            return []
        # A crop would leave out some of the places that labels name, and so be scored on others.
        return other_framings(feeding, may_crop=not self._request.scoring.reading.needs_image)

    def _runs(self, row: int, sample: Tensors, feeding: Feeding) -> Sequence[Tensors]:
        """Gives the stored inputs of each run that the sample takes in this feeding's framing."""
        if feeding.picture.resize == self.declared.picture.resize:
            return runs_of(sample)
        pieces = self._framed(row, replace(feeding.picture, color=self.declared.picture.color))
        return [{**sample, feeding.spec.name: each[None]} for each in pieces]

    def _fed(self, run: Tensors, feeding: Feeding) -> Tensors:
        fed = {each.name: normalised(run[each.name], each) for each in self._inputs if each != self.declared.spec}
        pixels = run[feeding.spec.name]
        if feeding.picture.color != self.declared.picture.color:
            pixels = pixels[..., ::-1]
        return fed | {feeding.spec.name: normalised(pixels, feeding.spec)}

    def _frame(self, row: int, picture: Picture) -> list[Array]:
        """Reads a sample's image again, and resizes it in another way."""
        sample = self._evaluator.samples[row]
        image = decode(self._request.images[sample.file], sample.name, sample.bits or 16)
        if sample.crop:
            image = image.crop(sample.crop)
        return cut(np.asarray(image), picture)
