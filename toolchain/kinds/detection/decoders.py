"""Tells from the shapes of a model's outputs which families of detectors they fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from toolchain.board.misfit import MisfitError
from toolchain.kinds.detection.binding import Wanted, bound_forms
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.families import BOXES, DECODERS
from toolchain.kinds.detection.layouts import Grid
from toolchain.records.codec import Json, Symbol
from toolchain.records.frozen import Frozen
from toolchain.records.heads import CUSTOM, Description, Part
from toolchain.records.reading import Decoder
from toolchain.records.source import Signature

USUAL_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
PALM_COLUMNS = 4 + 2 * 7  # a box and seven keypoints
FACE_LANDMARK_COLUMNS = 2 * 5
COCO_CLASSES = 80
MOST_QUERIES = 1000
# No other family has these priors, or these outputs.
UNMISTAKABLE = ("yunet", "ssd", "retinaface", "ultraface", "scrfd", "mediapipe")
BY_ANCHORS = ("yolov5-maps", "yolov7")


class Families(Frozen):
    """The decoders that describe heads, as one task reads them."""

    decoders: Mapping[str, Decoder]
    follows: Part | None = None  # what the task reads beside boxes

    def forms(
        self, model: Signature, decoder: str | None, decode: Json | None = None
    ) -> list[tuple[Description, Head]]:
        """Gives each way in which a decoder fits the model's shapes, with the keys of its `decode` table."""
        if model.image is None or decoder is None or decoder not in self.decoders:
            return []
        decode = decode or {}
        classes = decode.get("classes") or model.classes
        keypoints = decode.get("keypoints")
        wanted = Wanted(
            shapes=model.final_shapes,
            width=model.image.shape[3],
            height=model.image.shape[2],
            follows=self.follows,
            classes=classes if isinstance(classes, int) else None,
            keypoints=keypoints if isinstance(keypoints, int) else None,
        )
        try:
            return bound_forms(self.decoders[decoder].descriptions(decode), wanted)
        except MisfitError:
            return []

    def head_of(self, model: Signature, decoder: str | None, decode: Json | None = None) -> Head | None:
        """Gives the likeliest way in which a decoder reads the model."""
        forms = self.forms(model, decoder, decode)
        if not forms:
            return None
        _, head = forms[0]
        return head

    def classes_in(self, model: Signature, decoder: str | None, decode: Json | None = None) -> int | None:
        """Says how many classes the outputs have, where their shapes tell."""
        head = self.head_of(model, decoder, decode)
        return head.classes if head else None

    def fitting(self, model: Signature) -> bool | str:
        """Gives the likeliest decoder for the model's boxes, if it also finds what this task reads."""
        decoder = fitting_decoder(model)
        if isinstance(decoder, str) and self.head_of(model, decoder):
            return decoder
        return False

    def rivals(self, model: Signature) -> list[str]:
        """Lists decoders of which any would give plausible boxes, and only one the right ones. It may list none."""
        likeliest = fitting_decoder(model)
        if likeliest == "yolov5-maps":
            return [name for name in (*BY_ANCHORS, "yolox-maps") if self.head_of(model, name)]
        if likeliest == "yolov8-maps" and not self.follows:
            others = _rivals_of_distance_maps(model)
            return ["yolov8-maps", *others] if others else []
        head = BOXES_ALONE.head_of(model, "yolox-maps") if likeliest == "yolox-maps" else None
        if head and head.classes not in (COCO_CLASSES, len(model.noted.names or ())):
            names = [name for name in ("yolox-maps", "yolov8-maps") if self.head_of(model, name)]
            return names if len(names) > 1 else []
        return []


BOXES_ALONE = Families(DECODERS)


def extended(
    *, names: Iterable[str], outputs: str, follows: Part, function: Symbol = BOXES, settings: Json | None = None
) -> Families:
    """Gives some families, and the user's own head, to a task that reads more. `outputs` says what, for the card."""
    decoders = {
        name: replace(
            DECODERS[name],
            function=function,
            outputs=f"{DECODERS[name].outputs} {outputs}",
            settings={**DECODERS[name].settings, **(settings or {})},
        )
        for name in (*names, CUSTOM)
    }
    return Families(decoders=decoders, follows=follows)


def fitting_decoder(model: Signature) -> bool | str:
    """Gives the likeliest decoder for a model's boxes, or False.

    Where another family has the same shapes, the float model's values refute the wrong one, or `rivals` has both.
    """
    if model.image is None:
        return False
    for name in UNMISTAKABLE:
        if _reads_all(model, name) and not _takes_classes_for_landmarks(model, name):
            return name
    if model.noted.head == "RTDETRDecoder":
        return "rtdetr"
    if model.noted.finished:
        return "end2end"
    return _of_two_tables(model) or _of_one_table(model) or _of_levels(model) or _of_list(model)


def preset_for(model: Signature, decoder: str) -> str | None:
    """Tells MediaPipe's palms from its faces, which have six keypoints and take other values."""
    has_palms = any(shape[-1:] == [PALM_COLUMNS] for shape in model.final_shapes.values())
    return "mediapipe-palm" if decoder == "mediapipe" and has_palms else None


def cell_counts(model: Signature) -> dict[int, tuple[int, ...]]:
    """Gives the usual runs of strides, by the number of cells that each has on the model's input."""
    assert model.image
    _, _, height, width = model.image.shape
    return {sum(Grid.over(width, height, stride).cells for stride in run): run for run in USUAL_PYRAMIDS}


def _reads_all(model: Signature, name: str) -> bool:
    """Says whether this decoder reads every output, with or without keypoints."""
    heads = (each.head_of(model, name) for each in (BOXES_ALONE, Families(DECODERS, follows="keypoints")))
    return any(head and head.outputs == model.final_shapes.keys() for head in heads)


def _takes_classes_for_landmarks(model: Signature, name: str) -> bool:
    """Says whether SCRFD reads a model only by giving a face other landmarks than its five, as for FCOS's classes."""
    head = Families(DECODERS, follows="keypoints").head_of(model, name)
    landmarks = head.levels[0].keypoints if head else None
    return name == "scrfd" and landmarks is not None and landmarks.columns != FACE_LANDMARK_COLUMNS


def _of_two_tables(model: Signature) -> bool | str:
    """Recognises PaddleDetection's pair of tables: boxes with a row for each cell, and classes with a column."""
    tables = sorted(model.final_shapes.values(), key=lambda shape: shape[-1:] != [4])
    if [len(shape) for shape in tables] != [3, 3]:
        return False
    boxes, classes = tables
    if boxes[2] != 4 or boxes[1] != classes[2]:
        return False
    strides = cell_counts(model).get(boxes[1])
    if strides is None:
        return False
    return "picodet" if 64 in strides else "ppyoloe"


def _of_one_table(model: Signature) -> bool | str:
    """Recognises a single table with a row, or a column, for each candidate."""
    tables = [shape[1:] for shape in model.final_shapes.values() if len(shape) == 3]
    cells = cell_counts(model)
    if len(tables) != 1:
        return False
    rows, columns = tables[0]
    if columns in cells and _has_distance_maps(model):  # then the table has only their keypoints or angles
        return False
    if columns in cells or (rows in cells and model.noted.maker):
        likeliest = "yolov8"
    elif rows in cells and BOXES_ALONE.head_of(model, "nanodet-plus"):
        likeliest = "nanodet-plus"
    elif rows in cells:
        is_nanodet = BOXES_ALONE.classes_in(model, "nanodet") == COCO_CLASSES
        likeliest = "nanodet" if is_nanodet else "yolox"
    elif rows % 3 == 0 and rows // 3 in cells:
        likeliest = "yolov5"
    else:
        return False
    return likeliest if BOXES_ALONE.head_of(model, likeliest) else False


def _has_distance_maps(model: Signature) -> bool:
    head = BOXES_ALONE.head_of(model, "yolov8-maps")
    return bool(head and all(len(model.final_shapes[name]) == 4 for name in head.outputs))


def _of_levels(model: Signature) -> bool | str:
    """Recognises a model in which each stride has outputs of its own."""
    if distances := _of_distance_maps(model):
        return distances
    for name in ("nanodet", "picodet"):
        head = BOXES_ALONE.head_of(model, name)
        if head and len(head.outputs) == 2 * len(head.levels):
            return name
    for name in ("yolov5-maps", "yolox-maps"):
        head = BOXES_ALONE.head_of(model, name)
        if head and all(len(model.final_shapes[output]) > 3 for output in head.outputs):
            return name
    return False


def _of_distance_maps(model: Signature) -> bool | str:
    """Recognises maps of the distances from each cell to a box's four sides."""
    head = BOXES_ALONE.head_of(model, "yolov8-maps")
    if head is None or not _has_distance_maps(model):
        return False
    level = head.levels[0]
    if level.box.output == level.scores.output:  # then any wide map could start with bins
        expected_classes = len(model.noted.names) if model.noted.names else COCO_CLASSES
        return "yolov8-maps" if head.classes in (1, expected_classes) else False
    if head.classes == 1 and BOXES_ALONE.classes_in(model, "yolox-maps") not in (None, 1) and head.box.bins == 1:
        return False  # what looks like one class is YOLOX's objectness
    return "ppyoloe" if head.box.bins == 17 else "yolov8-maps"


def _rivals_of_distance_maps(model: Signature) -> list[str]:
    """Lists other families that read all the same maps. YOLOX's objectness looks like Rockchip's sum of the scores."""
    head = BOXES_ALONE.head_of(model, "yolov8-maps")
    assert head
    level = head.levels[0]
    order = list(model.final_shapes)
    box = order.index(level.box.output)
    scores = order.index(level.scores.output)
    if scores == box or (scores == box + 1 and head.classes != 1):  # as Ultralytics and Rockchip export them
        return []
    return [name for name in ("yolox-maps", "nanodet", "picodet") if _reads_all(model, name)]


def _of_list(model: Signature) -> bool | str:
    """Recognises a model whose candidates lie on no grid."""
    shapes = list(model.final_shapes.values())
    tables = [shape[1:] for shape in shapes if len(shape) == 3]
    if len(tables) == 2:
        queries = BOXES_ALONE.head_of(model, "detr")
        return "detr" if queries and queries.levels[0].columns <= MOST_QUERIES else False
    if tables:
        _, columns = tables[0]
        return "end2end" if columns == 6 else False
    if [shape[1:] for shape in shapes] == [[7]] and shapes[0][0] != 1:
        return "yolov7"
    return False
