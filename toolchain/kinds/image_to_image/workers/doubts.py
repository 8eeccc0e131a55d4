"""Signs that the float model's picture is not what its makers meant: it is fed, read or cut up wrongly."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from toolchain.board import tiles
from toolchain.board.arrays import Array
from toolchain.data.workers.pieces import Pieces, runs_of
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import CHANGE, DEPTH, MATTE, with_channels
from toolchain.kinds.image_to_image.workers.fidelity import Correlation, outline, psnr, squared_error
from toolchain.kinds.image_to_image.workers.pictures import Pictures, plainly_resized
from toolchain.kinds.workers.metric import Case, MetricInput

ALIKE = 0.5  # the least correlation of a picture with what it shows
COPIED = 0.9  # a residual that correlates so well with the input is the picture itself
LEAST_CHANGE = 0.3  # in levels, as a root mean square
DARK = 16  # levels, which no pixel of a nearly black picture passes
VISIBLE_SEAM = 3  # levels, by which neighbouring tiles differ in the mean of what they share


class Doubts:
    """Gathers what the float model's pictures show, a sample at a time."""

    def __init__(self, data: MetricInput) -> None:
        self._data = data
        self._is_map = data.settings.meaning in (MATTE, DEPTH)
        self._with_original = Correlation()  # the target, or else the input
        self._of_colours = Correlation()
        self._of_change = Correlation()
        self._changes: list[float] = []
        self._seams: list[float] = []
        self._scores: list[tuple[float, float]] = []  # the float model's PSNR, and that of resizing
        self._brightest = 0.0
        self._brightest_target = 0.0

    def add(self, case: Case, pictures: Pictures) -> None:
        """Adds one sample on which the float model has run."""
        floats = pictures.floats
        original = pictures.plain if pictures.target is None else pictures.target
        if pictures.known is None:
            self._with_original.add(outline(floats), outline(original))
        else:
            self._with_original.add(floats[pictures.known], original[pictures.known])
        if floats.shape[2] == 3:
            self._of_colours.add(floats[..., 0] - floats[..., 2], original[..., 0] - original[..., 2])
        if self._data.settings.meaning == CHANGE:
            assert case.pixels
            change = self._data.decode(runs_of(case.reference)[0])
            self._of_change.add(outline(change), outline(plainly_resized(case.pixels[0], like=change)))
        self._brightest = max(self._brightest, float(floats.max()))
        self._changes.append(squared_error(floats, pictures.plain))
        if isinstance(case.reference, Pieces):
            self._seams += _seams(case.reference, self._data)
        if pictures.target is not None:
            self._brightest_target = max(self._brightest_target, float(pictures.target.max()))
            self._scores.append((psnr(np.rint(floats), original), psnr(np.rint(pictures.plain), original)))

    def first(self) -> str | None:
        """Gives the weightiest doubt. None also where no sample was the float model's."""
        return next(self._doubts(), None) if self._changes else None

    def _doubts(self) -> Iterator[str]:
        if self._scores and self._brightest_target < DARK:
            yield "The targets are nearly black. If they use only some of their 16 bits, set the dataset's `bits`."
        if (self._of_colours.value or 0) < -ALIKE:
            other = "rgb" if self._data.settings.color == "bgr" else "bgr"
            yield (
                "The float model's picture has red and blue the wrong way round. "
                f'If its output is in another order than its input, set `color = "{other}"` in its `decode` table.'
            )
        if self._seams and (step := float(np.mean(self._seams))) > VISIBLE_SEAM:
            yield (
                f"The float model's tiles differ by {step:.0f} levels of 255 where they meet, so seams would show. "
                'If it needs the whole picture, set `resize = "stretch"` in its `input` table. Or raise `overlap`.'
            )
        if self._scores:
            yield from self._by_targets()
        else:
            yield from self._by_inputs()

    def _by_targets(self) -> Iterator[str]:
        floats, plain = np.mean(self._scores, axis=0)
        if not self._is_map and floats <= plain:
            yield (
                f"The float model scores {floats:.2f} dB, and plain resizing {plain:.2f} dB. "
                "Unless it was trained for looks alone, as a GAN is, it is fed or read wrongly."
            )
        if (likeness := self._with_original.likeness) < ALIKE:
            is_inverted = self._data.settings.meaning == MATTE and likeness < -ALIKE
            cure = " If it marks the background, set `range = [1, 0]` in its `decode` table." if is_inverted else ""
            yield f"The float model's pictures are unlike their targets: their likeness is {likeness:z.2f} of 1.{cure}"

    def _by_inputs(self) -> Iterator[str]:
        if np.mean(self._changes) < LEAST_CHANGE**2:
            yield "The float model's map is flat." if self._is_map else "The float model changes nothing."
        if self._data.settings.meaning == MATTE and self._brightest < DARK:
            yield (
                "The float model's mattes are nearly black. "
                "Give it pictures with a foreground, or set its `range` in the `decode` table."
            )
        if self._is_map:
            return
        if (likeness := self._with_original.likeness) < ALIKE:
            yield f"The float model's pictures are unlike its inputs: their likeness is {likeness:z.2f} of 1."
        if abs(self._of_change.likeness) > COPIED:
            yield "The float model's output is like its input, so it is no change to that, but a picture itself."


def _seams(outputs: Pieces, data: MetricInput) -> Iterator[float]:
    """Gives, for each two neighbouring tiles, how far their means differ where one fades into the other."""
    assert data.picture
    decoded = [with_channels(data.decode(each)) for each in outputs.runs]
    factor = len(decoded[0]) // data.picture.height
    tops, lefts = tiles.grid(*outputs.size, data.picture)
    gain = 1.0
    if data.settings.meaning == DEPTH:
        gain = WHITE / (float(np.ptp(decoded)) or 1)

    def steps(line: list[Array], starts: list[int]) -> Iterator[float]:
        """Goes along the first axis of these tiles."""
        for (first, start), (second, next_start) in pairwise(zip(line, starts, strict=True)):
            shared = len(first) - factor * (next_start - start)
            fading = slice(shared // 4, shared - shared // 4)
            if shared:
                differences = first[-shared:][fading] - second[:shared][fading]
                yield gain * float(np.abs(differences.mean(axis=(0, 1))).max())

    columns = len(lefts)
    for column in range(columns):
        yield from steps(decoded[column::columns], tops)
    for first in range(0, len(decoded), columns):
        yield from steps([each.swapaxes(0, 1) for each in decoded[first : first + columns]], lefts)
