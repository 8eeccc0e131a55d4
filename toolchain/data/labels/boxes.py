"""Boxes from COCO JSON and YOLO text, as [left, top, width, height, class, crowd] in the image's pixels."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from toolchain.data.labels.classes import Classes, whole_number
from toolchain.data.labels.matching import Matcher
from toolchain.data.tables import lines_of
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, some

Box = list[float]


def from_coco(
    text: str, title: str, names: list[str], samples: list[dict[str, Any]], classes: Classes | None
) -> tuple[dict[str, list[Box]], list[str] | None]:
    """Also the categories' names, if they were numbered by the order of their ids."""
    try:
        document = json.loads(text)
    except ValueError as error:
        raise BuildError(f"{title} is not valid JSON: {error}.", "Export it again.") from None
    place = "the file"
    try:
        place = "`categories`"
        categories = sorted(document["categories"], key=lambda category: float(category["id"]))
        numbers = {
            _id(category["id"]): classes.number(str(category["name"]), title) if classes else position
            for position, category in enumerate(categories)
            if not classes or classes.has(str(category["name"])) or _is_used(category, document)
        }
        place, match = "`images`", Matcher(names)
        files = {_id(image["id"]): match(image["file_name"]) for image in document["images"]}
        _check_images([(files[_id(image["id"])], image) for image in document["images"]], samples, title)
        boxes: dict[str, list[Box]] = {name: [] for name in files.values() if name}
        place = "the file"
        for position, annotation in enumerate(document["annotations"], 1):
            place = f"annotation {position}"
            left, top, width, height = map(float, annotation["bbox"])
            if min(width, height) < 0 or not math.isfinite(left + top + width + height):
                raise ValueError("its bbox is not [left, top, width, height]")
            crowd = str(annotation.get("iscrowd")).lower() in ("1", "1.0", "true")
            if name := files[_id(annotation["image_id"])]:
                boxes[name].append([left, top, width, height, numbers[_id(annotation["category_id"])], crowd])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise BuildError(
            f"{title}: in {place}, {problem}.",
            "COCO JSON needs `images`, `categories` and `annotations` that agree.",
        ) from None
    return boxes, None if classes else [str(each.get("name", "")) for each in categories]


def from_yolo(text: str, title: str, sample: Mapping[str, Any]) -> list[Box]:
    boxes = []
    for number, line in lines_of(text):
        cells = re.split(r"[\s;]+", line.strip())
        cells = [cell.strip(",").replace(",", ".") for cell in cells] if len(cells) > 1 else line.split(",")
        label = whole_number(cells[0])
        try:
            values = [float(cell) for cell in cells[1:]]
        except ValueError:
            values = []
        is_polygon = len(values) >= 6 and len(values) % 2 == 0
        if label is None or not (len(values) in (4, 5) or is_polygon) or not all(-0.5 <= v <= 1.5 for v in values):
            raise BuildError(
                f"{title}, line {number}: {line[:60]!r} is not a YOLO box.",
                "Write the class, centre x, centre y, width and height, the last four from 0 to 1.",
            )
        if is_polygon:
            left, top = min(values[::2]), min(values[1::2])
            width, height = max(values[::2]) - left, max(values[1::2]) - top
        else:
            width, height = values[2:4]
            left, top = values[0] - width / 2, values[1] - height / 2
        across, down = sample["width"], sample["height"]
        boxes.append([left * across, top * down, width * across, height * down, label, False])
    return boxes


def _check_images(
    images: list[tuple[str | None, Mapping[str, Any]]], samples: list[dict[str, Any]], title: str
) -> None:
    """Looks for boxes that were drawn on another picture than the dataset's."""
    sizes = {sample["name"]: (sample["width"], sample["height"]) for sample in samples}
    written: dict[str, str] = {}
    resized = []
    for name, image in images:
        if name is None or name not in sizes:
            continue
        if written.setdefault(name, image["file_name"]) != image["file_name"]:
            raise BuildError(
                f"{title}: both {written[name]} and {image['file_name']} could be {name}.",
                "Export the labels of this dataset alone.",
            )
        size = tuple(whole_number(str(image.get(side))) for side in ("width", "height"))
        if all(size) and size != sizes[name]:
            resized.append(name)
    if resized:
        warn(f"{title} gives another size for {some(resized)}. If images were resized or turned, boxes are misplaced.")


def _id(value: object) -> object:
    """Exporters disagree on whether an id is 7, 7.0 or "7"."""
    number = whole_number(str(value))
    return str(value) if number is None else number


def _is_used(category: Mapping[str, Any], document: Mapping[str, Any]) -> bool:
    return any(_id(each["category_id"]) == _id(category["id"]) for each in document["annotations"])
