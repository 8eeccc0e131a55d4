"""The pictures that one sample is judged by. All have one shape, and levels from 0 to 255."""

from dataclasses import dataclass

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.data.tiling import kept_part
from toolchain.data.workers.pieces import Pieces, runs_of
from toolchain.errors import BuildError
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import (
    DEPTH,
    MATTE,
    finished,
    join,
    resized,
    size_of,
    without_padding,
)
from toolchain.kinds.image_to_image.workers.fidelity import as_levels, correlation
from toolchain.kinds.image_to_image.workers.targets import for_tiles, for_whole, in_channels, read_target
from toolchain.kinds.workers.metric import Case, MetricInput

FEWEST_DEPTHS = 16


@dataclass(frozen=True, kw_only=True)
class Pictures:
    ours: Array
    floats: Array
    plain: Array  # what needs no model: the resized input, or for a matte or a depth a flat map
    target: Array | None = None
    known: Array | None = None  # the pixels of a target of depths that have one


def pictures_of(case: Case, data: MetricInput) -> Pictures:
    """Makes both models' pictures for a sample, and brings its input and its target to their shape."""
    assert case.pixels is not None and data.picture
    scene = scene_of(case.reference, case.sample.size, data)
    meaning = data.settings.meaning
    seen = join(case.pixels, scene.width, scene.height, data.picture)

    def picture(outputs: Tensors) -> Array:
        runs = [data.decode(each) for each in runs_of(outputs)]
        return finished(join(runs, scene.width, scene.height, scene.picture), seen, scene)

    floats = picture(case.reference)
    ours = floats if case.outputs is case.reference else picture(case.outputs)
    target = _target(case, data, scene, like=floats) if data.labelled else None
    if meaning == DEPTH:
        return _depths(ours=ours, floats=floats, target=target, title=case.label)
    if meaning == MATTE:
        plain = np.full_like(floats, floats.mean())
    else:
        plain = plainly_resized(without_padding(seen, scene), like=floats)
    if target is None:
        return Pictures(ours=ours, floats=floats, plain=plain)
    return Pictures(
        ours=_cut_to(target, ours),
        floats=_cut_to(target, floats),
        plain=_cut_to(target, plain),
        target=target,
    )


def scene_of(outputs: Tensors, size: tuple[int, int] | None, data: MetricInput) -> Scene:
    """Describes as much of an image of this size as the model saw. A single run of a tiled one is its middle."""
    picture = data.picture
    assert picture
    width, height = size or (picture.width, picture.height)
    if isinstance(outputs, Pieces):
        width, height = outputs.size
    elif picture.resize == "tile":
        width = min(width, picture.width)
        height = min(height, picture.height)
    return Scene(width=width, height=height, picture=picture, settings=data.settings)


def plainly_resized(pixels: Array, *, like: Array) -> Array:
    """Resizes the input by bicubic interpolation, to the size and the channels of the picture that it is `like`."""
    return in_channels(resized(pixels, size_of(like), "bicubic").clip(0, WHITE), like.shape[2])


def _target(case: Case, data: MetricInput, scene: Scene, *, like: Array) -> Array:
    assert data.picture
    meaning = data.settings.meaning
    target = read_target(data.masks[case.label], case.label, meaning=meaning, bits=data.picture.bits)
    if data.picture.resize == "tile":
        judged = _judged_part(case, scene)
        target = for_tiles(target, case.label, sample=case.sample, judged=judged, factor=len(like) // scene.height)
    else:
        target = for_whole(target, size_of(like), meaning=meaning)
    return in_channels(target, like.shape[2])


def _judged_part(case: Case, scene: Scene) -> tuple[int, int, int, int]:
    """Gives the left, top, right and bottom of what the model saw of a tiled image."""
    assert case.sample.size
    if isinstance(case.reference, Pieces):
        return kept_part(case.sample, whole=case.sample.size, largest=case.reference.size)
    width, height = case.sample.size
    left = (width - scene.width) // 2
    top = (height - scene.height) // 2
    return left, top, left + scene.width, top + scene.height


def _cut_to(target: Array, picture: Array) -> Array:
    """Leaves out a picture's last rows and columns, where its target lacks them."""
    height, width, _ = target.shape
    return picture[:height, :width]


def _depths(*, ours: Array, floats: Array, target: Array | None, title: str | None) -> Pictures:
    """Puts both models' maps on one scale: the float model's own, or the one by which that best fits the target."""
    if target is None:
        ours, floats = as_levels([ours, floats], like=floats)
        return Pictures(ours=ours, floats=floats, plain=np.full_like(floats, floats.mean()))

    ours = _cut_to(target, ours)
    floats = _cut_to(target, floats)
    known = target > 0
    if known.sum() < FEWEST_DEPTHS:
        raise BuildError(f"{title} holds hardly any depth above 0.", "Take it and its image out of the dataset.")
    truth = target[known]
    if correlation(floats[known], truth) < 0:  # one has distances, and the other their inverses
        truth = 1 / truth
    (truth,) = as_levels([truth], like=truth)

    given = floats[known]
    gain = correlation(given, truth) * truth.std() / (given.std() or 1)

    def fitted(depths: Array) -> Array:
        return np.asarray(((depths - given.mean()) * gain + truth.mean()).clip(0, WHITE))

    ours = fitted(ours)
    floats = fitted(floats)
    whole_truth = floats.copy()  # so that a window of SSIM sees no edge around a hole
    whole_truth[known] = truth
    flat = np.full_like(floats, floats.mean())
    return Pictures(ours=ours, floats=floats, plain=flat, target=whole_truth, known=known)
