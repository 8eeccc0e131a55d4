"""Reads a model's outputs as a picture."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings
from toolchain.data.workers.pieces import by_run
from toolchain.kinds.image_to_image.board.decoders import planes
from toolchain.kinds.image_to_image.board.pictures import CHANGE, DEPTH, MATTE, PICTURE, with_channels
from toolchain.kinds.image_to_image.workers.ranges import UNIT, range_of_input, range_of_matte, range_of_picture
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.contract import Input, Levels, Range

# The range is found from so many runs, and so many pixels of each.
LOOKED_AT = 32
VALUES = 20_000


class PictureReader(OutputReader):
    """A reader whose answer is a picture. Its range comes from `decode`, the contract, or else the values."""

    OWN_DEFAULTS = {"meaning": PICTURE}  # noqa: RUF012 - as in the base class

    def verify(self, references: Iterable[Tensors]) -> None:
        runs = list(islice(by_run(references), LOOKED_AT))
        if not (self.has_answers and runs):
            return
        try:
            found = self._planes(runs[0]) if self.built_in else self.decode(runs[0])
            self._check_shape(found)
        except MisfitError as error:
            raise self._refusal(runs[0], *error.args) from None
        if self.built_in is None:
            is_map = with_channels(found).shape[2] == 1 and self._image_input.shape[1] == 3
            self.settings = self.settings._replace(meaning=MATTE if is_map else PICTURE)
        elif self.contract.levels is None:
            self.take(self.levels_of(runs))

    def take(self, levels: Levels) -> None:
        """Reads all later outputs with these levels."""
        if self.built_in:
            self.settings = self._with_levels(self.settings, levels)

    def settings_for(self, references: Iterable[Tensors]) -> Settings:
        self.verify(references)
        return self.settings

    def levels_of(self, runs: Sequence[Tensors], seen: Sequence[Array] = ()) -> Levels:
        """Finds how the values of these outputs stand for levels. `seen` has the pixels that gave them."""
        meaning = self.settings.meaning
        if self.built_in is None or meaning not in (PICTURE, MATTE):
            return Levels()
        values = np.concatenate([_some_pixels(self._planes(each)) for each in runs])
        if meaning == PICTURE:
            return Levels(range=range_of_picture(values, range_of_input(self._image_input), seen))
        found = range_of_matte(values)
        return Levels(range=found, are_logits=found is None)

    @property
    def _image_input(self) -> Input:
        return next(each for each in self.contract.inputs if each.picture)

    def _planes(self, outputs: Tensors) -> Array:
        """Gives the values that a built-in decoder reads."""
        is_map = self.settings.meaning in (MATTE, DEPTH)
        return planes(outputs, *self.size, channels=(1,) if is_map else (1, 3))

    def _settings(self) -> Settings:
        settings = super()._settings()
        if self.picture is None or self.built_in is None:
            return settings
        if settings.meaning in (PICTURE, CHANGE) and settings.color is None:
            settings = settings._replace(color="bgr" if self.picture.color == "bgr" else "rgb")
        return self._with_levels(settings, self.contract.levels or Levels())

    def _with_levels(self, settings: Settings, levels: Levels) -> Settings:
        if "range" in self.reading.settings:
            return settings
        found: Range
        if settings.meaning == MATTE and levels.are_logits:
            return settings._replace(form="LOGITS", range=None)
        if settings.meaning == MATTE:
            found = levels.range or UNIT
        elif settings.meaning == PICTURE:
            found = levels.range or range_of_input(self._image_input)
        elif settings.meaning == CHANGE:
            found = range_of_input(self._image_input)
        else:
            return settings
        return settings._replace(form=None, range=[list(found.black), list(found.white)])

    def _check_shape(self, found: Array) -> None:
        assert self.picture
        if found.ndim not in (2, 3) or with_channels(found).shape[2] not in (1, 3):
            raise MisfitError(f"it gives {list(found.shape)}, and a picture is height x width x 1 or 3")
        height, width, channels = with_channels(found).shape
        if self.built_in and self.settings.meaning in (PICTURE, CHANGE):
            if channels < self.picture.channels:
                cure = 'Set `decoder = "matte"` or `"depth"`, or name the right tensor in `outputs`.'
                raise MisfitError("it has one channel, and the input has colours", cure)
            if self.settings.meaning == CHANGE and channels != self.picture.channels:
                raise MisfitError("it has colours, and so cannot be added to a gray input")
        factor = height // self.picture.height
        if self.picture.resize == "tile" and (width, height) != (factor * self.size[0], factor * self.size[1]):
            raise MisfitError(
                f"{width} x {height} is no multiple of the input's {self.size[0]} x {self.size[1]}, as a tile must be",
                'Export it with convolutions that pad, or set `resize = "stretch"` in its `input` table.',
            )


def _some_pixels(values: Array) -> Array:
    pixels = values.reshape(-1, values.shape[2])
    return pixels[np.random.default_rng(0).integers(len(pixels), size=VALUES)]
