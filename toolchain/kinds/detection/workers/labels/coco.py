"""Boxes from COCO JSON, also as Roboflow, CVAT and Label Studio write it."""

import json
from collections.abc import Mapping
from typing import Any

from toolchain.data.workers.labels.classes import whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.detection.workers.labels.boxes import (
    Drawing,
    Drawn,
    Wanted,
    number_or_zero,
    numbers_in,
    stated_size,
)
from toolchain.kinds.detection.workers.objects import Box, Shape

PARTS = ("images", "categories", "annotations")
ANGLES = ("angle", "rotation", "theta")
# Other tools' JSON, by a key that only it has.
OTHER_FORMS = {
    '"from_name"': "Label Studio's own",
    '"rectanglelabels"': "Label Studio's own",
    '"imagePath"': "LabelMe's",
    '"coordinates"': "Create ML's",
}

Entry = Mapping[str, Any]  # an object of the user's JSON, which may hold anything


def read_coco(given: Labelling, file: str, wanted: Wanted) -> Found:
    """Reads a `Drawing` for each of the dataset's images that the file lists."""
    text, title = given.text(file)
    images, categories, annotations = _parts(text, title)
    files = _files(images, given, title)
    used = {_id(each.get("category_id")) for each in annotations}
    numbers, names = _numbering(categories, used, given, title)
    drawings = {
        name: Drawing([], stated_size(image.get("width"), image.get("height")))
        for image in images
        if (name := files[_id(image["id"])])
    }
    for position, annotation in enumerate(annotations, 1):
        where = f"{title}: in annotation {position}"
        image_id = _id(annotation.get("image_id"))
        category = _id(annotation.get("category_id"))
        if image_id not in files:
            raise BuildError(f"{where}, {image_id} is missing from `images`.", "Export the file again.")
        if category not in numbers:
            raise BuildError(f"{where}, {category} is missing from `categories`.", "Export the file again.")
        if name := files[image_id]:
            box = _box(annotation, where)._replace(label=numbers[category])
            _check_shape(annotation, wanted, where)
            drawings[name].objects.append(Drawn(box, f"{title}, annotation {position}"))
    return Found(drawings, names, by_name=given.classes is not None)


def _parts(text: str, title: str) -> list[list[Entry]]:
    """Gives the lists of images, categories and annotations."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise BuildError(f"{title} is not valid JSON: {problem}.", "Export it again.") from None
    for part in PARTS:
        entries = document.get(part) if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            form = next((name for key, name in OTHER_FORMS.items() if key in text), None)
            problem = f"is {form} JSON, not COCO's" if form else f"is not COCO JSON: it has no list of `{part}`"
            raise BuildError(f"{title} {problem}.", "Export the labels as COCO, YOLO or Pascal VOC.")
    return [document[part] for part in PARTS]


def _files(images: list[Entry], given: Labelling, title: str) -> dict[object, str | None]:
    """Gives the dataset's file for each image's id, or None for an image that the dataset lacks."""
    match = Matcher(given.names)
    files: dict[object, str | None] = {}
    entries: dict[str, Entry] = {}
    for position, image in enumerate(images, 1):
        if image.get("id") is None or not isinstance(image.get("file_name"), str):
            raise BuildError(f"{title}: image {position} lacks an `id` or a `file_name`.", "Export the file again.")
        name = match(image["file_name"])
        if files.setdefault(_id(image["id"]), name) != name:
            raise BuildError(f"{title}: two images have the id {image['id']}.", "Give each its own.")
        if name is None or name not in given.sizes:
            continue
        if (first := entries.setdefault(name, image)["file_name"]) != image["file_name"]:
            raise BuildError(
                f"{title}: both {first} and {image['file_name']} could be {name}.",
                "Export the labels of this dataset alone.",
            )
    return files


def _numbering(
    categories: list[Entry], used: set[object], given: Labelling, title: str
) -> tuple[dict[object, int], list[str] | None]:
    """Gives each category's class, and the names of the classes if they were numbered in the order of their ids."""
    if not all(numbers_in([each.get("id")]) for each in categories):
        raise BuildError(f"{title}: a category's `id` is not a number.", "Export the file again.")
    ordered = sorted(categories, key=lambda each: numbers_in([each["id"]]))
    if given.request.offset >= 0 and _starts_with_a_heading(ordered, used):  # or the offset skips it
        del ordered[0]
    names = {_id(each["id"]): "" if each.get("name") is None else str(each["name"]) for each in ordered}
    nameless = [str(key) for key, name in names.items() if not name and key in used]
    if nameless and (given.classes or any(names.values())):
        raise BuildError(f"{title} has no name for the category {abbreviate(nameless)}.", "Name it as the model does.")
    if (classes := given.classes) is None:
        return {key: position for position, key in enumerate(names)}, list(names.values())
    return {key: classes.number(name, title) for key, name in names.items() if key in used}, None


def _starts_with_a_heading(categories: list[Entry], used: set[object]) -> bool:
    """Recognises Roboflow's category 0, which is no class but the supercategory of all the others."""
    if len(categories) < 2 or _id(categories[0]["id"]) != 0 or 0 in used:
        return False
    return all(each.get("supercategory", "") == categories[0].get("name") for each in categories[1:])


def _box(annotation: Entry, where: str) -> Box:
    written = annotation.get("bbox")
    sides = numbers_in(written) if isinstance(written, list) else []
    if len(sides) != 4 or min(sides[2:]) < 0:
        raise BuildError(
            f"{where}, the bbox is {json.dumps(written)[:60]}.", "Give four numbers: left, top, width and height."
        )
    # CVAT has `attributes`. It sets iscrowd for whatever was painted as a mask, and keeps a box's rotation apart.
    attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
    is_painted = "occluded" in attributes and isinstance(annotation.get("segmentation"), dict)
    crowd = attributes.get("is_crowd") if is_painted else annotation.get("iscrowd")
    left, top, width, height = sides
    is_crowd = str(crowd).lower() in ("1", "1.0", "true")
    box = Box(left=left, top=top, width=width, height=height, crowd=is_crowd, shape=_shape(annotation))
    return box.turned(number_or_zero(attributes.get("rotation")))


def _check_shape(annotation: Entry, wanted: Wanted, where: str) -> None:
    """Refuses what the task needs and cannot read, which would otherwise count as not labelled."""
    shape = _shape(annotation)
    has_outline = bool(shape.get("polygons")) or "runs" in shape
    if wanted == "poses" and annotation.get("keypoints") and not shape.get("keypoints"):
        raise BuildError(f"{where}, the keypoints cannot be read.", "Give x, y and a visibility for each.")
    if wanted == "outlines" and annotation.get("segmentation") not in (None, [], [[]]) and not has_outline:
        raise BuildError(f"{where}, the segmentation cannot be read.", "Give polygons of three points or more.")
    for key in ANGLES:
        if number_or_zero(annotation.get(key)) and not has_outline:
            raise BuildError(
                f"{where}, `{key}` is no part of COCO's form, and its unit is unknown.",
                "Give the four corners as its `segmentation`, and the upright box around them as its bbox.",
            )


def _shape(annotation: Entry) -> Shape:
    """Reads what an annotation has beside its box. What is malformed is left out, since only some tasks need it."""
    shape = Shape(keeps_overlap=True)
    outline = annotation.get("segmentation")
    points = annotation.get("keypoints")
    if isinstance(outline, dict) and outline.keys() >= {"counts", "size"}:
        shape["runs"] = outline
    elif isinstance(outline, list):
        polygons = [numbers_in(each) for each in outline if isinstance(each, list)]
        polygons.append(numbers_in(outline))  # some exporters write a single polygon without a list around it
        shape["polygons"] = [each for each in polygons if len(each) >= 6 and len(each) % 2 == 0]
    if isinstance(points, list) and len(numbers := numbers_in(points)) % 3 == 0:
        shape["keypoints"] = numbers
    if area := numbers_in([annotation.get("area")]):
        shape["area"] = area[0]
    return shape


def _id(value: object) -> object:
    """Gives an id in one form, since exporters disagree on whether it is 7, 7.0 or "7"."""
    number = whole_number(str(value))
    return str(value) if number is None else number
