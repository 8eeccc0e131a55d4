"""What `init` can tell without targets: whether the output is what its decoder says, and which feeding suits it."""

import cv2
import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import CHANGE, DEPTH, MATTE, finished, resized
from toolchain.kinds.image_to_image.workers.doubts import ALIKE, COPIED, LEAST_CHANGE
from toolchain.kinds.image_to_image.workers.fidelity import as_levels, correlation, likeness, psnr, squared_error
from toolchain.kinds.image_to_image.workers.pictures import plainly_resized
from toolchain.kinds.image_to_image.workers.reader import PictureReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import MIRRORED, Views

NEAR_AN_END = 0.1 * WHITE  # of black and white, where most of a matte lies
DECIDED = 0.7  # the share of a matte's pixels that do
MENDED = 6  # images that are spoilt, to see whether the model mends them
BLUR = 2  # the standard deviation of a Gaussian, in pixels
NOISE = 25  # a standard deviation, in levels
DENOISED = 5  # dB. The opposite of a model that sharpens removes some noise too


def evidence(reader: PictureReader, views: Views) -> Array:
    """Gives each image a number that is higher for a better feeding, and 0 for a blind model."""
    _settle_range(reader, views)
    return np.array([_evidence(reader, views, at) for at in range(len(views))])


def verdict(reader: PictureReader, views: Views) -> Verdict:
    """Judges whether the output is what its decoder says: a picture, a change to one, a matte or a depth."""
    _settle_range(reader, views)
    meaning = reader.settings.meaning
    if meaning in (MATTE, DEPTH):
        return _verdict_on_maps(reader, views)

    agreements = []
    for at in range(len(views)):
        found = reader.decode(views.outputs(at))
        plain = plainly_resized(_in_rgb(reader, views.pixels(at)), like=found)
        is_misread = meaning == CHANGE and abs(likeness(found, plain)) > COPIED
        agreements.append(np.array([0.0 if is_misread else _restoration(reader, views, at)]))
    if np.mean(agreements) < ALIKE:
        return Verdict(agreements=agreements, doubt="its pictures are unlike the images", is_refuted=True)
    if _factor(reader, views) > 1:
        return Verdict(agreements=agreements)
    if meaning == CHANGE:
        return _verdict_on_sign(reader, views, agreements)
    # A mask of bright things is like its image too.
    pictures = [reader.decode(views.outputs(at)) for at in range(len(views))]
    if _is_black_and_white(pictures) and not _is_black_and_white([views.pixels(at) for at in range(len(views))]):
        return Verdict(agreements=agreements, doubt="its pictures are black and white, as a mask is")
    return Verdict(agreements=agreements)


def _verdict_on_sign(reader: PictureReader, views: Views, agreements: list[Array]) -> Verdict:
    """Tells whether a change is added or taken away, if one of the two clears a noisy image."""
    random = np.random.default_rng(0)
    gains = []
    for at in range(min(len(views), MENDED)):
        clean = _blurred(views.pixels(at))  # without most of any noise that it had
        noisy = (clean + random.normal(0, NOISE, clean.shape)).clip(0, WHITE).astype(np.uint8)
        gains.append(_gains_by_sign(reader, views, spoilt=noisy, clean=clean))
    ours, opposite = np.median(gains, axis=0)
    if ours >= DENOISED:
        return Verdict(agreements=agreements)
    if opposite >= DENOISED:
        return Verdict(agreements=agreements, doubt="its output has the opposite sign", is_refuted=True)
    return Verdict(agreements=agreements, doubt="only targets tell whether its output is added or taken away")


def _gains_by_sign(reader: PictureReader, views: Views, *, spoilt: Array, clean: Array) -> tuple[float, float]:
    """Gives the decibels by which the model's change mends an image, and those by which its opposite does."""
    change = reader.decode(views.run(spoilt))
    given = _in_rgb(reader, spoilt).astype(np.float32)
    target = _in_rgb(reader, clean).astype(np.float32)
    before = psnr(given, target)
    return psnr(given + change, target) - before, psnr(given - change, target) - before


def _verdict_on_maps(reader: PictureReader, views: Views) -> Verdict:
    """Tells a matte, which is nearly all black or white, from a depth. Either could also be a map of one class."""
    maps = [reader.decode(views.outputs(at)) for at in range(len(views))]
    images = (plainly_resized(_in_rgb(reader, views.pixels(at)), like=each) for at, each in enumerate(maps))
    if _factor(reader, views) > 1 or np.median(list(map(correlation, maps, images))) > COPIED:
        return Verdict(agreements=[], doubt="its map is an enlargement or a copy of the image", is_refuted=True)
    if reader.settings.meaning == DEPTH:
        maps = as_levels(maps, like=np.array(maps))
    agreements = [np.array([_mirror_agreement(reader, views, at)]) for at in range(len(views))]
    if reader.settings.meaning == MATTE and not _is_black_and_white(maps):
        return Verdict(agreements=agreements, doubt="its map is mostly neither black nor white", is_refuted=True)
    if reader.settings.meaning == DEPTH and _is_black_and_white(maps):
        return Verdict(agreements=agreements, doubt="its map is mostly black or white", is_refuted=True)
    return Verdict(agreements=agreements, doubt="only targets tell what a single map means")


def _is_black_and_white(pictures: list[Array]) -> bool:
    return bool(np.mean([np.abs(each - WHITE / 2) >= WHITE / 2 - NEAR_AN_END for each in pictures]) >= DECIDED)


def _settle_range(reader: PictureReader, views: Views) -> None:
    """Lets the reader find its output's range from these images."""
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
    if likeness(output, plain) < ALIKE or squared_error(output, plain) < LEAST_CHANGE**2:
        return 0.0
    if factor == 1:
        return 1.0

    height = pixels.shape[0] // factor
    width = pixels.shape[1] // factor
    original = pixels[: factor * height, : factor * width]
    lacking = ((0, len(pixels) - height), (0, pixels.shape[1] - width), (0, 0))
    shrunken = np.pad(_shrunken(original, (width, height)), lacking, "symmetric")
    restored, enlarged = _output_and_input(reader, views.run(shrunken), shrunken)
    restored = restored[: factor * height, : factor * width]
    enlarged = enlarged[: factor * height, : factor * width]
    target = _in_rgb(reader, original).astype(np.float32)
    gain = psnr(restored, target) - psnr(enlarged, target)
    return float(0.75 + 0.25 * np.tanh(gain / 2))


def _mirror_agreement(reader: PictureReader, views: Views, at: int) -> float:
    """Gives how much better an image's map fits that of its mirror image than that of another."""
    own = reader.decode(views.outputs(at))
    own_mirrored = reader.decode(views.outputs(at, MIRRORED))
    other_mirrored = reader.decode(views.outputs(at - 1, MIRRORED))
    same = correlation(own, own_mirrored[:, ::-1])
    other = correlation(own, other_mirrored[:, ::-1])
    return float(np.clip(same - max(other, 0), 0, 1))


def _output_and_input(reader: PictureReader, outputs: Tensors, pixels: Array) -> tuple[Array, Array]:
    """Gives the model's picture, and its input at that size."""
    assert reader.picture
    scene = Scene(*reader.size, picture=reader.picture, settings=reader.settings)
    seen = _in_rgb(reader, pixels)
    output = finished(reader.decode(outputs), seen, scene)
    return output, plainly_resized(seen, like=output)


def _blurred(pixels: Array) -> Array:
    return cv2.GaussianBlur(np.ascontiguousarray(pixels), (0, 0), BLUR).reshape(pixels.shape)


def _shrunken(pixels: Array, size: tuple[int, int]) -> Array:
    return np.rint(resized(pixels, size, "bicubic")).astype(np.uint8)


def _factor(reader: PictureReader, views: Views) -> int:
    """Says how many times the model enlarges its input."""
    return max(1, len(reader.decode(views.outputs(0))) // reader.size[1])


def _in_rgb(reader: PictureReader, pixels: Array) -> Array:
    assert reader.picture
    return pixels[..., ::-1] if reader.picture.color == "bgr" else pixels
