from functools import partial

from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind
from toolchain.kinds.detection.decoders import BOXES_ALONE, UNMISTAKABLE, fitting_decoder, preset_for
from toolchain.kinds.detection.proposals import proposals

KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:loss_for",
    difference=f"{__package__}.workers.difference:LostAndNewBoxes",
    reader=f"{__package__}.workers.reader:BoxReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_boxes", places=True),
    decoders=BOXES_ALONE.decoders,
    answers=f"{__package__}.board.answers:boxes",
    fits=fitting_decoder,
    rivals=BOXES_ALONE.rivals,
    unmistakable=UNMISTAKABLE,
    readings=partial(proposals, BOXES_ALONE),
    evidence=f"{__package__}.workers.evidence:same_boxes",
    verdict=f"{__package__}.workers.evidence:boxes_verdict",
    verdict_tells_task=True,
    open_size=640,
    preset_for=preset_for,
    classes_in=BOXES_ALONE.classes_in,
    classes_with=BOXES_ALONE.classes_in,
    movement=f"{__package__}.workers.movement:boxes_follow",
    digests=True,
)
