"""What the readers of box labels share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from toolchain.data.workers.labels.classes import whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling, Size
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.objects import Box, Shape

SLACK = 0.02  # of the image, by which a box may pass its edge, and a keypoint its box

Wanted = Literal["boxes", "outlines", "poses"]  # what a task needs of each object


class Drawn(NamedTuple):
    box: Box
    place: str  # the file, and the line or entry


@dataclass(frozen=True)
class Drawing:
    """What was drawn on one image."""

    objects: list[Drawn]
    size: Size | None = None  # of the picture that it was drawn on, if the labels say


def numbers_in(values: Iterable[object]) -> list[float]:
    """Gives the values as floats, or none unless all are finite. Exporters may quote them, or write a comma."""
    try:
        numbers = [float(str(value).replace(",", ".")) for value in values]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def number_or_zero(value: object) -> float:
    """Reads one number that may be left out, such as an angle."""
    numbers = numbers_in([value])
    return numbers[0] if numbers else 0.0


def stated_size(width: object, height: object) -> Size | None:
    """Reads the size that a label file gives its image, or None where an exporter has left it out or written 0."""
    across = whole_number(str(width))
    down = whole_number(str(height))
    return (across, down) if across and down and min(across, down) > 0 else None


def on_their_images(found: Found, given: Labelling) -> Found:
    """Turns a `Drawing` for each image into its boxes: in its own pixels, each once, and with `label_offset`."""
    drawings: dict[str, Drawing] = {name: found.labels[name] for name in given.sizes if name in found.labels}
    shrunk = _shrunk_sizes(drawings, given)
    labels: dict[str, list[Box]] = {}
    places: dict[int, str] = {}
    for name, drawing in drawings.items():
        size = given.sizes[name]
        if drawing.objects and drawing.size not in (None, size):
            drawing = _resized(drawing, name, size, is_proved=(drawing.size, size) in shrunk)
        boxes = {}
        for box, place in drawing.objects:
            _check_inside(box, place, name, size)
            box = box._replace(label=given.shifted(box.label, found, place))
            boxes[repr(box)] = box  # an object that is labelled twice could be found only once
            places.setdefault(box.label, place)
        labels[name] = list(boxes.values())
    return replace(found, labels=labels, objects="boxes", shape="objects", places=places)


def _shrunk_sizes(drawings: dict[str, Drawing], given: Labelling) -> set[tuple[Size | None, Size]]:
    """Gives the pairs of a stated and a true size for which the boxes show that the images were shrunk later.

    Otherwise the boxes may have been resized with the images, and only the stated size be stale.
    """
    pairs = {(drawing.size, given.sizes[name]) for name, drawing in drawings.items() if drawing.size}
    alike = {(stated, true) for stated, true in pairs if stated and stated[0] > true[0] and _are_alike(stated, true)}
    is_proved = any(
        not _lies_in(box, given.sizes[name]) and _lies_in(box, drawing.size)
        for name, drawing in drawings.items()
        if drawing.size and (drawing.size, given.sizes[name]) in alike
        for box, _ in drawing.objects
    )
    return set(alike) if is_proved else set()


def _are_alike(stated: Size, true: Size) -> bool:
    """Says whether two sizes have one aspect, but for the rounding of either side."""
    return abs(stated[0] * true[1] - stated[1] * true[0]) <= max(stated)


def _lies_in(box: Box, size: Size) -> bool:
    return box.left + box.width <= (1 + SLACK) * size[0] and box.top + box.height <= (1 + SLACK) * size[1]


def _resized(drawing: Drawing, name: str, size: Size, *, is_proved: bool) -> Drawing:
    """Scales a drawing to the image's true size, or refuses it if nothing proves that the image was resized."""
    assert drawing.size
    width, height = drawing.size
    if not is_proved:
        raise BuildError(
            f"{drawing.objects[0].place} was drawn on {width} x {height} pixels, but {name} has {size[0]} x {size[1]}.",
            "Use the images that were labelled, or export the labels again. If only the stated size is wrong, "
            "correct it.",
        )
    across = size[0] / width
    down = size[1] / height
    return Drawing([Drawn(_scaled(box, across, down), place) for box, place in drawing.objects])


def _scaled(box: Box, across: float, down: float) -> Box:
    """Scales a box with its shape. A mask in run lengths stays as it is, and the task that needs it refuses it."""

    def scaled(values: list[float], *factors: float) -> list[float]:
        return [value * factors[at % len(factors)] for at, value in enumerate(values)]

    shape = box.shape.copy() if box.shape else Shape()
    if "polygons" in shape:
        shape["polygons"] = [scaled(each, across, down) for each in shape["polygons"]]
    if "keypoints" in shape:
        shape["keypoints"] = scaled(shape["keypoints"], across, down, 1)
    if "area" in shape:
        shape["area"] *= across * down
    return box._replace(
        left=box.left * across,
        top=box.top * down,
        width=box.width * across,
        height=box.height * down,
        shape=shape,
    )


def _check_inside(box: Box, place: str, name: str, size: Size) -> None:
    width, height = size
    if box.left > width or box.top > height or box.left + box.width < 0 or box.top + box.height < 0:
        raise BuildError(
            f"{place} lies outside {name}, which has {width} x {height} pixels.",
            "Use the images that were labelled, or remove that object.",
        )
