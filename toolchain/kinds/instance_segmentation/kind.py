from dataclasses import replace
from functools import partial

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.decoders import extended
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.kinds.detection.proposals import proposals
from toolchain.records.codec import Symbol

FAMILIES = extended(
    names=("yolov5", "yolov8", "yolo11", "end2end", "yolov5-maps", "yolov8-maps"),
    outputs="Weights follow, and their sum over the map of prototypes is a box's mask, as logits.",
    follows="mask_weights",
    function=Symbol(f"{__package__}.board.decoders:Masks"),
)

KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    reader=f"{__package__}.workers.reader:MaskReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_instances", places=True),
    decoders=FAMILIES.decoders,
    answers=f"{__package__}.board.answers:masks",
    fits=FAMILIES.fitting,
    rivals=FAMILIES.rivals,
    readings=partial(proposals, FAMILIES),
    refines="detection",
    classes_in=FAMILIES.classes_in,
    classes_with=FAMILIES.classes_in,
)
