"""What `init` can tell without targets: whether the output is what its decoder says, and which feeding suits it."""

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import CHANGE, DEPTH, MATTE, finished, luma, resized
from toolchain.kinds.image_to_image.workers.doubts import ALIKE, COPIED, LEAST_CHANGE
from toolchain.kinds.image_to_image.workers.fidelity import as_levels, correlation, psnr, squared_error
from toolchain.kinds.image_to_image.workers.pictures import plainly_resized
from toolchain.kinds.image_to_image.workers.reader import PictureReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import MIRRORED, Views

NEAR_AN_END = 0.1 * WHITE  # of black and white, where most of a matte lies
DECIDED = 0.7  # the share of a matte's pixels that do


def evidence(reader: PictureReader, views: Views) -> Array:
    """Gives each image a number that is higher for a better feeding, and 0 for a blind model."""
    _settle_range(reader, views)
    return np.array([_evidence(reader, views, at) for at in range(len(views))])


def verdict(reader: PictureReader, views: Views) -> Verdict:
    _settle_range(reader, views)
    meaning = reader.settings.meaning
    if meaning in (MATTE, DEPTH):
        return _verdict_on_maps(reader, views)

    agreements = []
    for at in range(len(views)):
        found = reader.decode(views.outputs(at))
        plain = plainly_resized(_in_rgb(reader, views.pixels(at)), like=found)
        is_misread = meaning == CHANGE and abs(correlation(luma(found), luma(plain))) > COPIED
        agreements.append(np.array([0.0 if is_misread else _restoration(reader, views, at)]))
    if np.mean(agreements) < ALIKE:
        return Verdict(agreements=agreements, doubt="its pictures are unlike the images", is_refuted=True)
    if meaning == CHANGE and _factor(reader, views) == 1:
        return Verdict(agreements=agreements, doubt="only targets tell whether its output is added or taken away")
    return Verdict(agreements=agreements)


def _verdict_on_maps(reader: PictureReader, views: Views) -> Verdict:
    """A matte is nearly all black or white, and a depth is not. Either could also be a map of one class."""
    maps = [reader.decode(views.outputs(at)) for at in range(len(views))]
    if reader.settings.meaning == DEPTH:
        maps = as_levels(maps, like=np.array(maps))
    decided = float(np.mean([np.abs(each - WHITE / 2) >= WHITE / 2 - NEAR_AN_END for each in maps]))
    agreements = [np.array([_mirror_agreement(reader, views, at)]) for at in range(len(views))]
    if reader.settings.meaning == MATTE and decided < DECIDED:
        return Verdict(agreements=agreements, doubt="its map is mostly neither black nor white", is_refuted=True)
    if reader.settings.meaning == DEPTH and decided >= DECIDED:
        return Verdict(agreements=agreements, doubt="its map is mostly black or white", is_refuted=True)
    return Verdict(agreements=agreements, doubt="only targets tell what a single map means")


def _settle_range(reader: PictureReader, views: Views) -> None:
    runs = [views.outputs(at) for at in range(len(views))]
    reader.verify(runs)
    reader.take(reader.levels_of(runs, seen=[views.pixels(at) for at in range(len(views))]))


def _evidence(reader: PictureReader, views: Views, at: int) -> float:
    if reader.settings.meaning in (MATTE, DEPTH):
        return _mirror_agreement(reader, views, at)
    return _restoration(reader, views, at)


def _restoration(reader: PictureReader, views: Views, at: int) -> float:
    """Judges a model that enlarges by how well it restores a shrunken image: 0.75 if as well as resizing does.

    Any other gets 1 if it changes the image and leaves it recognisable. That it changes less makes it no better.
    """
    pixels = views.pixels(at)
    factor = _factor(reader, views)
    output, plain = _output_and_input(reader, views.outputs(at), pixels)
    if correlation(luma(output), luma(plain)) < ALIKE or squared_error(output, plain) < LEAST_CHANGE**2:
        return 0.0
    if factor == 1:
        return 1.0

    height, width = (side // factor for side in pixels.shape[:2])
    original = pixels[: factor * height, : factor * width]
    lacking = ((0, len(pixels) - height), (0, pixels.shape[1] - width), (0, 0))
    shrunken = np.pad(_shrunken(original, (width, height)), lacking, "symmetric")
    restored, enlarged = (
        each[: len(original), : original.shape[1]] for each in _output_and_input(reader, views.run(shrunken), shrunken)
    )
    target = _in_rgb(reader, original).astype(np.float32)
    gain = psnr(restored, target) - psnr(enlarged, target)
    return float(0.75 + 0.25 * np.tanh(gain / 2))


def _mirror_agreement(reader: PictureReader, views: Views, at: int) -> float:
    """Gives how much better an image's map fits that of its mirror image than that of another."""
    own = reader.decode(views.outputs(at))
    same, other = (correlation(own, reader.decode(views.outputs(each, MIRRORED))[:, ::-1]) for each in (at, at - 1))
    return float(np.clip(same - max(other, 0), 0, 1))


def _output_and_input(reader: PictureReader, outputs: Tensors, pixels: Array) -> tuple[Array, Array]:
    """Gives the model's picture, and its input at that size."""
    assert reader.picture
    scene = Scene(*reader.size, picture=reader.picture, settings=reader.settings)
    seen = _in_rgb(reader, pixels)
    output = finished(reader.decode(outputs), seen, scene)
    return output, plainly_resized(seen, like=output)


def _shrunken(pixels: Array, size: tuple[int, int]) -> Array:
    return np.rint(resized(pixels, size, "bicubic")).astype(np.uint8)


def _factor(reader: PictureReader, views: Views) -> int:
    return max(1, len(reader.decode(views.outputs(0))) // reader.size[1])


def _in_rgb(reader: PictureReader, pixels: Array) -> Array:
    assert reader.picture
    return pixels[..., ::-1] if reader.picture.color == "bgr" else pixels
