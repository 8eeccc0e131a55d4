"""Finds each image's target, and proves that it can be read and has the image's shape."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.data.file_kinds import is_array
from toolchain.data.pairs import Targets, is_picture
from toolchain.data.workers.images import check
from toolchain.data.workers.labels.labelling import Found, Labelling, Size
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError, abbreviate

SAME_ASPECT = 0.02  # beside a pixel of each side, which shrinking may have rounded away


def read_targets(given: Labelling) -> Found:
    """Finds each image's target, whose name is its label."""
    names = dict(_paired(given))
    if not names:
        raise BuildError(
            f"{given.title} holds no target for any image, such as {next(iter(given.sizes))}.",
            "Set `source` to a folder of inputs and `labels` to a folder of targets, and give each pair one name.",
        )
    for image, name in tracked(names.items(), "checking targets", len(names)):
        size = _size(given.files[name], given.title_of(name))
        if size and not _have_one_shape(size, given.sizes[image]):
            raise BuildError(
                f"{given.title_of(name)} is {size[0]} x {size[1]}, so it is not the target of {image}, "
                f"which is {given.sizes[image][0]} x {given.sizes[image][1]}.",
                "A target shows the same as its image, at the same size or a larger one.",
            )
    return Found(names)


def _paired(given: Labelling) -> Iterator[tuple[str, str]]:
    targets = Targets(filter(is_picture, given.files))
    for image in given.sizes:
        names = targets.of(image)
        if len(names) > 1:
            raise BuildError(
                f"{given.title} holds several targets for {image}: {abbreviate(names)}.",
                "Set `labels` to the folder with this dataset's targets alone.",
            )
        if names:
            yield image, names[0]


def _size(path: Path, title: str) -> Size | None:
    """Gives a target's size, or None for an array, which this step has no numpy to read."""
    if is_array(title):
        return None
    checked = check(path, title, may_be_float=True)
    return checked.width, checked.height


def _have_one_shape(target: Size, image: Size) -> bool:
    rounding = 1 / image[0] + 1 / image[1]
    return abs(target[0] * image[1] / (target[1] * image[0]) - 1) <= SAME_ASPECT + rounding
