import math

from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import COMMON, Kind
from toolchain.records.source import Signature

SMALLEST_MAP = 8  # cells along a side
SKEW = 0.15  # by which the logarithm of a map's aspect may differ from the input's, for its sides are rounded


def _fits(model: Signature) -> bool:
    """Tells whether the one output is a map in the shape of the input, of scores or of the classes' numbers."""
    first, *others = model.final_shapes.values()
    if not model.image or others or len(first) not in (3, 4):
        return False
    height, width = model.image.shape[2:]
    for rows, columns in (first[1:3], first[-2:]):
        is_large_enough = min(rows, columns) >= min(SMALLEST_MAP, height, width)
        if is_large_enough and abs(math.log(rows * width / columns / height)) < SKEW:
            return True
    return False


def _classes_in(model: Signature, decoder: str | None) -> int | None:
    """Counts the classes by the output's channels. A single map tells nothing, since it may hold their numbers."""
    first = next(iter(model.final_shapes.values()))
    if not model.image or len(first) != 4 or 0 in first:
        return None
    aspect = model.image.shape[2] / model.image.shape[3]
    is_channels_first = abs(math.log(first[2] / first[3] / aspect)) <= abs(math.log(first[1] / first[2] / aspect))
    channels = first[1] if is_channels_first else first[3]
    return channels if channels > 1 else None


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:ChangedPixels",
    difference=f"{__package__}.workers.difference:ChangedRegions",
    labels=LabelForm(f"{__package__}.workers.labels:read_masks", places=True, images=True),
    reader=f"{__package__}.workers.reader:MapReader",
    answers=f"{__package__}.board.answers:regions",
    fits=_fits,
    evidence=f"{COMMON}.evidence:same_classes",
    verdict=f"{__package__}.workers.evidence:regions_verdict",
    open_size=512,
    classes_in=_classes_in,
    digests=True,
)
