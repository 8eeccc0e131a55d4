"""The families of detectors by name. Each has a description for every form in which it is exported."""

from dataclasses import replace

from toolchain.records.codec import Symbol
from toolchain.records.heads import CUSTOM, Description
from toolchain.records.reading import Decoder

BOXES = Symbol(f"{__package__}.board.decoders:Boxes")

# The thresholds with which the makers evaluate, or else those of their own inference code.
ULTRALYTICS = {"min_score": 0.001, "max_overlap": 0.7, "max_boxes": 300, "multi_label": True}
YOLOV5 = ULTRALYTICS | {"max_overlap": 0.6}
EVERY_QUERY = {"min_score": 0.001, "max_boxes": 300, "multi_label": True}
NANODET = {"min_score": 0.05, "max_overlap": 0.6, "max_boxes": 100, "multi_label": True}
FACES = {"min_score": 0.02, "max_boxes": 1000}


def squares(*sides: tuple[int, ...]) -> tuple[tuple[float, ...], ...]:
    """Gives square anchors, from their sides at each stride."""
    anchors = []
    for level in sides:
        sizes: list[float] = []
        for side in level:
            sizes += [side, side]
        anchors.append(tuple(sizes))
    return tuple(anchors)


YOLOV5_ANCHORS = ((10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326))
YOLOV7_ANCHORS = ((12, 16, 19, 36, 40, 28), (36, 75, 76, 55, 72, 146), (142, 110, 192, 243, 459, 401))
P6_ANCHORS = (
    (19, 27, 44, 40, 38, 94),
    (96, 68, 86, 152, 180, 137),
    (140, 301, 303, 264, 238, 542),
    (436, 615, 739, 380, 925, 792),
)
# The anchors in each cell, by stride.
MEDIAPIPE_LAYOUTS = ({8: 2, 16: 6}, {16: 2, 32: 6}, {8: 2, 16: 2, 32: 6}, {4: 1})

YOLOV8_TABLE = Description(
    outputs=(("box", "classes", "rest"),),
    joined=True,
    anchors_per_cell=(1,),
    box="centre",
    logits=False,
)
YOLOV5_TABLE = Description(outputs=(("box", "objectness", "classes", "rest"),), joined=True, box="centre", logits=False)
YOLOX_TABLE = replace(YOLOV5_TABLE, box="offsets", cell_offset=0)
YOLOX_MAPS = Description(outputs=(("box", "objectness", "classes"),), joined=False, box="offsets", cell_offset=0)
YOLOV5_MAPS = Description(
    outputs=(("box", "objectness", "classes"),),
    joined=False,
    anchors=YOLOV5_ANCHORS,
    order="anchor",
    box="yolov5",
)
# Rockchip's exports add the sum of the scores, by which its C code skips cells. That is not read.
DISTANCE_MAPS = Description(
    outputs=(("box",), ("classes",)),
    joined=False,
    box="distances",
    bins=16,
    keypoint_origin="image",
    keypoint_unit="pixels",
    angle="ultralytics",
)
PLAIN_DISTANCE_MAPS = replace(DISTANCE_MAPS, bins=1)
MAPS_OF_17_BINS = replace(DISTANCE_MAPS, bins=17)
ONE_DISTANCE_MAP = replace(DISTANCE_MAPS, outputs=(("box", "classes"),))
RAW_KEYPOINTS = {"keypoint_origin": "cell", "keypoint_unit": "stride", "keypoint_scale": 2, "keypoint_offset": 0}
FINISHED = Description(
    outputs=(("box", "score", "class_id", "rest"),),
    strides=(),
    box="corners",
    logits=False,
    suppression="none",
)
QUERIES = Description(
    outputs=(("box",), ("classes",)),
    strides=(),
    box="centre",
    unit="input",
    logits=True,
    suppression="none",
)
SCRFD = Description(
    outputs=(("classes",), ("box",), ("keypoints",)),
    strides=(8, 16, 32),
    anchors_per_cell=(2,),
    cell_offset=0,
    box="distances",
    bins=1,
    classes=1,
    keypoint_values=2,
)
ULTRAFACE = Description(
    outputs=(("classes",), ("box",)),
    strides=(8, 16, 32, 64),
    anchors=squares((10, 16, 24), (32, 48), (64, 96), (128, 192, 256)),
    fit_to_input=True,
    box="offsets",
    variances=(0.1, 0.2),
    activation="softmax",
    background="first",
)
NANODET_LEVELS = Description(
    outputs=(("classes",), ("box",)),
    joined=False,
    strides=(8, 16, 32),
    box="distances",
    bins=8,
)
NANODET_TABLE = replace(NANODET_LEVELS, outputs=(("classes", "box"),), joined=True, logits=False)
PADDLE_TABLES = Description(
    outputs=(("box",), ("classes",)),
    joined=True,
    anchors_per_cell=(1,),
    box="corners",
    unit="pixels",
    logits=False,
)
PADDLE_FINISHED = replace(FINISHED, outputs=(("class_id", "score", "box"),), unit="pixels")

YOLOV8 = Decoder(
    function=BOXES,
    heads=(YOLOV8_TABLE,),
    outputs="Each column is a box's centre and size, then classes.",
    preset="ultralytics",
    settings=ULTRALYTICS,
)
DECODERS = {
    "yolox": Decoder(
        function=BOXES,
        heads=(YOLOX_TABLE,),
        outputs="Each row is x and y offsets and log sizes in grid cells (strides 8, 16, 32), objectness, then "
        "classes.",
        preset="yolox",
        anchor="top-left",
    ),
    "yolov5": Decoder(
        function=BOXES,
        heads=(YOLOV5_TABLE,),
        outputs="Each row is a box's centre and size, objectness, then classes.",
        preset="ultralytics",
        settings=YOLOV5,
    ),
    "yolov8": YOLOV8,
    "yolo11": YOLOV8,
    "ssd": Decoder(
        function=BOXES,
        heads=(replace(FINISHED, outputs=(("box",), ("class_id",), ("score",)), unit="input", y_first=True),),
        outputs="They are finished detections: boxes (top, left, bottom, right, from 0 to 1), classes, scores and a "
        "count.",
        preset="tf",
    ),
    "end2end": Decoder(
        function=BOXES,
        heads=(FINISHED,),
        outputs="Each row is a finished box: its corners, score and class.",
        preset="ultralytics",
        settings=EVERY_QUERY,
    ),
    "yolox-maps": Decoder(
        function=BOXES,
        heads=(YOLOX_MAPS, replace(YOLOX_MAPS, outputs=(("box",), ("objectness",), ("classes",)))),
        outputs="At each stride, a map has x and y offsets and log sizes in grid cells, objectness, then classes.",
        preset="yolox",
        anchor="top-left",
    ),
    "yolov5-maps": Decoder(
        function=BOXES,
        heads=(YOLOV5_MAPS, replace(YOLOV5_MAPS, anchors=P6_ANCHORS)),
        outputs="At each stride, a map has for each anchor its box, objectness, then classes.",
        preset="ultralytics",
        settings=YOLOV5,
    ),
    "yolov8-maps": Decoder(
        function=BOXES,
        heads=(
            DISTANCE_MAPS,
            PLAIN_DISTANCE_MAPS,
            MAPS_OF_17_BINS,
            ONE_DISTANCE_MAP,
            DISTANCE_MAPS.changed(RAW_KEYPOINTS),
            ONE_DISTANCE_MAP.changed(RAW_KEYPOINTS),
            replace(ONE_DISTANCE_MAP, outputs=(("box", "classes", "keypoints"),)).changed(RAW_KEYPOINTS),
        ),
        outputs="At each stride, maps have the distances to a box's four sides, then classes.",
        preset="ultralytics",
        settings=ULTRALYTICS,
    ),
    "yolov6": Decoder(
        function=BOXES,
        heads=(
            replace(YOLOV5_TABLE, anchors_per_cell=(1,)),
            PLAIN_DISTANCE_MAPS,
            MAPS_OF_17_BINS,
            replace(PLAIN_DISTANCE_MAPS, outputs=(("classes", "box"),), logits=False),
        ),
        outputs="Each row is a box's centre and size, a 1, then classes. Or at each stride, maps have the distances to "
        "a box's four sides, and classes.",
        preset="ultralytics",
        settings=ULTRALYTICS | {"min_score": 0.03, "max_overlap": 0.65},
    ),
    "yolov7": Decoder(
        function=BOXES,
        heads=(
            replace(YOLOV5_TABLE, anchors_per_cell=(3,)),
            replace(YOLOV5_MAPS, anchors=YOLOV7_ANCHORS),
            replace(YOLOV5_MAPS, anchors=P6_ANCHORS),
            replace(FINISHED, outputs=(("unused", "box", "class_id", "score"),), unit="pixels"),
        ),
        outputs="For each anchor, they have a box, objectness, then classes. Or each row is a finished box: the "
        "image's number, corners, class and score.",
        preset="ultralytics",
        settings=ULTRALYTICS | {"max_overlap": 0.65},
    ),
    "ppyoloe": Decoder(
        function=BOXES,
        heads=(PADDLE_TABLES, replace(PADDLE_TABLES, outputs=(("box", "classes"),)), MAPS_OF_17_BINS, PADDLE_FINISHED),
        outputs="For each cell, they have a box, as corners or as bins of its four distances, and classes. Or each row "
        "is a finished box: its class, score and corners.",
        preset="ppyoloe",
        settings=ULTRALYTICS | {"min_score": 0.01},
    ),
    "nanodet": Decoder(
        function=BOXES,
        heads=(NANODET_LEVELS, NANODET_TABLE, replace(NANODET_LEVELS, bins=11), replace(NANODET_TABLE, bins=11)),
        outputs="For each cell, they have classes, and bins of the distances from its centre to a box's four sides.",
        preset="nanodet",
        settings=NANODET,
    ),
    "nanodet-plus": Decoder(
        function=BOXES,
        heads=(replace(NANODET_TABLE, strides=(8, 16, 32, 64), cell_offset=0),),
        outputs="Each row is classes, then bins of the distances from a cell's corner to a box's four sides.",
        preset="nanodet-plus",
        settings=NANODET,
    ),
    "picodet": Decoder(
        function=BOXES,
        heads=(replace(NANODET_LEVELS, strides=(8, 16, 32, 64)), PADDLE_TABLES, PADDLE_FINISHED),
        outputs="For each cell, they have classes, and a box, as bins of its four distances or as corners. Or each row "
        "is a finished box: its class, score and corners.",
        preset="picodet",
        settings=NANODET | {"min_score": 0.025},
    ),
    "yunet": Decoder(
        function=BOXES,
        heads=(
            Description(
                outputs=(("classes",), ("objectness",), ("box",), ("keypoints",)),
                names={"classes": "cls_*", "objectness": "obj_*", "box": "bbox_*", "keypoints": "kps_*"},
                strides=(8, 16, 32),
                cell_offset=0,
                box="offsets",
                logits=False,
                root=True,
                keypoint_values=2,
            ),
        ),
        outputs="At each stride, the root of cls times obj is the score, and bbox and kps are in grid cells.",
        preset="yolox",
        anchor="top-left",
        settings=FACES | {"max_overlap": 0.45},
    ),
    "scrfd": Decoder(
        function=BOXES,
        heads=(SCRFD, replace(SCRFD, strides=(8, 16, 32, 64, 128), anchors_per_cell=(1,))),
        outputs="At each stride, each anchor has a score, the distances from its cell's corner to a box's four sides, "
        "and any landmarks' offsets, in strides.",
        preset="scrfd",
        anchor="top-left",
        settings=FACES | {"max_overlap": 0.4},
    ),
    "retinaface": Decoder(
        function=BOXES,
        heads=(
            Description(
                outputs=(("box",), ("classes",), ("keypoints",)),
                strides=(8, 16, 32),
                anchors=squares((16, 32), (64, 128), (256, 512)),
                box="offsets",
                variances=(0.1, 0.2),
                classes=1,
                activation="softmax",
                background="first",
                keypoint_values=2,
                keypoint_scale=0.1,
            ),
        ),
        outputs="Each prior has a box's offsets and log sizes, scores for the background and a face, and landmarks' "
        "offsets.",
        preset="retinaface",
        settings=FACES | {"max_overlap": 0.4},
    ),
    "ultraface": Decoder(
        function=BOXES,
        heads=(replace(ULTRAFACE, box="corners", unit="input", variances=(1, 1)), ULTRAFACE),
        outputs="Each prior has scores for the background and a face, and a box: its corners from 0 to 1, or its "
        "offsets and log sizes.",
        preset="ultraface",
        settings=FACES | {"max_overlap": 0.3},
    ),
    "mediapipe": Decoder(
        function=BOXES,
        heads=tuple(
            Description(
                outputs=(("box", "keypoints"), ("classes",)),
                strides=tuple(layout),
                anchors_per_cell=tuple(layout.values()),
                box="centre",
                origin="cell",
                unit="pixels",
                classes=1,
                logits=True,
                suppression="averaged",
                keypoint_values=2,
            )
            for layout in MEDIAPIPE_LAYOUTS
        ),
        outputs="For each anchor, one has a box and keypoints in pixels from its centre, and the other a logit.",
        preset="mediapipe",
        settings={"max_overlap": 0.3},
    ),
    "detr": Decoder(
        function=BOXES,
        heads=(replace(QUERIES, activation="softmax", background="last"),),
        outputs="Each query has a box's centre and size from 0 to 1, and logits whose last is for no object.",
        preset="torch",
        settings={"min_score": 0.0},
    ),
    "rtdetr": Decoder(
        function=BOXES,
        heads=(
            QUERIES,
            replace(QUERIES, outputs=(("box", "score", "class_id"),), logits=False),
            replace(QUERIES, outputs=(("box", "classes"),), logits=False),
        ),
        outputs="Each query has a box's centre and size from 0 to 1, and a score for each class.",
        preset="unit",
        settings=EVERY_QUERY,
    ),
    CUSTOM: Decoder(function=BOXES, heads=(), outputs="The manifest's `decoding.head` describes them.", preset="unit"),
}
