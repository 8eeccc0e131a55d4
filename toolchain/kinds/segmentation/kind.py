from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import COMMON, Kind
from toolchain.records.source import Signature


def _fits(model: Signature) -> bool:
    first, *others = model.final_shapes.values()
    return bool(model.image) and not others and len(first) == 4 and first[2:] != [1, 1]


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:ChangedPixels",
    difference=f"{__package__}.workers.difference:ChangedRegions",
    labels=LabelForm(f"{__package__}.workers.labels:read_masks", places=True, images=True),
    reader=f"{__package__}.workers.reader:MapReader",
    answers=f"{__package__}.board.answers:regions",
    fits=_fits,
    evidence=f"{COMMON}.evidence:same_classes",
    digests=True,
)
