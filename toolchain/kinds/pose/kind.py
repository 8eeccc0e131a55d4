from dataclasses import replace

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.decoders import classes_in, extended, fitting_decoder
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.kinds.pose import single
from toolchain.records.source import Signature

NAMES = ("yolov8", "yolo11", "end2end", "yolov8-maps", "yunet", "mediapipe")
COCO_COLUMNS = 4 + 1 + 3 * 17


def _fits(model: Signature) -> bool | str:
    if one_pose := single.telling_decoder(model):
        return one_pose
    decoder, shapes = fitting_decoder(model), model.final_shapes.values()
    has_keypoints = {
        "yolov8": any(COCO_COLUMNS in shape for shape in shapes),
        "yolov8-maps": any(len(shape) == 4 and shape[2] == 3 and shape[3] > 100 for shape in shapes),
        "yunet": True,
        "mediapipe": True,
    }.get(str(decoder))
    return decoder in NAMES and bool(has_keypoints or model.noted.task == "pose") and decoder


def _classes_in(model: Signature, decoder: str | None) -> int | None:
    """A table is read as having one class, unless the model or its `decode` table says otherwise."""
    return 1 if decoder in ("yolov8", "yolo11", *single.DECODERS) else classes_in(model, decoder)


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:loss_for",
    difference=f"{__package__}.workers.difference:differences_for",
    reader=f"{__package__}.workers.reader:reader_for",
    labels=LabelForm(f"{__package__}.workers.labels:read_poses", places=True),
    decoders=extended(str(__package__), NAMES, "Each box has keypoints.") | single.DECODERS,
    answers=f"{__package__}.board.answers:poses",
    fits=_fits,
    refines="detection",
    classes_in=_classes_in,
)
