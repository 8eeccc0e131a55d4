from dataclasses import replace

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.decoders import extended
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.kinds.detection.proposals import proposals
from toolchain.kinds.pose import single
from toolchain.records.codec import Symbol
from toolchain.records.reading import Decoder, Proposal
from toolchain.records.source import Signature

FACES = ("yunet", "scrfd", "retinaface", "mediapipe")
FAMILIES = extended(
    names=("yolov8", "yolo11", "yolov5", "end2end", "yolov8-maps", *FACES),
    outputs="Each box has keypoints.",
    follows="keypoints",
)
OF_ONE_POSE = {
    name: Decoder(
        function=Symbol(f"{__package__}.board.single:one_pose"),
        outputs=family.outputs,
        preset=family.preset,
        settings={"min_score": 0.0, "max_boxes": 1, "pose_head": {}},
    )
    for name, family in single.FAMILIES.items()
}
TELLING = tuple(name for name, family in single.FAMILIES.items() if family.is_telling)
MOST_KEYPOINTS = 500  # a face mesh has 478. A longer list of pairs is a detector's scores
COCO_COLUMNS = 3 * 17


def _fits(model: Signature) -> bool | str:
    """Names the decoder of a model whose shapes or notes show that it gives poses.

    In one table, keypoints look like more classes, unless there are just as many as COCO has.
    """
    if one_pose := single.telling_decoder(model):
        return one_pose
    decoder = FAMILIES.fitting(model)
    head = FAMILIES.head_of(model, decoder) if isinstance(decoder, str) else None
    keypoints = head.levels[0].keypoints if head else None
    if keypoints is None:
        return False
    is_rockchips = decoder == "yolov8-maps" and model.final_shapes[keypoints.output][2] == 3
    has_cocos = decoder != "end2end" and keypoints.columns == COCO_COLUMNS
    if decoder in FACES or is_rockchips or has_cocos or model.noted.task == "pose":
        return decoder
    return False


def _rivals(model: Signature) -> list[str]:
    if single.telling_decoder(model) in single.HEATMAPS:
        return list(single.HEATMAPS)
    return FAMILIES.rivals(model)


def _readings(model: Signature) -> list[Proposal]:
    """Lists all the ways to read the outputs as poses, the likeliest first."""
    of_one_pose = [
        Proposal(decoder=name, head={}, preset=OF_ONE_POSE[name].preset, classes=1)
        for name, head in single.heads_of(model).items()
        if head.keypoints <= MOST_KEYPOINTS
    ]
    likeliest = _fits(model)
    found = [*of_one_pose, *proposals(FAMILIES, model)]
    return sorted(found, key=lambda each: (bool(each.head), each.decoder != likeliest))


def _classes_in(model: Signature, decoder: str | None) -> int | None:
    return 1 if decoder in OF_ONE_POSE else FAMILIES.classes_in(model, decoder)


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:loss_for",
    aligning_loss=f"{__package__}.workers.aligning_loss:loss_for",
    difference=f"{__package__}.workers.difference:differences_for",
    reader=f"{__package__}.workers.reader:reader_for",
    labels=LabelForm(f"{__package__}.workers.labels:read_poses", places=True),
    decoders={**FAMILIES.decoders, **OF_ONE_POSE},
    answers=f"{__package__}.board.answers:poses",
    fits=_fits,
    movement=f"{__package__}.workers.movement:poses_follow",
    rivals=_rivals,
    unmistakable=FACES + TELLING,
    readings=_readings,
    refines="detection",
    evidence=f"{__package__}.workers.evidence:same_poses",
    verdict=f"{__package__}.workers.evidence:poses_verdict",
    labels_tell_task=True,
    classes_in=_classes_in,
    classes_with=FAMILIES.classes_in,
)
