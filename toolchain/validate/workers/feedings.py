"""The likely ways to feed an image to a model, and the float model's outputs under each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, islice

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.pieces import cut
from toolchain.config.presets import PRESETS, SCALES
from toolchain.data.columns import places_of
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.images import decode
from toolchain.data.workers.pieces import Pieces, by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.records.contract import Color, Input, Picture
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import MODEL, EvalFiles
from toolchain.validate.requests import DoubtFloatModel
from toolchain.validate.workers.evaluator import Evaluator

OTHER_ORDER: dict[Color, Color] = {"rgb": "bgr", "bgr": "rgb"}
REMEMBERED = 48  # images in another framing, which rivals that differ only in their values share
WIDE = 2  # times its height, for an input to take a line of text


@dataclass(frozen=True, kw_only=True, eq=False)
class Feeding:
    """The image inputs that are prepared alike, after some changes to their settings."""

    spec: Input  # the first of them
    names: tuple[str, ...]
    is_only_input: bool
    changes: tuple[str, ...] = ()  # as they are written in TOML
    exchanged: tuple[str, str] | None = None  # two of them, which get each other's files

    @property
    def picture(self) -> Picture:
        assert self.spec.picture
        return self.spec.picture

    def changed(self, words: str, spec: Input) -> "Feeding":
        """Returns the feeding after one more change, which `words` write in TOML."""
        return replace(self, spec=spec, changes=(*self.changes, words))

    def applied_to(self, spec: Input) -> Input:
        """Returns one of the model's inputs with the changes, if they are for it."""
        if spec.name not in self.names or spec.picture is None:
            return spec
        picture = replace(spec.picture, color=self.picture.color, resize=self.picture.resize)
        return replace(spec, picture=picture, scale=self.spec.scale, mean=self.spec.mean, std=self.spec.std)

    def __str__(self) -> str:
        if self.exchanged:
            return f"the dataset's columns for {' and '.join(self.exchanged)} the other way round"
        where = "in its `input` table" if self.is_only_input else f"for {' and '.join(self.names)}"
        return f"`{', '.join(self.changes)}` {where}"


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


def _declared_feedings(inputs: Sequence[Input]) -> list[Feeding]:
    """Returns a feeding for each set of pictures that are prepared alike, and so would be wrong alike."""
    alike = defaultdict(list)
    for each in inputs:
        if each.picture:
            alike[each.picture.color, each.picture.resize, each.scale, each.mean, each.std].append(each)
    return [
        Feeding(spec=specs[0], names=tuple(each.name for each in specs), is_only_input=len(inputs) == 1)
        for specs in alike.values()
    ]


class FloatModel:
    """Runs the float model again on validation samples, which may be fed otherwise than the contract says."""

    def __init__(self, request: DoubtFloatModel, evaluator: Evaluator) -> None:
        self._request = request
        self._evaluator = evaluator
        self._inputs = evaluator.contract.inputs
        self._columns = DatasetIndex.load(request.data).columns
        self._places = places_of(self._inputs, self._columns)
        self._declared = _declared_feedings(self._inputs)
        self.declared = self._declared[0]
        self.pictures = {each.name: each.picture for each in self._inputs if each.picture}
        self._framed = lru_cache(REMEMBERED)(self._frame)

    @staticmethod
    def can_run(request: DoubtFloatModel, evaluator: Evaluator) -> bool:
        """Tells whether the model has an image input, and a source that has an ONNX form."""
        return MODEL in request.model and evaluator.contract.picture is not None

    @property
    def can_move(self) -> bool:
        """Whether moving its pictures moves all that it sees. Another size, or an array, may have to stay in line."""
        sizes = {(each.width, each.height) for each in self.pictures.values()}
        return len(sizes) == 1 and all(each.picture or each.tokens for each in self._inputs)

    def other_values(self) -> list[Feeding]:
        """Returns the feedings that change only a scale, a colour order, or which file feeds which input."""
        return [other for each in self._declared for other in other_values(each)] + self._exchanges()

    def likely_changes(self) -> list[Feeding]:
        """Returns the feedings that change the declared values, or the framing and perhaps the colour order."""
        framed = [other for each in self._declared for other in self._framings(each)]
        return self.other_values() + framed + _in_other_order(framed)

    def all_changes(self) -> list[Feeding]:
        """Returns every scale and colour order, in every framing."""
        framed = [other for each in self._declared for other in self._framings(each)]
        framed_and_scaled = [other for each in framed for other in other_values(each)]
        return self.other_values() + framed + framed_and_scaled

    def refinements(self, feeding: Feeding) -> list[Feeding]:
        """Returns this feeding, and those that also change what it has left as declared."""
        if feeding.exchanged:
            return [feeding]
        declared = self.pictures[feeding.spec.name]
        if feeding.picture.resize == declared.resize:
            return [feeding, *self._framings(feeding)]
        if feeding.picture.color == declared.color:
            return [feeding, *other_values(feeding)]
        return [feeding, *_other_scales(feeding)]

    def reader(self, feeding: Feeding) -> OutputReader:
        """Returns a reader for the outputs that this feeding gives."""
        inputs = [feeding.applied_to(each) for each in self._inputs]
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

    def _exchanges(self) -> list[Feeding]:
        """Returns the feedings in which two pictures of a row change places, as if a list had them in another order."""
        if self._columns is None:
            return []
        return [
            replace(feeding, exchanged=(first, second))
            for feeding in self._declared
            for first, second in combinations(feeding.names, 2)
            if self.pictures[first] == self.pictures[second]
        ]

    def _framings(self, feeding: Feeding) -> list[Feeding]:
        files = self._evaluator.samples[0].files
        are_images = all(files[self._places[name]].file in self._request.images for name in feeding.names)
        # The pixels that a task's answers are held against are stored in one framing only.
        if not are_images or EvalFiles.PIXELS in self._request.data:
            return []
        # A crop would leave out some of the places that labels name, and so be scored on others.
        return other_framings(feeding, may_crop=not self._request.scoring.reading.needs_image)

    def _runs(self, row: int, sample: Tensors, feeding: Feeding) -> Sequence[Tensors]:
        """Gives the stored inputs of each run that the sample takes in this feeding's framing."""
        resize = feeding.picture.resize
        if resize == self.pictures[feeding.spec.name].resize:
            return runs_of(sample)
        pieces = [self._framed(row, name, replace(self.pictures[name], resize=resize)) for name in feeding.names]
        return [
            {**sample, **{name: pixels[None] for name, pixels in zip(feeding.names, run, strict=True)}}
            for run in zip(*pieces, strict=True)
        ]

    def _fed(self, run: Tensors, feeding: Feeding) -> Tensors:
        if feeding.exchanged:
            first, second = feeding.exchanged
            run = {**run, first: run[second], second: run[first]}
        fed = {}
        for declared in self._inputs:
            spec = feeding.applied_to(declared)
            values = run[spec.name]
            if spec.picture and declared.picture and spec.picture.color != declared.picture.color:
                values = values[..., ::-1]
            fed[spec.name] = normalised(values, spec)
        return fed

    def _frame(self, row: int, name: str, picture: Picture) -> list[Array]:
        """Reads the image of one of a sample's inputs again, and resizes it in another way."""
        sample = self._evaluator.samples[row]
        file = sample.files[self._places[name]]
        image = decode(self._request.images[file.file], file.file, file.bits or 16)
        if crop := sample.crop_of(file):
            image = image.crop(crop)
        return cut(np.asarray(image), picture)
