"""Boxes from XML: Pascal VOC's, with a file for each image, and CVAT's, with one for all."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, ParseError, fromstring

from toolchain.data.workers.labels.classes import Written, numbered
from toolchain.data.workers.labels.labelling import Found, Labelling, Size
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels.boxes import Drawing, Drawn, number_or_zero, numbers_in, stated_size
from toolchain.kinds.detection.workers.objects import Box

OTHER_EXPORTS = "Export the labels as Pascal VOC, CVAT for images, COCO or YOLO."
CORNERS = ("xmin", "ymin", "xmax", "ymax")
ANGLES = ("angle", "rotation", "bndbox/angle", "bndbox/rotation", "robndbox/angle")  # in no agreed unit


@dataclass(frozen=True)
class NamedDrawing:
    """What was drawn on one image, before its classes have numbers."""

    size: Size | None
    objects: list[tuple[Written, Box]]


def read_voc(given: Labelling, files: Mapping[str, str]) -> Found:
    """Reads a `Drawing` for each image from Pascal VOC's XML. `files` has the XML file of each image."""
    drawings = {}
    for name, file in files.items():
        root, title = _parsed(given, file, "annotation")
        drawings[name] = _from_voc(root, title)
    return _numbered(drawings, given, order=[])


def read_cvat(given: Labelling, file: str) -> Found:
    """Reads a `Drawing` for each image from CVAT's one XML file."""
    root, title = _parsed(given, file, "annotations")
    if root.find("track") is not None:
        raise BuildError(f"{title} holds the tracks of a video.", OTHER_EXPORTS)
    match = Matcher(given.names)
    drawings = {}
    for image in root.iterfind("image"):
        if (name := match(image.get("name", ""))) is None:
            continue
        if name in drawings:
            raise BuildError(
                f"{title} has two images that could be {name}.", "Export the labels of this dataset alone."
            )
        size = stated_size(image.get("width"), image.get("height"))
        drawings[name] = NamedDrawing(size, list(_cvat_objects(image, f"{title}, at {name}")))
    order = [(each.text or "").strip() for each in root.iterfind("meta/*/labels/label/name")]
    return _numbered(drawings, given, order)


def _parsed(given: Labelling, file: str, tag: str) -> tuple[Element, str]:
    """Gives the root of an XML file, which must have this tag, and the file's title."""
    text, title = given.text(file)
    try:
        root = fromstring(text.lstrip())
    except ParseError as error:
        raise BuildError(f"{title} is not valid XML: {error}.", "Export it again.") from None
    if root.tag == "annotation" and tag != "annotation":
        raise BuildError(f"{title} is named as none of the dataset's images.", "Give each XML file its image's name.")
    if root.tag != tag:
        raise BuildError(f"{title} is XML of another kind: it starts with <{root.tag[:40]}>.", OTHER_EXPORTS)
    return root, title


def _from_voc(root: Element, title: str) -> NamedDrawing:
    objects = []
    for position, each in enumerate(root.iterfind("object"), 1):
        where = f"{title}, object {position}"
        corners = numbers_in(each.findtext(f"bndbox/{key}") for key in CORNERS)
        if not corners or not (label := each.findtext("name", "").strip()):
            raise BuildError(f"{where} lacks a <name>, or a <bndbox> of four numbers.", "Correct or remove it.")
        if any(number_or_zero(each.findtext(path)) for path in ANGLES):
            raise BuildError(f"{where} has an angle, which is no part of Pascal VOC.", "Export four corners, as YOLO.")
        is_difficult = each.findtext("difficult", "").strip().lower() in ("1", "true")
        degrees = number_or_zero(each.findtext("attributes/attribute[name='rotation']/value"))  # as CVAT writes it
        box = Box.around(corners)._replace(crowd=is_difficult).turned(degrees)
        objects.append((Written(label, where), box))
    return NamedDrawing(stated_size(root.findtext("size/width"), root.findtext("size/height")), objects)


def _cvat_objects(image: Element, where: str) -> Iterator[tuple[Written, Box]]:
    for shape in image:
        if shape.tag == "box":
            points = numbers_in(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
        elif shape.tag == "polygon":
            points = numbers_in(re.split("[,;]", shape.get("points", "")))
        elif shape.tag in ("mask", "ellipse"):
            raise BuildError(f"{where}: an object is drawn as a <{shape.tag}>.", "Export the labels as COCO.")
        else:
            continue
        if len(points) < 4 or not (label := shape.get("label", "").strip()):
            raise BuildError(f"{where}: a <{shape.tag}> lacks its label or its corners.", "Export the file again.")
        yield Written(label, where), Box.around(points).turned(number_or_zero(shape.get("rotation")))


def _numbered(drawings: Mapping[str, NamedDrawing], given: Labelling, order: list[str]) -> Found:
    """Gives each object the number of its class. `order` has the classes, if the file lists them."""
    written = {label.label: label for each in drawings.values() for label, _ in each.objects}
    if given.classes is None and order and written.keys() <= set(order):
        classes = Found({label: number for number, label in enumerate(order)}, order)
    else:
        classes = numbered(written, given.classes)

    def with_numbers(drawing: NamedDrawing) -> Drawing:
        objects = [Drawn(box._replace(label=classes.labels[label]), where) for (label, where), box in drawing.objects]
        return Drawing(objects, drawing.size)

    return replace(classes, labels={name: with_numbers(each) for name, each in drawings.items()})
