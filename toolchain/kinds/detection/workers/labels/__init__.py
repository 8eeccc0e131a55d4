"""Recognises the form that boxes are labelled in, and reads it."""

from dataclasses import replace
from typing import cast

from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels.boxes import Wanted, on_their_images
from toolchain.kinds.detection.workers.labels.coco import read_coco
from toolchain.kinds.detection.workers.labels.voc import read_cvat, read_voc
from toolchain.kinds.detection.workers.labels.yolo import read_yolo
from toolchain.kinds.detection.workers.objects import Box, Shape


def read_boxes(given: Labelling) -> Found:
    """Reads each image's objects as boxes alone."""
    found = read_objects(given)
    return replace(found, labels={name: [box[:6] for box in boxes] for name, boxes in found.labels.items()})


def read_outlines(given: Labelling) -> Found:
    """Reads each image's objects with their polygons."""
    return keeping(read_objects(given, "outlines"), "polygons")


def keeping(found: Found, *keys: str) -> Found:
    """Keeps only these keys of each object's shape."""

    def kept(box: Box) -> Box:
        shape = {key: value for key, value in (box.shape or {}).items() if key in keys}
        return box._replace(shape=cast(Shape, shape))

    return replace(found, labels={name: list(map(kept, boxes)) for name, boxes in found.labels.items()})


def read_objects(given: Labelling, wanted: Wanted = "boxes") -> Found:
    """Reads each image's objects, with all that is labelled of them."""
    return on_their_images(_in_their_form(given, wanted), given)


def _in_their_form(given: Labelling, wanted: Wanted) -> Found:
    """Finds the form of the labels, and reads a `Drawing` for each image."""
    documents = given.holding("{[", ".json")
    xml = given.holding("<", ".xml")
    coco = [name for name in documents if '"annotations"' in given.text(name)[0]]
    if coco:
        return read_coco(given, given.the_one(coco), wanted)
    may_be_text = not (given.is_one_file and (documents or xml))
    if may_be_text and (per_image_text := given.beside_images(".txt")):
        return read_yolo(given, per_image_text, wanted)
    if xml:
        per_image_xml = given.beside_images(".xml")
        return read_voc(given, per_image_xml) if per_image_xml else read_cvat(given, xml[0])
    if documents:  # beside real labels, other JSON is an exporter's notes
        return read_coco(given, documents[0], wanted)
    raise BuildError(
        f"{given.title} holds no boxes.", "Name a COCO JSON file, or a folder with a YOLO .txt or a VOC .xml per image."
    )
