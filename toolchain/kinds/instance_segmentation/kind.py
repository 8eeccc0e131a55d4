import math
from dataclasses import replace
from functools import partial

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.decoders import extended
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.kinds.detection.proposals import proposals
from toolchain.records.codec import Symbol
from toolchain.records.source import Signature

FAMILIES = extended(
    names=("yolov5", "yolov7", "yolov8", "yolo11", "end2end", "yolov5-maps", "yolov8-maps"),
    outputs="Weights follow, and their sum over the map of prototypes is a box's mask, as logits.",
    follows="mask_weights",
    function=Symbol(f"{__package__}.board.decoders:Masks"),
)
USUAL_PROTOTYPE_STRIDE = 4


def _fits(model: Signature) -> bool | str:
    """Names the decoder of a detector that has prototypes of masks at the usual stride.

    A map on another grid is likelier a segmentation of the whole picture, beside a detector.
    """
    decoder = FAMILIES.fitting(model)
    head = FAMILIES.head_of(model, decoder) if isinstance(decoder, str) else None
    if not (head and head.prototypes and model.image):
        return False
    usual_columns = math.ceil(model.image.shape[3] / USUAL_PROTOTYPE_STRIDE)
    return decoder if head.prototypes.columns == usual_columns else False


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    reader=f"{__package__}.workers.reader:MaskReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_instances", places=True),
    decoders=FAMILIES.decoders,
    answers=f"{__package__}.board.answers:masks",
    fits=_fits,
    rivals=FAMILIES.rivals,
    readings=partial(proposals, FAMILIES),
    refines="detection",
    verdict=f"{__package__}.workers.evidence:masks_verdict",
    classes_in=FAMILIES.classes_in,
    classes_with=FAMILIES.classes_in,
)
