"""Lists the heads that a model's shapes allow, for `init` to try on its outputs."""

from collections.abc import Iterator
from itertools import product

from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.decoders import Families, fitting_decoder, preset_for
from toolchain.kinds.detection.families import YOLOV5_ANCHORS, YOLOV7_ANCHORS
from toolchain.records.codec import Json, encoded
from toolchain.records.heads import CUSTOM
from toolchain.records.reading import Proposal
from toolchain.records.source import Signature

MOST_PROPOSALS = 200
YOLOV3_TINY_ANCHORS = ((10, 14, 23, 27, 37, 58), (81, 82, 135, 169, 344, 319))
# Darknet's own tiny models leave out the first of those anchors, and use the fourth at both strides.
DARKNET_TINY_ANCHORS = ((23, 27, 37, 58, 81, 82), (81, 82, 135, 169, 344, 319))
YOLOV5_FACE_ANCHORS = ((4, 5, 8, 10, 13, 16), (23, 29, 43, 55, 73, 105), (146, 217, 231, 300, 335, 433))
ANCHOR_SETS = (YOLOV5_ANCHORS, YOLOV7_ANCHORS, YOLOV5_FACE_ANCHORS, YOLOV3_TINY_ANCHORS, DARKNET_TINY_ANCHORS)

DENSE_OUTPUTS = (
    [["box"], ["classes"]],
    [["box"], ["objectness"], ["classes"]],
    [["box", "classes", "rest"]],
    [["box", "objectness", "classes", "rest"]],
    [["box", "objectness", "keypoints", "classes"]],
    [["classes", "box"]],
)
LIST_OUTPUTS = (
    [["box"], ["score"], ["class_id"]],
    [["box", "score"], ["class_id"]],
    [["box", "score", "class_id", "rest"]],
    [["box", "class_id", "score"]],
    [["class_id", "score", "box"]],
    [["unused", "class_id", "score", "box"]],
    [["unused", "box", "class_id", "score"]],
    [["box", "score"]],
    [["box"], ["classes"]],
    [["box", "classes"]],
    [["box", "objectness", "classes"]],
)
BACKGROUNDS: tuple[Json, ...] = (
    {},
    {"activation": "softmax", "background": "first"},
    {"activation": "softmax", "background": "last"},
)


def proposals(families: Families, model: Signature) -> list[Proposal]:
    """Lists the families that fit, the likeliest first, then those with one key changed, then heads of no family."""
    fitting = _fitting_families(families, model)
    tried: list[tuple[str, Json]] = [(name, {}) for name in fitting]
    for name in fitting:
        tried += [(name, keys) for keys in _near_rivals(families, model, name)]
    tried += [(CUSTOM, keys) for keys in _unnamed()]

    found: list[tuple[int, Proposal]] = []  # each with the number of outputs that it explains
    seen: set[tuple[Head, bool | None, str]] = set()
    for name, keys in tried:
        forms = families.forms(model, name, {"head": keys})
        meanings = {(head, description.logits, description.activation) for description, head in forms}
        # A family stays even where it reads as another does, since it is fed in its own way.
        is_repeat = bool(keys) and meanings <= seen
        is_alias = name == "yolo11" and "yolov8" in fitting
        if not forms or is_repeat or is_alias:
            continue
        seen |= meanings
        _, head = forms[0]
        preset = preset_for(model, name) or families.decoders[name].preset
        proposal = Proposal(decoder=name, head=encoded(dict(keys)), preset=preset, classes=head.classes)
        explained = len(head.outputs) if name == CUSTOM else len(model.final_shapes)
        found.append((explained, proposal))
    found.sort(key=lambda each: -each[0])
    return [proposal for _, proposal in found[:MOST_PROPOSALS]]


def _fitting_families(families: Families, model: Signature) -> list[str]:
    """Names the families that fit, the likeliest first. One that reads only some of its outputs is left out."""
    likeliest = fitting_decoder(model)
    heads = {name: head for name in families.decoders if (head := families.head_of(model, name))}
    read_by_likeliest = set()
    if isinstance(likeliest, str) and likeliest in heads:
        read_by_likeliest = heads[likeliest].outputs
    fitting = [name for name, head in heads.items() if not head.outputs < read_by_likeliest]
    return sorted(fitting, key=lambda name: name != likeliest)


def _near_rivals(families: Families, model: Signature, name: str) -> Iterator[Json]:
    """Yields the changes to a family that no shape shows."""
    form, _ = families.forms(model, name)[0]
    if form.box == "yolov5":
        for anchors, box in product(ANCHOR_SETS, ("yolov5", "yolov3")):
            yield {"anchors": anchors, "box": box}
    elif form.box_origin == "cell":
        yield {"cell_offset": 0.5 - form.cell_offset}


def _unnamed() -> Iterator[Json]:
    """Yields whole descriptions, those with grids first."""
    for outputs, boxes, background in product(DENSE_OUTPUTS, _dense_boxes(), BACKGROUNDS):
        if not (background and any("objectness" in entry for entry in outputs)):
            yield {"outputs": outputs, **boxes, **background}
    for outputs, box, y_first in product(LIST_OUTPUTS, ("corners", "centre"), (False, True)):
        is_finished = any("score" in entry for entry in outputs)
        backgrounds = [{}] if is_finished else BACKGROUNDS
        order = {"y_first": True} if y_first else {}
        for background in backgrounds:
            yield {"outputs": outputs, "strides": [], "box": box, **order, **background}


def _dense_boxes() -> Iterator[Json]:
    yield {"box": "centre"}
    yield {"box": "corners"}
    for offset in (0.5, 0):
        for bins in (1, 8, 16, 17):
            yield {"box": "distances", "bins": bins, "cell_offset": offset}
        yield {"box": "distances", "bins": 1, "cell_offset": offset, "unit": "pixels"}
        yield {"box": "distances", "bins": 1, "cell_offset": offset, "anchors_per_cell": [2]}
        yield {"box": "offsets", "cell_offset": offset}
    for anchors, box in product(ANCHOR_SETS, ("yolov5", "yolov3")):
        yield {"box": box, "anchors": anchors, "order": "anchor"}
