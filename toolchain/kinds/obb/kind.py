from dataclasses import replace
from functools import partial

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.decoders import extended
from toolchain.kinds.detection.families import FINISHED
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.kinds.detection.proposals import proposals
from toolchain.records.codec import Symbol
from toolchain.records.source import Signature

UPRIGHT = extended(
    names=("yolov8", "yolo11", "end2end", "yolov8-maps"),
    outputs="An angle follows, and a finished box has centre and size.",
    follows="angle",
    function=Symbol(f"{__package__}.board.decoders:RotatedBoxes"),
    settings={"min_score": 0.01},
)
END2END = replace(UPRIGHT.decoders["end2end"], heads=(replace(FINISHED, box="centre"),))
FAMILIES = replace(UPRIGHT, decoders={**UPRIGHT.decoders, "end2end": END2END})


def _fits(model: Signature) -> bool | str:
    """Names the decoder of a model whose shapes or notes show that its boxes have an angle.

    In one table, an angle looks like one more class. Beside maps, it is a table of its own.
    """
    head = FAMILIES.head_of(model, "yolov8-maps")
    level = head.levels[0] if head else None
    if level and level.angle:
        boxes_are_maps = len(model.final_shapes[level.box.output]) == 4
        angles_are_a_table = len(model.final_shapes[level.angle.output]) == 3
        if boxes_are_maps and angles_are_a_table:
            return "yolov8-maps"
    return FAMILIES.fitting(model) if model.noted.task == "obb" else False


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    reader=f"{__package__}.workers.reader:RotatedBoxReader",
    labels=LabelForm("toolchain.kinds.detection.workers.labels:read_outlines", places=True),
    decoders=FAMILIES.decoders,
    answers="toolchain.kinds.detection.board.answers:outlines",
    fits=_fits,
    rivals=FAMILIES.rivals,
    readings=partial(proposals, FAMILIES),
    refines="detection",
    verdict_tells_task=False,  # it looks only at the upright boxes
    classes_in=FAMILIES.classes_in,
    classes_with=FAMILIES.classes_in,
)
