from dataclasses import replace

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.records.codec import Symbol
from toolchain.records.reading import Decoder
from toolchain.records.source import Signature

DB = Decoder(
    Symbol(f"{__package__}.board.decoders:db"),
    "Each pixel has the probability that it lies in the core of a line of text.",
    "ppocr",
    settings={"min_score": 0.6, "max_boxes": 1000},
)


def _fits(model: Signature) -> bool | str:
    """Any segmenter of one class has such a map. PaddlePaddle's, whose outputs are named so, have two."""
    (name, shape), *others = model.final_shapes.items()
    return bool(model.image and not others and shape == [1, 1, *model.image.shape[2:]] and ".tmp_" in name) and "db"


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    reader=f"{__package__}.workers.reader:LineReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_lines", places=True),
    decoders={"db": DB},
    answers=f"{__package__}.board.answers:lines",
    fits=_fits,
    refines="segmentation",
    verdict_tells_task=False,  # the outlines of any map's regions move with the image
    has_classes=False,
    digests=False,
)
